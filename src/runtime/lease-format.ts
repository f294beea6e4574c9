import * as z from "zod";
import type { LeaseState } from "../actors/actor.ts";
import { NewerFormat, StoredFormat } from "../protocol/stored-format.ts";
import { messageOf } from "./log.ts";
import { StorageDamaged } from "./ports.ts";
import { parseStored, storedText } from "./stored.ts";

const leaseV1 = z.object({ revision: z.int().positive(), holder: z.string() });
export const leaseFormat = StoredFormat.of("the masters' lease", leaseV1, "format");

export const NO_LEASE: LeaseState = { revision: 0, holder: null };

export function encodeLease(revision: number, holder: string): string {
  return storedText(leaseFormat, { revision, holder });
}

export function decodeLease(text: string, place: string): LeaseState {
  try {
    return parseStored(leaseFormat, text, place);
  } catch (error) {
    throw error instanceof NewerFormat ? error : new StorageDamaged(messageOf(error));
  }
}
