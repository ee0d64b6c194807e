/** Where the service is, who is asking, and how long to keep trying. */

import { ApprovalsError, warn } from "./errors.js";
import type { Card } from "./types.js";

const DEFAULT_URL = "http://127.0.0.1:8470";

export interface Options {
  /** By default, APPROVALS_URL. */
  url?: string;
  /** An agent key or a run token. By default, APPROVALS_TOKEN. */
  token?: string;
  /** For one attempt at a request, on top of any waiting that it asks for. */
  timeoutMs?: number;
  /** How long an outage or a garbled reply is retried. */
  retryForMs?: number;
  /** The same, for settlements and `waitForGrant`. */
  persistForMs?: number;
  /** Called once with each card that an action waits on. */
  onPending?: (card: Card) => unknown;
}

export function settingsOf(options: Options): Required<Options> {
  return {
    url: checkedUrl(options.url || process.env.APPROVALS_URL || DEFAULT_URL),
    token: checkedToken(options.token ?? process.env.APPROVALS_TOKEN ?? ""),
    timeoutMs: checkedMs("timeoutMs", options.timeoutMs ?? 5000, 1),
    retryForMs: checkedMs("retryForMs", options.retryForMs ?? 10_000),
    persistForMs: checkedMs("persistForMs", options.persistForMs ?? 60_000),
    onPending: options.onPending ?? ((card) => warn(`Waiting for a person to approve an action: ${card.url}`)),
  };
}

/** On the monotonic clock. Without a length, it is never. */
export function momentAfter(waitMs: number | undefined): number {
  return performance.now() + checkedMs("waitMs", waitMs ?? Infinity, -Infinity);
}

function checkedMs(name: string, length: number, least = 0): number {
  if (typeof length === "number" && length >= least) return length;
  throw new ApprovalsError(`${name} must be a number of milliseconds, such as 5000, not ${length}.`);
}

function checkedUrl(typed: string): string {
  const url = typed.trim().replace(/\/+$/, "");
  if (/^https?:\/\/[^\s@?#]+$/i.test(url) && URL.canParse(url)) return url;
  throw new ApprovalsError(`The service's address (APPROVALS_URL) must look like ${DEFAULT_URL}, with no password.`);
}

function checkedToken(typed: string): string {
  const token = typed.trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new ApprovalsError(
    token
      ? "The token has a space or another character that no token has. Copy it again."
      : "No token: set APPROVALS_TOKEN. `approvals keys create NAME` makes one for an agent.",
  );
}
