/** A support agent on the AI SDK, for tests/typescript/test_ai_sdk.py. */

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { Client, type Run } from "agent-budget-approvals-client";
import { Gate } from "agent-budget-approvals-client/ai";
import { generateText, stepCountIs, streamText, type ToolSet, tool } from "ai";
import { z } from "zod";
import { type Given, serve } from "./lines.js";

function toolsOf(gate: Gate, ran: unknown[]): ToolSet {
  const doing = <Input>(name: string, inputSchema: z.ZodType<Input>, result: unknown) => ({
    inputSchema,
    async execute(input: Input) {
      ran.push([name, input]);
      if (result instanceof Error) throw result;
      return result;
    },
  });
  const tools = {
    look_up: doing("look_up", z.object({ order: z.string() }), { total: "300.00" }),
    build: doing("build", z.object({ cost: z.string() }), "Built."),
    send: doing("send", z.object({ to: z.string() }), "Sent."),
    deploy: doing("deploy", z.object({ host: z.string() }), { deployed: true }),
    refund: doing("refund", z.object({ amount: z.number().min(10), note: z.string().optional() }), "Refunded."),
    buy: doing("buy", z.object({ boxes: z.number(), colour: z.string() }), "Bought."),
    crash: doing("crash", z.object({}), new Error("The disk is full.")),
    mcp: doing("mcp", z.object({}), { isError: true, content: [] }),
    odd: doing("odd", z.object({ payout: z.string() }), "Paid."),
    progress: tool({
      inputSchema: z.object({}),
      async *execute() {
        yield "Half done.";
        yield "All done.";
      },
      toModelOutput: ({ output }) => ({ type: "content", value: [{ type: "text", text: output }] }),
    }),
  };
  const write = { effect: "write", destination: "shop.example.com" } as const;
  const oddValues = {
    map: new Map([["a", 1n]]),
    set: new Set(["b"]),
    bytes: Buffer.from("c"),
    text: "\0\ud800",
    no: NaN,
  };
  return gate.tools(tools, {
    look_up: { effect: "read" },
    build: ({ cost }) => ({ ...write, max_cost_usd: cost }),
    send: ({ to }) => ({ effect: "message", recipients: [to] }),
    deploy: ({ host }) => ({ effect: "write", destination: host }),
    refund: ({ amount }) => ({ ...write, payout_usd: amount }),
    buy: ({ boxes }) => ({ ...write, max_cost_usd: boxes ** 2 * 20 }),
    crash: write,
    mcp: write,
    odd: ({ payout }) => ({ ...write, payout_usd: Number(payout), arguments: oddValues, waitMs: 0 }),
    progress: { ...write, max_cost_usd: "20" },
  });
}

async function work(run: Run, job: Given, seen: { ran: unknown[]; outputs: unknown[] }): Promise<string> {
  const settings = { baseURL: job.models_url, apiKey: job.models_key };
  const [openai, anthropic] = [createOpenAI(settings), createAnthropic(settings)];
  const model = job.api === "messages" ? anthropic("claude-sonnet-4-5") : openai[job.api as "chat"]("gpt-4o");
  const gate = new Gate(run);
  const abort = new AbortController();
  const hosted: ToolSet = job.search ? { web_search: openai.tools.webSearch() as ToolSet[string] } : {};
  const image = { type: "file", mediaType: job.attach, data: new Uint8Array(2_000_000) } as const;
  const text = run.data.parent_id ? (await run.handoff()).text : "Close the ticket.";
  const call = {
    model: gate.model(model, { meter: job.meter }),
    tools: { ...toolsOf(gate, seen.ran), ...gate.tools(hosted) },
    messages: [{ role: "user" as const, content: [{ type: "text" as const, text }, ...(job.attach ? [image] : [])] }],
    stopWhen: stepCountIs(20),
    maxOutputTokens: 1000,
    maxRetries: 0,
    abortSignal: abort.signal,
    providerOptions: job.options,
  };
  if (!job.stream) return (await generateText(call)).text;
  const result = streamText({ ...call, onError() {} });
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "tool-result") seen.outputs.push(part.output);
    if (part.type === "text-delta" && job.abort) abort.abort();
  }
  return result.text;
}

await serve(async ({ given: job }) => {
  const client = new Client({ url: job.url, token: job.token, retryForMs: 0, persistForMs: 0, onPending() {} });
  const seen = { ran: [], outputs: [] };
  try {
    const text = await client.run({ task_id: job.task_id, limits: job.limits }, async (run) => {
      while (true) {
        try {
          return await work(run, job, seen);
        } catch (error) {
          if (run.status !== "stopped" || !job.waits_for_grant) throw error;
          await run.waitForGrant();
        }
      }
    });
    return { ...seen, text };
  } catch (error) {
    return { ...seen, error: (error as Error).name, message: (error as Error).message };
  }
});
