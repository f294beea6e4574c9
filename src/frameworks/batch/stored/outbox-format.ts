/** Notifications in the batch journal. Those of a job's end follow from the records that end it. */
import * as z from "zod";
import { bytes, number } from "./shorthands.ts";

/** The public JSON of `job show`, packed. */
const view = bytes;

export const notifyEvent = z.enum(["begin", "end", "fail"]);

export const outboxRecords = [
  /** Only of a job that asked for `begin`. Nothing else stores that a task has started. */
  z.object({ type: z.literal("begun"), job: number, at: number, view }),
  z.object({ type: z.literal("notifyFailed"), id: number }),
  /** It was delivered, or given up. */
  z.object({ type: z.literal("notifyEnded"), id: number }),
] as const;

export const outboxSnapshot = z.object({
  nextId: number,
  pending: z.array(
    z.object({
      id: number,
      job: number,
      user: z.string(),
      event: notifyEvent,
      view,
      failures: number,
    }),
  ),
});
