import { InputError } from "./errors.ts";

/** The wall time at which that day starts in UTC. */
export function parseDate(text: string): number {
  const wallMs = /^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) : Number.NaN;
  // The 30th of February parses, as a day in March.
  if (Number.isNaN(wallMs) || !new Date(wallMs).toISOString().startsWith(text))
    throw new InputError("must be a date like 2025-03-01");
  return wallMs;
}
