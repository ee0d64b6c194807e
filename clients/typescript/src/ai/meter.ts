/** What a model call really used, read from its answer as it passes. */

import { APICallError } from "ai";
import type { Settlement, Usage } from "../types.js";
import { at, type Bound, count, type ModelCall, text } from "./bound.js";

export type Answer = Awaited<ReturnType<ModelCall["doGenerate"]>>;
export type Part = Awaited<ReturnType<ModelCall["doStream"]>>["stream"] extends ReadableStream<infer P> ? P : never;

// Reasoning is billed and may never be shown. This is above the speed of the models that hide it.
const HIDDEN_TOKENS_PER_SECOND = 300;
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

export class Meter {
  readonly #began = performance.now();
  #final: Pick<Answer, "usage" | "providerMetadata"> | undefined;
  #model: string | undefined;
  #status: number | undefined;
  #outputBytes = 0;
  #searches = 0;
  #hasFailed = false;
  #wasNeverSent = false;

  /** `isUnbounded` says that the call may be billed for more than its counts show. */
  constructor(
    readonly bound: Bound,
    readonly isUnbounded: boolean,
  ) {}

  noteAnswer(answer: Answer): void {
    this.#final = answer;
    this.#model = answer.response?.modelId;
    for (const part of answer.content) this.#noteOutput(part, JSON.stringify(part));
  }

  notePart(part: Part): void {
    // The counts of a stream that broke off are too low.
    if (part.type === "finish") this.#final = String(part.finishReason.unified) === "interrupted" ? undefined : part;
    else if (part.type === "response-metadata") this.#model = part.modelId ?? this.#model;
    else if (part.type === "error") this.#hasFailed = true;
    else if (/^(text|reasoning|tool|file)/.test(part.type)) this.#noteOutput(part, text(at(part, "delta")) ?? " ");
  }

  noteError(error: unknown): void {
    if (!APICallError.isInstance(error)) return;
    this.#status = error.statusCode;
    this.#hasFailed ||= (error.statusCode ?? 0) >= 300;
    this.#wasNeverSent = NEVER_SENT.includes(String(at(error.cause, "code")));
  }

  settlement(): Settlement {
    if (this.#wasNeverSent) return { outcome: "not_executed" };
    const known = { model: this.#model || undefined, status_code: this.#status };
    const usage = this.#reported();
    if (usage) {
      const outcome = this.#hasFailed ? "failed" : "succeeded";
      // An answer that does not name its tier may have been served by another than the one asked for.
      const estimated = this.isUnbounded || Boolean(this.bound.service_tier && !this.#servedTier());
      return { ...known, outcome, usage, estimated };
    }
    if (this.#hasFailed && !this.#outputBytes) return { ...known, outcome: "failed", cost_usd: "0", tokens: 0 };
    const hidden = Math.round(HIDDEN_TOKENS_PER_SECOND * ((performance.now() - this.#began) / 1000 + 1));
    const output_tokens = Math.min(this.bound.output_tokens, this.#outputBytes + hidden);
    const outcome = this.#hasFailed ? "failed" : this.#final ? "succeeded" : "unknown";
    return {
      ...known,
      outcome,
      usage: { ...this.bound, output_tokens, web_searches: this.#searches },
      estimated: true,
    };
  }

  #noteOutput(part: Part | Answer["content"][number], content: string): void {
    this.#outputBytes += Buffer.byteLength(content);
    if (part.type === "tool-call" && part.providerExecuted && /search/i.test(part.toolName)) this.#searches += 1;
  }

  /** Nothing unless the provider's counts are there. */
  #reported(): Usage | undefined {
    if (!this.#final) return undefined;
    const { inputTokens, outputTokens, raw } = this.#final.usage;
    if (!count(inputTokens.total) || outputTokens.total === undefined) return undefined;
    const [read, written] = [count(inputTokens.cacheRead), count(inputTokens.cacheWrite)];
    return {
      input_tokens: Math.max(count(inputTokens.total), read + written),
      // Some hosts leave reasoning out of the output, and bill it all the same.
      output_tokens: Math.max(count(outputTokens.total), count(raw?.total_tokens) - count(inputTokens.total)),
      cache_read_tokens: read,
      cache_write_tokens: written,
      cache_write_1h_tokens: Math.min(written, count(at(raw, "cache_creation", "ephemeral_1h_input_tokens"))),
      web_searches: count(at(raw, "server_tool_use", "web_search_requests")) || this.#searches,
      provider: this.bound.provider,
      service_tier: this.#servedTier() ?? this.bound.service_tier,
      speed: text(raw?.speed) ?? this.bound.speed,
      inference_geo: text(raw?.inference_geo) ?? this.bound.inference_geo,
    };
  }

  #servedTier(): string | undefined {
    const named = Object.values(this.#final?.providerMetadata ?? {}).map((about) => text(about?.serviceTier));
    return named.find(Boolean) ?? text(this.#final?.usage.raw?.service_tier);
  }
}
