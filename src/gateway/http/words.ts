/** Values as users write them, read by the parsers of job files. */
import * as z from "zod";
import { parseDate } from "../../job-file/date.ts";
import { readBy } from "../../job-file/read-by.ts";
import { parseDuration, parseInteger } from "../../job-file/units.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";

const DEFAULT_PAGE = 100;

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

/** As the wall time at which it starts. */
export const day = z
  .string()
  .describe("A day in UTC, like 2025-03-01")
  .transform(readBy(parseDate));
