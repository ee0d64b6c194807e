/** The API's documents and fields, under the API's own names. */

import type { components } from "./schemas.js";

export type Schemas = components["schemas"];
export type RunData = Schemas["RunView"];
export type Card = Schemas["CardView"];
export type Handoff = Schemas["Handoff"] & { text: string };
export type Usage = Schemas["Usage"];
export type Limits = Schemas["LimitsInput"];
export type RunFields = Omit<Schemas["Opening"], "within">;
export type ActionFields = Omit<Schemas["ActionRequest"], "name">;
/** The outcome is `succeeded` unless it is given. */
export type Settlement = Partial<Omit<Schemas["Settlement"], "reference">> & { reference?: string | number | null };

export interface Waiting {
  /** How long to wait for a person. */
  waitMs?: number;
  signal?: AbortSignal;
}

export type AskOptions = ActionFields & Waiting;
