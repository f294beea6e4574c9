/** Values as users write them, read by the parsers of job files. */
import * as z from "zod";
import { InputError } from "../../job-file/errors.ts";
import { parseDuration, parseInteger } from "../../job-file/units.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";

const DEFAULT_PAGE = 100;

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

export const duration = z.string().describe("Like 90s or 1h30m").transform(readBy(parseDuration));

/** In a query, where everything is text. */
export function integer(min: number, max = Number.MAX_SAFE_INTEGER) {
  return z
    .string()
    .describe("An integer")
    .transform(readBy((text) => parseInteger(text, min, max)));
}

export const flag = z.enum(["", "true", "false"]).transform((text) => text !== "false");

export const pageSize = integer(1, MAX_PAGE).prefault(String(DEFAULT_PAGE));
