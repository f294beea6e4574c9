/** JSON too large for the YAML reader, which takes about a kilobyte for each value. */

import { unlessItThrows } from "../protocol/errors.ts";
import { InputError } from "./errors.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?|-?\d[\d.eE+-]*/g;

/** The value, with numbers as the text typed; undefined if the text is not strictly JSON. */
export function parseLargeJson(text: string, label: string): unknown {
  if (!/^\s*\{/.test(text)) return undefined;
  let keys = 0;
  const countAndQuote = (token: string, colon?: string): string => {
    if (colon) keys++;
    return token.startsWith('"') ? token : `"${token}"`;
  };
  const value = unlessItThrows(() => JSON.parse(text.replace(STRING_OR_NUMBER, countAndQuote)));
  if (value === undefined) return undefined;
  if (countKeys(value) < keys) throw new InputError(`${label}: a key is given twice in one map`);
  return value;
}

function countKeys(root: unknown): number {
  let keys = 0;
  const open = [root];
  for (const value of open) {
    const items = Array.isArray(value) ? value : Object.values(value as object);
    if (items !== value) keys += items.length;
    for (const item of items) if (typeof item === "object" && item !== null) open.push(item);
  }
  return keys;
}
