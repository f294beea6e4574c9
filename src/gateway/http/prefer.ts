import type { IncomingHttpHeaders } from "node:http";

/** The client can do without the parts of an answer that are slow to find. */
export function isMinimal({ prefer }: IncomingHttpHeaders): boolean {
  return prefer?.includes("return=minimal") === true;
}
