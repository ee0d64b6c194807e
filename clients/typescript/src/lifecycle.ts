/** Opening a run or a child, going on in a run's successor, and finishing it. */

import { type Api, pace, post, type RequestOptions, route } from "./api.js";
import { ask } from "./asking.js";
import { ApiError, ApprovalsError, onlyWarnIfFails, Pending, RunStopped, warn } from "./errors.js";
import { lowerLimits } from "./limits.js";
import { momentAfter } from "./settings.js";
import { fetchRun, isRun, RunState } from "./state.js";
import type { RunData, RunFields, Schemas, Waiting } from "./types.js";

export type ChildFields = Pick<RunFields, "limits" | "purpose">;

function opening(api: Api, body: Schemas["Opening"], options?: RequestOptions): Promise<Schemas["OpenedRun"]> {
  return api.call(post<Schemas["OpenedRun"]>("/v1/runs", body, isRun), options);
}

export async function open(api: Api, fields: RunFields): Promise<RunState> {
  if (!api.tokenRunId) return new RunState(api, await opening(api, fields), fields);
  const state = await attach(api);
  const lower = Object.keys(lowerLimits(fields.limits, state.data));
  if (lower.length === 0) return state;
  throw new ApprovalsError(
    `Cannot lower ${lower.join(", ")}: the token is for ${state.data.id}, which is already open. ` +
      "Set the limit where that run is opened, or open a child: run.child(name, { limits }, work).",
  );
}

export async function attach(api: Api, runId = api.tokenRunId): Promise<RunState> {
  if (!runId) throw new ApprovalsError("Attaching needs a run's id, or a run token (apr_...) as the token.");
  return new RunState(api, await fetchRun(api, runId));
}

export async function openChild(parent: RunState, name: string, { limits, purpose }: ChildFields): Promise<RunState> {
  if (!name?.trim()) throw new TypeError("A child run needs a name, which its cards show.");
  const within = parent.data.id;
  const waiting = parent.waitingChildren.get(`${within} ${name}`);
  parent.waitingChildren.delete(`${within} ${name}`);
  if (waiting?.data.status === "running") return waiting;
  // The parent's limits hold anyway, and a grant may have set them lower than the code expects.
  const body = { within, process: name, purpose, limits: lowerLimits(limits, parent.data) };
  try {
    return new RunState(parent.api, await opening(parent.api, body), body, parent);
  } catch (refusal) {
    if (!(refusal instanceof ApiError && refusal.code === "run_stopped")) throw refusal;
    throw await parent.stop(await parent.refresh(within), refusal.message);
  }
}

/** Approvers are offered only some grants. Any other is waited for only if the caller says for how long. */
export async function waitForGrant(state: RunState, { waitMs, signal }: Waiting): Promise<void> {
  const { api, data } = state;
  if (data.within) {
    throw new ApprovalsError(
      "A grant renews the whole task. Wait for it on the topmost run, and open the child again.",
    );
  }
  if (api.tokenRunId) {
    throw new ApprovalsError(
      "A run token is good for one run. Whoever opened it picks up the grant, with the agent key.",
    );
  }
  const waitUntil = momentAfter(waitMs);
  // The limits that the first run was opened with must not lower what a person has granted.
  const body = { ...state.openedWith, limits: undefined, profile: data.profile, task_id: data.task_id };
  const reopen = async (until = 0): Promise<RunData> => {
    state.moveTo(await opening(api, body, { retryForMs: api.settings.persistForMs, waitUntil: until, signal }));
    return state.data;
  };

  let run = await reopen();
  if (run.stop_reason === "time_limit" && !run.needs_grant) {
    // Approvers are offered the grant only for a run that still wanted to go on, which asking shows.
    await ask(state, "wait_for_grant", { effect: "read", waitMs: 0, signal }).catch((error) => {
      if (!(error instanceof RunStopped)) throw error;
    });
    run = await reopen();
  }
  const endsWithOffer = waitMs === undefined || run.needs_grant;
  for (let askedAt = -Infinity; run.status !== "running"; run = await reopen(waitUntil)) {
    const hasStopped = `The run has stopped (${run.stop_reason})`;
    if (run.declined_by || (endsWithOffer && !run.needs_grant)) {
      throw await state.stop(run, `${hasStopped}, and no grant is on offer.`);
    }
    if (performance.now() >= waitUntil) throw await state.stop(run, `${hasStopped}, and no grant has come yet.`);
    if (askedAt < 0) warn(`Run ${run.id} has stopped. Waiting for a person to grant a fresh one.`);
    await pace(askedAt, waitUntil, signal);
    askedAt = performance.now();
  }
}

export async function finish(state: RunState, body: Schemas["Finishing"], retryForMs?: number): Promise<void> {
  const request = post<RunData>(route("runs", state.data.id, "finish"), body, isRun);
  const run = state.update(await state.api.call(request, { retryForMs }));
  if (run.stop_reason === "completed" && run.left_undone.length > 0) {
    warn(`Task ${run.task_id} completed without writes that an earlier run was still asking for. See its handoff.`);
  }
}

/** A failure to end the run is only logged: the work is over, and the deadline ends the run. */
export async function leave(state: RunState, thrown?: { error: unknown }): Promise<void> {
  if (!state.openedWith || state.data.status === "stopped") return;
  const what = `finish ${state.data.id}`;
  if (!thrown || (state.parent && thrown.error instanceof Pending)) return onlyWarnIfFails(complete(state), what);
  if (state.openedWith.task_id) return; // The job's next attempt meets the same live budget.
  const { error } = thrown;
  if (error instanceof Pending) {
    error.message += " The run has now ended, which cancels the card. To come back to a card, give a task_id.";
  }
  const kind = error instanceof Error ? error.name : "an error"; // Not its message, which may hold secrets.
  const reason = kind === "AbortError" ? "cancelled" : "unhandled_error";
  await onlyWarnIfFails(finish(state, { reason, note: `Ended by ${kind}.` }, 0), what);
}

/** Finishing cancels a card, so a run that can be opened again stays live until its answer is claimed. */
async function complete(state: RunState): Promise<void> {
  const { parent, openedWith } = state;
  await finish(state, { reason: "completed", unless_waiting: Boolean(parent || openedWith?.task_id) });
  if (state.data.status === "stopped") return;
  if (parent) {
    parent.waitingChildren.set(`${state.data.within} ${openedWith?.process}`, state);
  } else {
    warn(`Task ${state.data.task_id} stays open for a card. Run it again to claim the answer.`);
  }
}
