/** Makes the client's calls for the scenarios in tests/scenarios. */

import { type Action, type AskOptions, Client, type Run, type Settlement } from "agent-budget-approvals-client";
import { type Call, type Given, serve } from "./lines.js";

const held = new Map<string, unknown>();
const aborts = new Map<number, AbortController>();
let announced: string[] = [];

const ms = (seconds?: number) => (typeof seconds === "number" ? seconds * 1000 : seconds);
const options = ({ name, wait, work, ...fields }: Given, signal: AbortSignal): AskOptions => ({
  ...fields,
  waitMs: ms(wait),
  signal,
});

async function act({ verb, on, given }: Call, signal: AbortSignal): Promise<unknown> {
  const client = held.get(on) as Client;
  const run = held.get(on) as Run;
  switch (verb) {
    case "connect":
      announced = [];
      return new Client({
        url: given.url,
        token: given.token,
        timeoutMs: ms(given.timeout),
        retryForMs: ms(given.retry_for),
        persistForMs: ms(given.persist_for),
        onPending(card) {
          announced.push(card.id);
          if (given.callback_fails) throw failure();
        },
      });
    case "announced":
      return { cards: announced };
    case "open":
      return client.open(given);
    case "attach":
      return client.attach(given.run_id);
    case "deliver":
      return client.settle(given.action_id, given.settlement);
    case "withdraw":
      return client.withdraw(given.action_id);
    case "ask":
      return run.ask(given.name, options(given, signal));
    case "action":
      return run.action(given.name, options(given, signal), async (action) => {
        if (given.work?.settle) await action.settle(given.work.settle);
        if (given.work?.fail) throw failure();
        return action;
      });
    case "settle":
      return (held.get(on) as Action).settle(given as Settlement);
    case "child":
      return run.openChild(given.name, { limits: given.limits });
    case "leave":
      return run.end(given.fail ? { error: failure() } : undefined).then(() => run);
    case "finish":
      return run.finish(given.reason, given.note).then(() => run);
    case "refresh":
      return run.refresh().then(() => run);
    case "wait_for_grant":
      return run.waitForGrant({ waitMs: ms(given.wait), signal }).then(() => run);
    case "handoff":
      return run.handoff();
    case "abort":
      return aborts.get(given.id)?.abort();
    default:
      throw new Error(`No such step: ${verb}`);
  }
}

function failure(): Error {
  return Object.assign(new Error("sk-secret"), { name: "WorkFailed" });
}

/** Under the names that the scenarios use, with lengths of time in seconds. */
function shown(value: Given = {}): Given {
  if (value.data) return { ...value.data, token: value.token };
  const fields = Object.entries(value).map(([name, field]) => {
    const plain = name.replace(/Ms$/, "").replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return [plain, name.endsWith("Ms") && field !== null ? field / 1000 : field];
  });
  return Object.fromEntries(fields);
}

async function answer(call: Call): Promise<Given> {
  const abort = new AbortController();
  aborts.set(call.id, abort);
  try {
    const result = await act(call, abort.signal);
    held.set(call.as, result);
    return shown(result as Given);
  } catch (error) {
    const { name, message } = error as Error;
    return { ...shown(error as Given), error: name, message, result: undefined };
  }
}

await serve(answer);
