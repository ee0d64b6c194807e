export type { Action } from "./action.js";
export { Client } from "./client.js";
export {
  AlreadyDone,
  ApiError,
  ApprovalsError,
  ChildStopped,
  Denied,
  Edited,
  Pending,
  RunStopped,
  Unavailable,
  Unsettled,
} from "./errors.js";
export type { Run } from "./run.js";
export type { Options } from "./settings.js";
export type { ActionFields, AskOptions, Card, Handoff, Limits, RunData, RunFields, Settlement } from "./types.js";
