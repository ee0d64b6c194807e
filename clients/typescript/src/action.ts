/** An allowed action, and telling the service how it went. */

import { type Api, post, route } from "./api.js";
import { onlyWarnIfFails, Unsettled } from "./errors.js";
import { isRun, type RunState } from "./state.js";
import type { ActionFields, Schemas, Settlement } from "./types.js";

type ActionInRun = Schemas["ActionInRun"];

export async function settle(api: Api, id: string, fields: Settlement, retryForMs?: number): Promise<ActionInRun> {
  // Many ids are numbers, and it is too late to refuse one.
  const settlement = { ...fields, outcome: fields.outcome ?? "succeeded", reference: fields.reference?.toString() };
  try {
    const request = post(route("actions", id, "settle"), settlement, (answer: ActionInRun) => isRun(answer.run));
    return await api.call(request, { retryForMs: retryForMs ?? api.settings.persistForMs });
  } catch (error) {
    throw new Unsettled(id, settlement, error as Error);
  }
}

export function withdraw(api: Api, id: string, retryForMs?: number): Promise<ActionInRun> {
  const request = post(route("actions", id, "withdraw"), {}, (answer: ActionInRun) => isRun(answer.run));
  return api.call(request, { retryForMs });
}

/** Judged from the request alone. In doubt, an action counts as a write. */
function isRead({ method, payout_usd, ...asked }: ActionFields): boolean {
  const [kind, effect] = [asked.kind, asked.effect].map((word) => word?.trim().toLowerCase());
  const isSafe = kind === "model" || !method || /^\s*(GET|HEAD|OPTIONS)\s*$/i.test(method);
  return isSafe && payout_usd == null && (effect ? effect === "read" : kind === "model" || kind === "poll");
}

/** Permission to do one thing once. */
export class Action {
  readonly id: string;
  /** How long the work may take. Pass it on: the client does not interrupt your code. */
  readonly timeoutMs: number;
  /** What its approver wrote, if anything. */
  readonly comment: string | null;
  settled = false;
  readonly #state: RunState;
  readonly #isRead: boolean;

  constructor(state: RunState, asked: ActionFields, allowed: Schemas["Decision"]) {
    this.id = allowed.action_id;
    this.timeoutMs = allowed.timeout_ms ?? 0;
    this.comment = allowed.comment ?? null;
    this.#state = state;
    this.#isRead = isRead(asked);
  }

  /** Records the outcome and the real cost. Throws `Unsettled` if it has to give up. */
  async settle(fields: Settlement = {}): Promise<void> {
    this.settled = true; // Even if it is not delivered: a vaguer settlement must not follow it.
    this.#state.update((await settle(this.#state.api, this.id, fields)).run);
  }

  /** For work that threw: a read has failed, and a write may still have happened. It never throws. */
  async fail(): Promise<void> {
    if (this.settled) return;
    await onlyWarnIfFails(this.settle({ outcome: this.#isRead ? "failed" : "unknown" }), "settle");
  }
}
