import type { Action } from "./action.js";
import { ask } from "./asking.js";
import { Unsettled } from "./errors.js";
import { type ChildFields, finish, leave, openChild, waitForGrant } from "./lifecycle.js";
import type { RunState } from "./state.js";
import type { AskOptions, Handoff, RunData, Schemas, Waiting } from "./types.js";

export type Work<Given, Result> = (given: Given) => Result | PromiseLike<Result>;

/** Plain JavaScript can leave the fields out. That must fail before a person is asked, or an allow is used up. */
export function checkWork(work: unknown, form: string): void {
  if (typeof work !== "function")
    throw new TypeError(`Call it as ${form}, with a function last. The fields may be {}.`);
}

/** One budget with one deadline. Any number of calls may share it at once. */
export class Run {
  readonly #state: RunState;

  constructor(state: RunState) {
    this.#state = state;
  }

  /** The run as the API last gave it, with `limits`, `used` and `spend`. */
  get data(): RunData {
    return this.#state.data;
  }

  get id(): string {
    return this.data.id;
  }

  get status(): RunData["status"] {
    return this.data.status;
  }

  /** A token good for this run alone, to hand to a sandbox. Null on an attached run. */
  get token(): string | null {
    return this.#state.token;
  }

  /** To the deadline, counted on this process's monotonic clock. */
  get remainingMs(): number {
    return this.status === "stopped" ? 0 : Math.max(this.#state.deadline - performance.now(), 0);
  }

  /** Calls `work` only once the action is allowed, and then settles the action unless `work` has. */
  async action<Result>(name: string, options: AskOptions, work: Work<Action, Result>): Promise<Result> {
    checkWork(work, "run.action(name, fields, work)");
    const action = await this.ask(name, options);
    let result: Result;
    try {
      result = await work(action);
    } catch (error) {
      await action.fail();
      throw error;
    }
    if (action.settled) return result;
    await action.settle().catch((error) => {
      if (error instanceof Unsettled) error.result = result;
      throw error;
    });
    return result;
  }

  /** Returns an allowed action for the caller to settle. Throws `Pending` if a card outlasts `waitMs`. */
  ask(name: string, options: AskOptions = {}): Promise<Action> {
    return ask(this.#state, name, options);
  }

  /** Calls `work` in a run within this one, for a sub-agent. What it uses counts in both. */
  async child<Result>(name: string, fields: ChildFields, work: Work<Run, Result>): Promise<Result> {
    checkWork(work, "run.child(name, fields, work)");
    return inside(await this.openChild(name, fields), work);
  }

  async openChild(name: string, fields: ChildFields = {}): Promise<Run> {
    return new Run(await openChild(this.#state, name, fields));
  }

  /** Waits for a person to grant a fresh run, and becomes it. Throws `RunStopped` if no grant will come. */
  waitForGrant(waiting: Waiting = {}): Promise<void> {
    return waitForGrant(this.#state, waiting);
  }

  /** What this run left behind or, in a fresh run, inherited. Its `text` is fit for a prompt. */
  handoff(): Promise<Handoff> {
    return this.#state.handoff();
  }

  /** Fetches the run's present state, which otherwise arrives with each decision and settlement. */
  async refresh(): Promise<void> {
    await this.#state.refresh();
  }

  /** Stops the run. The note joins the handoff. */
  finish(reason: Schemas["Finishing"]["reason"] = "completed", note?: string): Promise<void> {
    return finish(this.#state, { reason, note });
  }

  /** What `client.run` does when its work returns or, given `{ error }`, throws. It never throws. */
  end(thrown?: { error: unknown }): Promise<void> {
    return leave(this.#state, thrown);
  }
}

export async function inside<Result>(run: Run, work: Work<Run, Result>): Promise<Result> {
  let thrown: { error: unknown } | undefined;
  try {
    return await work(run);
  } catch (error) {
    thrown = { error };
    throw error;
  } finally {
    await run.end(thrown);
  }
}
