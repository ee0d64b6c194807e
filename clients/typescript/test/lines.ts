/** Answers a Python test: one JSON line in for each call, and one out when that call ends. */

import { createInterface } from "node:readline";

// biome-ignore lint/suspicious/noExplicitAny: The tests send data, and some of it is wrong on purpose.
export type Given = Record<string, any>;
export type Call = { id: number; verb: string; on: string; as: string; given: Given };

export async function serve(answer: (call: Call) => Promise<Given>): Promise<never> {
  for await (const line of createInterface({ input: process.stdin })) {
    const call: Call = JSON.parse(line);
    void answer(call).then((outcome) => console.log(JSON.stringify({ id: call.id, outcome })));
  }
  process.exit(); // A failed test may have left a call waiting.
}
