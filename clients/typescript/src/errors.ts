/** What the client throws. A `message` says what to do next, in words fit for a model or a person. */

import { isObject } from "./json.js";
import type { Card, Handoff, RunData, Schemas, Settlement } from "./types.js";

export class ApprovalsError extends Error {
  override name = this.constructor.name;
}

/** The service gave no usable answer in time, so nothing was allowed. */
export class Unavailable extends ApprovalsError {}

/** The service refused the request itself: a bad token, an unknown id, an invalid field. */
export class ApiError extends ApprovalsError {
  constructor(
    message: string,
    readonly status: number,
    readonly code: string | null,
  ) {
    super(message);
  }
}

/** One action was refused. The run goes on. */
export class Denied extends ApprovalsError {
  readonly reason: Schemas["Decision"]["reason"];
  readonly actionId: string;
  readonly comment: string | null;
  readonly retryAfterMs: number | null;
  readonly reference: string | null;
  /** An earlier attempt at the write may have taken effect. */
  readonly inDoubt: boolean;

  constructor(message: string, decision: Schemas["Decision"]) {
    super(message);
    this.reason = decision.reason;
    this.actionId = decision.action_id;
    this.comment = decision.comment ?? null;
    this.retryAfterMs = decision.retry_after_ms ?? null;
    this.reference = decision.reference ?? null;
    this.inDoubt = decision.in_doubt === true;
  }
}

/** This write has already succeeded in this task; `reference` is what it was settled with. */
export class AlreadyDone extends Denied {}

/** A person approved it only with the changes in `arguments`. Asking again with exactly those is allowed, once. */
export class Edited extends Denied {
  readonly arguments: Record<string, unknown>;

  constructor(message: string, decision: Schemas["Decision"]) {
    super(message, decision);
    this.arguments = isObject(decision.arguments) ? decision.arguments : {};
  }
}

/** Nobody answered within `waitMs`. The card stays open, and asking for the same action again claims its answer. */
export class Pending extends ApprovalsError {
  constructor(
    readonly actionId: string,
    readonly card: Card,
  ) {
    super(`Not done yet: a person must approve this first (${card.url}). Ask again, unchanged, later.`);
  }
}

/** The run has ended and allows nothing more. `handoff` is null if it could not be fetched. */
export class RunStopped extends ApprovalsError {
  readonly reason: RunData["stop_reason"];
  readonly runId: string;
  /** Why a person declined to grant a fresh run. */
  readonly comment: string | null;

  constructor(
    message: string,
    run: RunData,
    readonly handoff: Handoff | null,
  ) {
    const declined = run.declined_by && !run.successor_id;
    const why = message.replace(/ A person can grant a fresh run\.$/, "");
    super(declined ? withComment(`${why} A person has declined to grant a fresh run.`, run.decline_reason) : message);
    this.reason = run.stop_reason;
    this.runId = run.id;
    this.comment = run.decline_reason;
  }
}

/** A child run has ended, and the run that it is within goes on. */
export class ChildStopped extends RunStopped {}

/** The action may have happened, but its settlement was not recorded. Do not run it again: `client.settle` it later. */
export class Unsettled extends ApprovalsError {
  /** What the action's work returned. */
  result: unknown;

  constructor(
    readonly actionId: string,
    readonly settlement: Settlement,
    cause: Error,
  ) {
    const ended = `Action ${actionId} ended as ${settlement.outcome}`;
    super(`${ended}, but that was not recorded; do not repeat it. ${cause.message}`, { cause });
  }
}

export function withComment(message: string, comment: string | null | undefined): string {
  return comment ? `${message} The approver's comment: ${comment}` : message;
}

export function warn(message: string): void {
  console.warn(`approvals: ${message}`);
}

/** For work on the way out of another error, or after a result that must not be lost. */
export async function onlyWarnIfFails(work: Promise<unknown>, what: string): Promise<void> {
  await work.catch((error: Error) => warn(`Could not ${what}. ${error.message}`));
}
