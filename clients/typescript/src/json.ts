/** JSON that the service accepts. An approval binds to the arguments, so different values must give different JSON. */

import { createHash } from "node:crypto";

const UNSENDABLE = /[\0\p{Surrogate}]/u;

export function sha256(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex");
}

export function encode(value: unknown): string {
  return JSON.stringify(value, sendable);
}

/** `JSON.stringify` alone sends NaN as null, which would drop a payout, and every Map or Set as `{}`. */
function sendable(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const original = this[key]; // A Buffer has already turned itself into a list of numbers.
  if (original instanceof ArrayBuffer || ArrayBuffer.isView(original)) {
    const bytes = ArrayBuffer.isView(original)
      ? new Uint8Array(original.buffer, original.byteOffset, original.byteLength)
      : new Uint8Array(original);
    return { bytes: bytes.length, sha256: sha256(bytes) };
  }
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (typeof value === "string" && UNSENDABLE.test(value)) return { escaped: JSON.stringify(value) };
  if (value instanceof Map || value instanceof Set) return [...value];
  return value instanceof RegExp ? String(value) : value;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
