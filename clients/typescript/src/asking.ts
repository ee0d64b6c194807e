/** Asking for one action, and waiting while a person decides. */

import { Action, settle, withdraw } from "./action.js";
import { type Api, pace, post, type Request, route } from "./api.js";
import { AlreadyDone, ApprovalsError, Denied, Edited, onlyWarnIfFails, Pending, withComment } from "./errors.js";
import { momentAfter } from "./settings.js";
import { isRun, type RunState } from "./state.js";
import type { AskOptions, Schemas } from "./types.js";

type Decision = Schemas["Decision"];

const MOMENT_MS = 10;

/** Returns only on an explicit allow. */
export async function ask(state: RunState, name: string, { waitMs, signal, ...fields }: AskOptions): Promise<Action> {
  const runId = state.data.id;
  const waitUntil = momentAfter(waitMs);
  const request = post(route("runs", runId, "actions"), { ...fields, name }, (got: Decision) => isDecision(got, runId));
  signal?.throwIfAborted();
  let answer: Decision;
  try {
    answer = await decision(state, request, fields.kind === "model", waitUntil, signal);
  } catch (error) {
    const isInterruption = !(error instanceof ApprovalsError);
    if (isInterruption) await onlyWarnIfFails(takeBack(state.api, request), `withdraw ${name}`);
    throw error;
  }
  if (answer.decision === "allow") return new Action(state, fields, answer);
  if (answer.decision === "pending" && answer.card) throw new Pending(answer.action_id, answer.card);
  const message = withComment(answer.message || `The action was denied (${answer.reason}).`, answer.comment);
  if (answer.run.status === "stopped") throw await state.stop(answer.run, message);
  if (answer.reason === "edited") throw new Edited(message, answer);
  throw new (answer.reason === "already_done" ? AlreadyDone : Denied)(message, answer);
}

function isDecision({ decision, action_id, run, timeout_ms, card, reason }: Decision, runId: string): boolean {
  if (!isRun(run) || run.id !== runId) return false;
  if (decision === "deny") return typeof reason === "string";
  if (typeof action_id !== "string" || !action_id) return false;
  if (decision === "pending") return typeof card?.id === "string";
  return decision === "allow" && run.status === "running" && typeof timeout_ms === "number" && timeout_ms >= 0;
}

async function decision(
  state: RunState,
  request: Request<Decision>,
  isModel: boolean,
  waitUntil: number,
  signal?: AbortSignal,
): Promise<Decision> {
  const { api } = state;
  // The first request does not wait, so that a card is announced as soon as it is filed. A model call waits for a
  // moment, which tells the service that it would rather wait for calls in flight than ask a person.
  const briefly = isModel ? Math.min(waitUntil, performance.now() + MOMENT_MS) : 0;
  let answer = await api.call(request, { waitUntil: briefly, signal });
  let announced: string | undefined;
  for (let askedAt = -Infinity; ; ) {
    state.update(answer.run);
    if (answer.decision === "pending" && answer.card && answer.card.id !== announced) {
      announced = answer.card.id;
      await api.settings.onPending(answer.card);
    }
    const isUndecided = answer.decision === "pending" || (answer.decision === "deny" && answer.reason === "held");
    if (!isUndecided || performance.now() >= waitUntil) return answer;
    await pace(askedAt, waitUntil, signal);
    askedAt = performance.now();
    // A card outlives a restart of the service, so an outage is ridden out for as long as an answer is of use.
    const retryForMs = Math.max(Math.min(waitUntil, state.deadline) - askedAt, api.settings.retryForMs);
    answer = await api.call(request, { retryForMs, waitUntil, signal });
  }
}

/** The interrupted request may have filed a card or won an allow. Repeating it is the only way to learn which. */
async function takeBack(api: Api, request: Request<Decision>): Promise<void> {
  const { decision, action_id, held_by_card } = await api.call(request, { retryForMs: 0 });
  if (decision === "pending" || held_by_card) await withdraw(api, action_id, 0);
  if (decision === "allow") await settle(api, action_id, { outcome: "not_executed" }, 0);
}
