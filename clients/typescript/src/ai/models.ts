/** Each call of a model is an action, which reserves its bound and settles what it used. */

import type { LanguageModelMiddleware } from "ai";
import type { AskOptions } from "../types.js";
import { describe, type ModelCall } from "./bound.js";
import { type Answer, Meter, type Part } from "./meter.js";
import { type Session, settle } from "./session.js";

export interface ModelOptions extends AskOptions {
  /** False for a model whose address is the service's gateway, which meters it. A stop still ends the loop. */
  meter?: boolean;
}

interface Allowed {
  meter?: Meter;
  end: () => Promise<void>;
}

export function middlewareOf(session: Session, options: ModelOptions): LanguageModelMiddleware {
  return {
    specificationVersion: "v3",

    async wrapGenerate(call) {
      const { meter, end } = await allow(session, call, options);
      try {
        const answer = await call.doGenerate();
        meter?.noteAnswer(answer);
        answer.content.forEach(justificationRecorder(session));
        return answer;
      } catch (error) {
        meter?.noteError(error);
        throw error;
      } finally {
        await end();
      }
    },

    async wrapStream(call) {
      const allowed = await allow(session, call, options);
      try {
        const answer = await call.doStream();
        return {
          ...answer,
          stream: metered(answer.stream, allowed, justificationRecorder(session), call.params.abortSignal),
        };
      } catch (error) {
        allowed.meter?.noteError(error);
        await allowed.end();
        throw error;
      }
    },
  };
}

async function allow(session: Session, call: ModelCall, { meter: isMetered = true, ...declared }: ModelOptions) {
  throwWhatAToolMet(session, call);
  if (!isMetered && session.run.status !== "stopped") return { meter: undefined, end: async () => {} };
  const fields = describe(call, session.ownTools);
  const action = await session.ask(call.model.modelId, { ...fields, signal: call.params.abortSignal, ...declared });
  const meter = new Meter(fields.usage, fields.max_cost_usd === "unbounded");
  let ending: Promise<void> | undefined;
  return { meter, end: () => (ending ??= settle(action, meter.settlement())) };
}

/** It is thrown once, so that the same conversation can go on after a grant or an outage. */
function throwWhatAToolMet({ stops }: Session, { params }: ModelCall): void {
  const results = params.prompt.findLast((message) => message.role === "tool")?.content ?? [];
  const ids = results.flatMap((part) => ("toolCallId" in part && stops.has(part.toolCallId) ? [part.toolCallId] : []));
  const errors = ids.map((id) => stops.get(id));
  for (const id of ids) stops.delete(id);
  if (errors.length > 0) throw errors[0];
}

function justificationRecorder(session: Session): (part: Part | Answer["content"][number]) => void {
  let said = "";
  return (part) => {
    if (part.type === "text") said += part.text;
    if (part.type === "text-delta") said += part.delta;
    if (part.type === "tool-call" && session.ownTools.has(part.toolName)) session.words.set(part.toolCallId, said);
  };
}

/** The call is settled before its last part is passed on, at which tools start, so that they find the room that it frees. */
function metered(
  stream: ReadableStream<Part>,
  { meter, end }: Allowed,
  see: (part: Part) => void,
  signal?: AbortSignal,
) {
  const reader = stream.getReader();
  const close = () => {
    signal?.removeEventListener("abort", close);
    return end();
  };
  signal?.addEventListener("abort", close); // A caller that aborts may never read again.
  return new ReadableStream<Part>({
    async pull(controller) {
      const { done, value } = await reader.read().catch(async (error) => {
        await close();
        throw error;
      });
      if (!done) {
        meter?.notePart(value);
        see(value);
      }
      if (done || value.type === "finish") await close();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel(reason) {
      await Promise.all([close(), reader.cancel(reason)]);
    },
  });
}
