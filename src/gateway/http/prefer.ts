import type { IncomingHttpHeaders } from "node:http";

/** The client can do without the parts of an answer that are slow to find. */
export function isMinimal({ prefer }: IncomingHttpHeaders): boolean {
  return prefer?.includes("return=minimal") === true;
}

/** The client would rather hear that a job can never start than have it stored. */
export function wantsOnlyPossible({ prefer }: IncomingHttpHeaders): boolean {
  return prefer?.includes("if-possible") === true;
}
