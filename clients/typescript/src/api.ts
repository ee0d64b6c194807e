/** One request to the service, repeated under one idempotency key until it is answered or its time for retries is up. */

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, Unavailable } from "./errors.js";
import { encode, isObject } from "./json.js";
import { type Options, settingsOf } from "./settings.js";

const LONG_POLL_MS = 25_000; // Under the idle timeout of common proxies.
const LONGEST_PAUSE_MS = 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1; // Node fires a longer one at once.
const SHORTEST_WAIT_MS = 200;

/** Encoded once, so that every repeat is the same request. `expect` tells a well-formed answer from nonsense. */
export interface Request<Answer> {
  path: string;
  expect: (answer: Answer) => unknown;
  body?: string;
  key?: string;
}

export interface RequestOptions {
  retryForMs?: number;
  /** Until this moment, the service may hold its answer back for news. */
  waitUntil?: number;
  signal?: AbortSignal;
}

export function post<Answer>(path: string, body: object, expect: (answer: Answer) => unknown): Request<Answer> {
  // The service records a repeated settlement only once, so a key would be just one more row for the service to write.
  return { path, expect, body: encode(body), key: path.endsWith("/settle") ? undefined : randomUUID() };
}

export function route(collection: "runs" | "actions", id: string, verb?: string): string {
  return `/v1/${collection}/${encodeURIComponent(id)}${verb ? `/${verb}` : ""}`;
}

export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  if (ms > 0) await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Keeps a wait from spinning when the service answers at once, as it does while shutting down. */
export function pace(askedAt: number, waitUntil: number, signal?: AbortSignal): Promise<void> {
  return pause(Math.min(askedAt + SHORTEST_WAIT_MS, waitUntil) - performance.now(), signal);
}

/** An attempt that is worth repeating. */
class Failure extends Error {
  constructor(
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

export class Api {
  // Private, so that logging a client or a run does not show the token.
  readonly #token: string;
  readonly settings: Omit<Required<Options>, "token">;
  /** The one run that the token is good for, if it is a run token. */
  readonly tokenRunId: string | undefined;

  constructor(options: Options) {
    const { token, ...settings } = settingsOf(options);
    this.#token = token;
    this.settings = settings;
    this.tokenRunId = token.startsWith("apr_") ? `run_${token.split("_")[1]}` : undefined;
  }

  async call<Answer>(request: Request<Answer>, options: RequestOptions = {}): Promise<Answer> {
    const { retryForMs = this.settings.retryForMs, waitUntil = 0, signal } = options;
    let failingSince: number | undefined;
    for (let backOff = 20; ; backOff = Math.min(backOff * 2, LONGEST_PAUSE_MS)) {
      signal?.throwIfAborted();
      const started = performance.now();
      const waitMs = Math.max(0, Math.min(waitUntil - started, LONG_POLL_MS));
      try {
        return answerOf(await this.#send(request, waitMs, signal), request);
      } catch (failure) {
        signal?.throwIfAborted();
        if (!(failure instanceof Failure)) throw failure;
        // Time spent waiting, as asked, is no part of the outage.
        failingSince ??= Math.min(performance.now(), started + waitMs);
        const left = failingSince + retryForMs - performance.now();
        if (left <= 0) {
          throw new Unavailable(`No answer from the approvals service at ${this.settings.url}: ${failure.message}`);
        }
        await pause(Math.min(Math.max((backOff * (1 + Math.random())) / 2, failure.retryAfterMs), left), signal);
      }
    }
  }

  async #send({ path, body, key }: Request<never>, waitMs: number, signal?: AbortSignal): Promise<[Response, string]> {
    const attempt = new AbortController();
    const giveUp = () => attempt.abort(new Error("timed out"));
    const timer = setTimeout(giveUp, Math.min(this.settings.timeoutMs + waitMs, LONGEST_TIMER_MS));
    signal?.addEventListener("abort", giveUp);
    try {
      const response = await fetch(this.settings.url + path + (waitMs ? `?wait=${(waitMs / 1000).toFixed(3)}` : ""), {
        method: body ? "POST" : "GET",
        headers: {
          Authorization: `Bearer ${this.#token}`,
          ...(body && { "Content-Type": "application/json" }),
          ...(key && { "Idempotency-Key": key }),
        },
        body,
        redirect: "manual",
        signal: attempt.signal,
      });
      return [response, await response.text()];
    } catch (error) {
      // Of a network fault, fetch's own message says only that it failed.
      const { message, cause } = error as Error;
      throw new Failure((cause as Error | undefined)?.message || message);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", giveUp);
    }
  }
}

function answerOf<Answer>([{ ok, status, headers }, text]: [Response, string], { expect }: Request<Answer>): Answer {
  const document = parsed(text);
  if (ok) {
    if (document && expect(document as Answer)) return document as Answer;
    throw new Failure("its reply made no sense");
  }
  const message = String(document?.detail || document?.title || `HTTP status ${status}`);
  const code = typeof document?.code === "string" ? document.code : null;
  // A 429 that will last until tomorrow is an answer, not an outage.
  if ((status === 408 || status === 429 || status >= 500) && code !== "daily_limit") {
    throw new Failure(message, Number(headers.get("Retry-After")) * 1000 || 0);
  }
  const advice = ": the address redirects, and no redirect is followed. Set APPROVALS_URL to the final address.";
  throw new ApiError(status < 400 ? message + advice : message, status, code);
}

function parsed(text: string): Record<string, unknown> | undefined {
  try {
    const document: unknown = JSON.parse(text);
    return isObject(document) ? document : undefined;
  } catch {
    return undefined;
  }
}
