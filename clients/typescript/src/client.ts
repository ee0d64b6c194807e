import { settle, withdraw } from "./action.js";
import { Api } from "./api.js";
import { attach, open } from "./lifecycle.js";
import { checkWork, inside, Run, type Work } from "./run.js";
import type { Options } from "./settings.js";
import type { RunFields, Schemas, Settlement } from "./types.js";

export class Client {
  readonly #api: Api;

  constructor(options: Options = {}) {
    this.#api = new Api(options);
  }

  /** Opens a run, calls `work` in it, and ends it. */
  async run<Result>(fields: RunFields, work: Work<Run, Result>): Promise<Result> {
    checkWork(work, "client.run(fields, work)");
    return inside(await this.open(fields), work);
  }

  /** Opens a run, or meets the task's latest one, even if stopped. With a run token, attaches to that run. */
  async open(fields: RunFields = {}): Promise<Run> {
    return new Run(await open(this.#api, fields));
  }

  /** A run that someone else opened and will finish; by default, the run token's own. */
  async attach(runId?: string): Promise<Run> {
    return new Run(await attach(this.#api, runId));
  }

  /** Settles an action by its id, from any process. Throws `Unsettled` if it has to give up. */
  settle(actionId: string, fields: Settlement = {}): Promise<Schemas["ActionInRun"]> {
    return settle(this.#api, actionId, fields);
  }

  /** Cancels an action's card, or voids its unclaimed approval. */
  withdraw(actionId: string): Promise<Schemas["ActionInRun"]> {
    return withdraw(this.#api, actionId);
  }
}
