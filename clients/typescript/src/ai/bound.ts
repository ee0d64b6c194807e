/** The most that a model call can use, as counts for the service to price. */

import type { LanguageModelMiddleware } from "ai";
import { isObject } from "../json.js";
import type { ActionFields, Usage } from "../types.js";

export type ModelCall = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0];
export type Bound = Usage & { input_tokens: number; output_tokens: number };

const LARGEST_CONTEXT_TOKENS = 1_050_000;
const LARGEST_OUTPUT_TOKENS = 128_000;
const FRAMING_TOKENS = 64;
// Providers explain tools to the model in a prompt of their own, and fill in the schemas of the tools they define.
const TOOL_USE_TOKENS = 800;
const BUILT_IN_TOOL_TOKENS = 5000;
// Options by which the provider does further work that is billed, and cannot be bounded from here.
const UNBOUNDED_OPTIONS = ["mcpServers", "container", "fallbacks", "prediction"];

/** `ownTools` names the tools that run in this process. The provider runs any other that it defines. */
export function describe(call: ModelCall, ownTools: ReadonlySet<string>): ActionFields & { usage: Bound } {
  const { modelId, provider } = call.model;
  const options: Record<string, unknown> = Object.assign({}, ...Object.values(call.params.providerOptions ?? {}));
  const hosted = (call.params.tools ?? []).filter((tool) => tool.type === "provider" && !ownTools.has(tool.name));
  const billedApart = [
    ...hosted.map((tool) => `tool ${tool.name}`),
    ...UNBOUNDED_OPTIONS.filter((name) => options[name] != null),
    ...(JSON.stringify(options.contextManagement)?.includes("compact") ? ["compaction"] : []),
    ...(/-search|-audio/.test(modelId) ? ["a search or audio model"] : []),
  ];
  const usage: Bound = {
    ...inputOf(call, options),
    output_tokens: outputOf(call, options),
    provider: provider.split(".")[0],
    // A flex call may be served at standard prices.
    service_tier: options.serviceTier === "flex" ? undefined : text(options.serviceTier),
    speed: text(options.speed),
    inference_geo: text(options.inferenceGeo),
  };
  const fields = { kind: "model", model: modelId, usage, arguments: { model: modelId } } as const;
  if (billedApart.length === 0) return fields;
  return { ...fields, arguments: { model: modelId, billed_apart: billedApart }, max_cost_usd: "unbounded" };
}

function inputOf({ model, params }: ModelCall, options: Record<string, unknown>) {
  const { prompt, tools = [], responseFormat, providerOptions } = params;
  const isClaude = /claude/i.test(model.modelId);
  // Providers scale images down, so each has a greatest size. GPT-4o mini counts far more tokens for it.
  const imageTokens = isClaude ? 5000 : model.modelId.includes("4o-mini") ? 50_000 : 25_000;
  let images = 0;
  // Input that the request only points to, or holds compressed, may fill the model's context window.
  let isOfUnknownSize = Boolean(options.previousResponseId || options.conversation || options.cachedContent);
  const content = JSON.stringify([prompt, tools, responseFormat, providerOptions], (key, part: unknown) => {
    // A tool call's input and a JSON result are text to the model, whatever they look like.
    if (key === "input" || (isObject(part) && /^(error-)?json$/.test(String(part.type)))) return JSON.stringify(part);
    if (!(isObject(part) && /^(file|image|media)\b/.test(String(part.type)))) return part;
    if (/^image/.test(String(part.mediaType ?? part.type))) images += 1;
    else isOfUnknownSize = true;
    return part.providerOptions;
  });
  const builtIn = tools.filter((tool) => tool.type === "provider").length;
  const forTools = tools.length && TOOL_USE_TOKENS + builtIn * BUILT_IN_TOOL_TOKENS;
  // No token is shorter than a byte. English prose really takes about a quarter of this.
  const seen = FRAMING_TOKENS + Buffer.byteLength(content) + forTools + images * imageTokens;
  const tokens = isOfUnknownSize ? Math.max(seen, LARGEST_CONTEXT_TOKENS) : seen;
  // Writing to the cache is the dearest use of text, and OpenAI does it unasked.
  const written = !isClaude || /"cache_?control":/i.test(content) ? tokens : 0;
  return {
    input_tokens: tokens,
    cache_write_tokens: written,
    cache_write_1h_tokens: content.includes('"ttl":"1h"') ? written : 0,
  };
}

/** Anthropic's provider adds the thinking budget to the cap. */
function outputOf({ params }: ModelCall, options: Record<string, unknown>): number {
  const cap = Math.max(params.maxOutputTokens ?? 0, count(options.maxCompletionTokens));
  return cap ? cap + count(at(options, "thinking", "budgetTokens")) : LARGEST_OUTPUT_TOKENS;
}

export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, name) => (isObject(inner) ? inner[name] : undefined), value);
}

export function count(value: unknown): number {
  return typeof value === "number" && Number.isSafeInteger(value) && value > 0 ? value : 0;
}

export function text(value: unknown): string | undefined {
  return typeof value === "string" && value ? value : undefined;
}
