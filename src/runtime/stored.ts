/** Reading the small, versioned JSON files of an agent's folder. */
import { readFileSync } from "node:fs";
import type * as z from "zod";
import { codeOf } from "../protocol/errors.ts";
import { StorageUnreadable } from "./ports.ts";

export class NewerFormat extends StorageUnreadable {}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function parseStored<Value>(
  path: string,
  text: string,
  format: number,
  schema: z.ZodType<Value>,
): Value {
  let stored: { format?: unknown } | null;
  try {
    stored = JSON.parse(text);
  } catch {
    stored = null;
  }
  if (typeof stored?.format === "number" && stored.format > format) {
    throw new NewerFormat(
      `${path} has format ${stored.format}, and this allot reads up to ${format}: upgrade allot`,
    );
  }
  const parsed = schema.safeParse(stored);
  if (stored?.format === format && parsed.success) return parsed.data;
  throw new StorageUnreadable(`${path} is damaged`);
}
