import * as z from "zod";
import { InputError } from "./errors.ts";

/** A transform that turns a parser's complaint into an issue, which then has the key's path. */
export function readBy<In, Out>(parse: (value: In) => Out) {
  return (value: In, context: z.RefinementCtx): Out => {
    try {
      return parse(value);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      context.addIssue({ code: "custom", message: error.message });
      return z.NEVER;
    }
  };
}
