import { InputError, quote } from "../errors.ts";

/** Whether to append. */
export function readOpenMode(text: string): boolean {
  if (/^[at]/i.test(text)) return /^a/i.test(text);
  throw new InputError(`${quote(text)} is neither append nor truncate`);
}
