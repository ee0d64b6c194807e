/** Each call of a tool is an action. */

import { randomUUID } from "node:crypto";
import { asSchema, type Tool } from "ai";
import type { Action } from "../action.js";
import { Denied, Edited, Pending, withComment } from "../errors.js";
import { encode, isObject, sha256 } from "../json.js";
import type { AskOptions } from "../types.js";
import { at } from "./bound.js";
import { type Declared, type Session, settle } from "./session.js";

type Execute = NonNullable<Tool["execute"]>;
type CallOptions = Parameters<Execute>[1];
type ModelOutput = Awaited<ReturnType<NonNullable<Tool["toModelOutput"]>>>;

interface Allowed {
  action: Action;
  input: unknown;
  /** What the approver changed or wrote, in words for the model. */
  note?: string;
}

const MOST_JUSTIFICATION_CHARACTERS = 2000;
// An edited call can get a card of its own, and be edited in turn.
const MOST_EDITS = 4;

export function guarded(session: Session, name: string, tool: Tool, declared: Declared<unknown> = {}): Tool {
  const execute: Execute | undefined = tool.execute?.bind(tool);
  if (!execute && tool.type === "provider") return tool; // The middleware asks about it, with the model call.
  if (!execute) throw new TypeError(`The tool ${name} has no execute function to guard. Add it after gate.tools(...).`);
  session.ownTools.add(name);
  const notes = new Map<string, string>();

  async function* outputs(asked: unknown, call: CallOptions): AsyncGenerator<unknown> {
    notes.delete(call.toolCallId); // Some models number their calls afresh in each turn.
    const { action, input, note } = await allow(session, name, declared, asked, call).catch((error) => {
      if (!(error instanceof Denied || error instanceof Pending)) session.stops.set(call.toolCallId, error);
      throw error;
    });
    if (note) notes.set(call.toolCallId, note);
    let last: unknown;
    try {
      const fault = input === asked ? undefined : await faultIn(tool, input);
      if (fault || call.abortSignal?.aborted) await settle(action, { outcome: "not_executed" });
      if (fault) throw new Error(`The tool did not run, because it does not accept the changes: ${fault.message}`);
      call.abortSignal?.throwIfAborted();
      const result = execute?.(input, call);
      for await (last of result?.[Symbol.asyncIterator] ? result : [result]) yield last;
      // An MCP tool reports its error as a result.
      if (at(last, "isError") !== true) await settle(action, { result_digest: digestOf(last) });
    } catch (error) {
      throw note ? new Error(`${at(error, "message") ?? error}\n\n${note}`, { cause: error }) : error;
    } finally {
      await action.fail();
    }
  }

  return {
    ...tool,
    // The SDK streams whatever is iterable, so only a generator may become one.
    execute:
      at(tool.execute?.prototype, "next") === undefined
        ? (input: unknown, call: CallOptions) => lastOf(outputs(input, call))
        : outputs,
    async toModelOutput(result) {
      const output = await (tool.toModelOutput?.(result) ?? plainOutput(result.output));
      return withNote(output, notes.get(result.toolCallId));
    },
  } as Tool;
}

async function allow(
  session: Session,
  name: string,
  declared: Declared<unknown>,
  input: unknown,
  { toolCallId, messages, abortSignal }: CallOptions,
): Promise<Allowed> {
  // Some models number their calls afresh in each turn, so by its id alone a new write could look already done.
  const turn = messages.filter((message) => message.role === "assistant").length;
  const operation = `${toolCallId.slice(0, 64)}-${sha256(encode([toolCallId, name, input, turn])).slice(0, 16)}`;
  const common = { operation, justification: justificationOf(session.words.get(toolCallId)), signal: abortSignal };
  session.words.delete(toolCallId);
  const fieldsFor = (given: unknown): AskOptions => ({
    ...common,
    arguments: given,
    ...(typeof declared === "function" ? declared(given) : declared),
  });

  const original = fieldsFor(input);
  let changes: unknown;
  for (let edits = 0; ; edits += 1) {
    const given = changes ? merged(input, changes) : input;
    try {
      const fields = changes ? { ...fieldsFor(given), operation: original.operation } : original;
      const action = await session.ask(name, fields);
      return { action, input: given, note: noteOf(action.comment, changes) };
    } catch (denial) {
      // Changes to declared arguments are not changes to the tool's input.
      if (!(denial instanceof Edited) || original.arguments !== input || edits === MOST_EDITS) throw denial;
      changes = merged(changes, denial.arguments);
    }
  }
}

/** Without changes it says that there were none, since a comment such as "only $50" could pass for an edit. */
function noteOf(comment: string | null, changes: unknown): string | undefined {
  if (!changes)
    return comment ? withComment("A person approved this call exactly as it was asked.", comment) : undefined;
  const words = `A person changed this call before approving it. It was made with these values, not yours: ${encode(changes)}`;
  return withComment(`${words}. Their change is final, so do not send the original again.`, comment);
}

/** An object is merged name by name, and any other value replaces the old one. */
function merged(value: unknown, changes: unknown): unknown {
  if (value instanceof Date && typeof changes === "string") return new Date(changes);
  if (!(isObject(value) && isObject(changes))) return changes;
  const changed = Object.entries(changes).map(([name, change]) => [name, merged(value[name], change)]);
  return { ...value, ...Object.fromEntries(changed) };
}

/** The SDK checked the model's input against the tool's schema, but has not seen a person's changes. */
async function faultIn(tool: Tool, input: unknown): Promise<Error | undefined> {
  const checked = await asSchema(tool.inputSchema).validate?.(JSON.parse(encode(input)));
  return checked?.success === false ? checked.error : undefined;
}

function justificationOf(words = ""): string | undefined {
  // The service refuses text that it cannot store, and a model's stray character must not stop the call.
  const text = words
    .trim()
    .slice(0, MOST_JUSTIFICATION_CHARACTERS + 1)
    .replace(/[\0\p{Surrogate}]/gu, "\ufffd");
  // The cut word is dropped: half of a secret would not be recognised, and so would not be masked.
  return (text.length > MOST_JUSTIFICATION_CHARACTERS ? `${text.replace(/[!-~]*$/, "")}…` : text) || undefined;
}

/** A new result shows that asking the same thing again is not a loop. */
function digestOf(result: unknown): string | undefined {
  try {
    return result == null ? undefined : sha256(encode(result));
  } catch {
    return randomUUID(); // The work is done, so nothing here may fail it.
  }
}

async function lastOf(outputs: AsyncIterable<unknown>): Promise<unknown> {
  let last: unknown;
  for await (last of outputs);
  return last;
}

/** What the SDK gives the model for a tool that has no `toModelOutput`. */
function plainOutput(output: unknown): ModelOutput {
  if (typeof output === "string") return { type: "text", value: output };
  return { type: "json", value: JSON.parse(JSON.stringify(output) ?? "null") };
}

function withNote(output: ModelOutput, note: string | undefined): ModelOutput {
  if (!note || output.type === "execution-denied") return output;
  if (output.type === "content") return { ...output, value: [...output.value, { type: "text", text: note }] };
  const result = output.type.endsWith("json") ? JSON.stringify(output.value) : output.value;
  return { ...output, type: output.type.startsWith("error") ? "error-text" : "text", value: `${result}\n\n${note}` };
}
