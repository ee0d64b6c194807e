/** What the gate's tools and its middleware share. */

import type { Action } from "../action.js";
import { pause } from "../api.js";
import { Denied, onlyWarnIfFails } from "../errors.js";
import type { Run } from "../run.js";
import type { AskOptions, Settlement } from "../types.js";

const SHORTEST_PAUSE_MS = 200;

/** Action fields, or a function from a tool's input to them. */
export type Declared<Input = never> = AskOptions | ((input: Input) => AskOptions);

export class Session {
  /** The names of the tools that run in this process. */
  readonly ownTools = new Set<string>();
  /** By a tool call's id: what the model said as it made the call. */
  readonly words = new Map<string, string>();
  /** By a tool call's id: an error that must end the loop. The SDK would give it to the model as text, and go on. */
  readonly stops = new Map<string, unknown>();

  constructor(readonly run: Run) {}

  /** Waits out the service's back-off after an attempt that failed. */
  async ask(name: string, options: AskOptions): Promise<Action> {
    while (true) {
      try {
        return await this.run.ask(name, options);
      } catch (denial) {
        if (!(denial instanceof Denied && /^(retry|poll)_too_soon$/.test(denial.reason ?? ""))) throw denial;
        const ms = Math.min(denial.retryAfterMs ?? 0, this.run.remainingMs);
        await pause(Math.max(ms, SHORTEST_PAUSE_MS), options.signal);
      }
    }
  }
}

/** The work is done, so its result must reach the agent even if the service cannot be told. */
export async function settle(action: Action, settlement: Settlement): Promise<void> {
  if (!action.settled) await onlyWarnIfFails(action.settle(settlement), "settle");
}
