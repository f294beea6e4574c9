import * as z from "zod";
import type { LeaseState } from "../actors/actor.ts";
import { StorageUnreadable } from "./ports.ts";

const FORMAT = 1;
const leaseSchema = z.object({ revision: z.int().positive(), holder: z.string() });

export const NO_LEASE: LeaseState = { revision: 0, holder: null };

export function encodeLease(revision: number, holder: string): string {
  return JSON.stringify({ format: FORMAT, revision, holder });
}

export function decodeLease(text: string, place: string): LeaseState {
  let format: unknown;
  try {
    const value = JSON.parse(text) as { format?: unknown };
    format = value.format;
    if (format === FORMAT) return leaseSchema.parse(value);
  } catch {
    // Reported below.
  }
  throw new StorageUnreadable(
    typeof format === "number" && format > FORMAT
      ? `${place} has format ${format}, and this version of allot reads format ${FORMAT}`
      : `${place} is damaged; it was left as it is`,
  );
}
