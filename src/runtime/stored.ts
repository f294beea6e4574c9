/** Stored formats as JSON text. */
import { readFileSync } from "node:fs";
import { codeOf } from "../protocol/errors.ts";
import { StorageUnreadable, type StoredFormat } from "../protocol/stored-format.ts";

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export function parseStored<Value>(
  format: StoredFormat<Value>,
  text: string,
  place: string,
): Value {
  let stored: unknown;
  try {
    stored = JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    throw new StorageUnreadable(`${place} is damaged: it is not JSON`);
  }
  return format.read(stored, place);
}

export function storedText<Value>(format: StoredFormat<Value>, value: Value & object): string {
  return JSON.stringify(format.write(value));
}
