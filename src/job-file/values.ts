/** The shapes of a job's values. Any scalar may come as text, as it does from YAML and flags. */
import { InputError, quote, within } from "./errors.ts";
import { parsePair } from "./units.ts";

export type Mapping = Readonly<Record<string, unknown>>;

export function isMapping(value: unknown): value is Mapping {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function wrongShape(wanted: string, value: unknown): InputError {
  let found = value === null || value === undefined ? "nothing" : `a ${typeof value}`;
  if (typeof value === "string") found = quote(value);
  if (Array.isArray(value)) found = "a list";
  if (isMapping(value)) found = "a map";
  return new InputError(`must be ${wanted}, not ${found}`);
}

export function readText(value: unknown): string {
  if (typeof value === "number" || typeof value === "boolean") return String(value);
  if (typeof value !== "string") throw wrongShape("a single value", value);
  if (value.includes("\0")) throw new InputError("must not hold a NUL character");
  return value;
}

export function readFilledText(value: unknown, maxChars: number): string {
  const text = readText(value);
  if (text.trim() === "") throw new InputError("must not be empty");
  if (text.length > maxChars) throw new InputError(`must be at most ${maxChars} characters long`);
  return text;
}

export function readBoolean(value: unknown): boolean {
  const text = readText(value).trim().toLowerCase();
  if (text === "true" || text === "yes" || text === "on") return true;
  if (text === "false" || text === "no" || text === "off") return false;
  throw wrongShape("true or false", value);
}

export function readList<Item>(value: unknown, readItem: (item: unknown) => Item): Item[] {
  if (!Array.isArray(value)) throw wrongShape("a list", value);
  return Array.from(value, (item, at) => within(at, () => readItem(item)));
}

/** A list of words, or one text with commas between them. */
export function readWords(value: unknown): string[] {
  const words = Array.isArray(value) ? readList(value, readText) : readText(value).split(",");
  return [...new Set(words.map((word) => readFilledText(word, Number.POSITIVE_INFINITY).trim()))];
}

/** A map, or what a flag would say: `K=V`, alone or in a list. */
export function readPairs(value: unknown, example: string): [string, unknown][] {
  if (isMapping(value)) return Object.entries(value).filter(([, item]) => item !== undefined);
  const readPair = (item: unknown) => parsePair(readText(item), example);
  return Array.isArray(value) ? readList(value, readPair) : [readPair(value)];
}
