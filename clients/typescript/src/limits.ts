/** Limits that are asked of a run that is already open, or of its child. */

import type { Limits, RunData } from "./types.js";

/** Those that may be lower than the run's. A value such as "5m" may be, since only the service reads it. */
export function lowerLimits(asked: Limits | null | undefined, run: RunData): Limits {
  const kept: RunData["limits"] = { max_payout_usd: 0, ...run.limits };
  const mayBeLower = ([name, value]: [string, unknown]) => {
    const [ours, theirs] = [billionths(value), billionths(kept[name])];
    return value != null && (ours === undefined || theirs === undefined || ours < theirs);
  };
  return Object.fromEntries(Object.entries(asked ?? {}).filter(mayBeLower));
}

/** A float has too few digits to compare amounts of money. */
function billionths(value: unknown): bigint | undefined {
  const [, whole, fraction = ""] = /^(\d+)(?:\.(\d{1,9}))?$/.exec(String(value)) ?? [];
  return whole === undefined ? undefined : BigInt(whole + fraction.padEnd(9, "0"));
}
