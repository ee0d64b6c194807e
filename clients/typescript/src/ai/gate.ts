/** Puts a Vercel AI SDK agent's tool and model calls under a run. */

import { type InferToolInput, type LanguageModelMiddleware, type Tool, type ToolSet, wrapLanguageModel } from "ai";
import type { Run } from "../run.js";
import { type ModelOptions, middlewareOf } from "./models.js";
import { type Declared, Session } from "./session.js";
import { guarded } from "./tools.js";

export type { ModelOptions };
export type Declarations<Tools extends ToolSet> = { [Name in keyof Tools]?: Declared<InferToolInput<Tools[Name]>> };

/** Use one gate for both the model and the tools: a stop that a tool meets is thrown by the next model call. */
export class Gate {
  readonly #session: Session;

  constructor(run: Run) {
    this.#session = new Session(run);
  }

  /** The same tools, each of which asks before it runs. `declare` gives action fields by a tool's name. */
  tools<Tools extends ToolSet>(tools: Tools, declare: Declarations<NoInfer<Tools>> = {}): Tools {
    const unknown = Object.keys(declare).filter((name) => !Object.hasOwn(tools, name));
    if (unknown.length > 0) throw new TypeError(`There is no tool named ${unknown.join(" or ")} to declare.`);
    const entries = Object.entries(tools).map(([name, tool]) => {
      const declared = Object.hasOwn(declare, name) ? (declare[name] as Declared<unknown>) : undefined;
      return [name, guarded(this.#session, name, tool as Tool, declared)];
    });
    return Object.fromEntries(entries);
  }

  /** The same model, with `middleware` around it. */
  model(
    model: Parameters<typeof wrapLanguageModel>[0]["model"],
    options: ModelOptions = {},
  ): ReturnType<typeof wrapLanguageModel> {
    if (typeof model === "string") throw new TypeError(`Give a provider's model, such as gateway("${model}").`);
    return wrapLanguageModel({ model, middleware: this.middleware(options) });
  }

  /** List it last among other middleware, so that it sees each call as it is sent. */
  middleware(options: ModelOptions = {}): LanguageModelMiddleware {
    return middlewareOf(this.#session, options);
  }
}
