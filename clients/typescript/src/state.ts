/** The last thing that the service said about a run. */

import { type Api, route } from "./api.js";
import { ChildStopped, RunStopped } from "./errors.js";
import type { Handoff, RunData, Schemas } from "./types.js";

export function isRun(run: RunData | undefined): boolean {
  const statuses = ["granted", "running", "stopped"];
  return typeof run?.id === "string" && statuses.includes(run.status) && typeof run.remaining_ms === "number";
}

export function fetchRun(api: Api, id: string): Promise<RunData> {
  return api.call<RunData>({ path: route("runs", id), expect: isRun });
}

export class RunState {
  data!: RunData;
  deadline = 0;
  token: string | null = null;
  /** Children that were left open for a card, by their parent's id and their name. */
  readonly waitingChildren = new Map<string, RunState>();

  /** `openedWith` is left out for a run that someone else opened, and will finish. */
  constructor(
    readonly api: Api,
    data: Schemas["OpenedRun"],
    readonly openedWith?: Schemas["Opening"],
    readonly parent?: RunState,
  ) {
    this.moveTo(data);
  }

  moveTo({ token, ...data }: Schemas["OpenedRun"]): void {
    this.token = token ?? this.token;
    this.data = data;
    this.deadline = performance.now() + data.remaining_ms;
  }

  /** Parallel replies come in any order: a late one neither revives a run nor brings an old one back. */
  update(data: RunData): RunData {
    if (data.id === this.data.id && this.data.status !== "stopped") this.moveTo(data);
    return data;
  }

  async refresh(id = this.data.id): Promise<RunData> {
    return this.update(await fetchRun(this.api, id));
  }

  handoff(id = this.data.id, retryForMs?: number): Promise<Handoff> {
    const expect = (handoff: Handoff) => typeof handoff.text === "string";
    return this.api.call({ path: route("runs", id, "handoff"), expect }, { retryForMs });
  }

  /** A child that has stopped with its parent throws the parent's stop, which has the handoff and the grant. */
  async stop(run: RunData, message = `The run has stopped (${run.stop_reason}).`): Promise<RunStopped> {
    if (this.parent && run.within) {
      const above = await this.parent.refresh(run.within);
      if (above.status === "stopped") {
        return this.parent.stop(above, above.stop_reason === run.stop_reason ? message : undefined);
      }
    }
    const handoff = await this.handoff(run.id, 0).catch(() => null);
    if (!this.parent) return new RunStopped(message, run, handoff);
    const words = `The sub-agent ${run.process} has stopped (${run.stop_reason}) and can do no more. Go on without it.`;
    return new ChildStopped(words, run, handoff);
  }
}
