/** Schedules in the batch journal. Their times are wall times. */
import * as z from "zod";
import { number, text } from "./shorthands.ts";

/** All that changes of a schedule. It is stored whole, so a replay works out no time. */
const progress = z.object({
  state: z.enum(["active", "onHold"]),
  /** When it last looked for its next time, and what it found. */
  plannedAt: number,
  nextAt: number.nullable(),
  /** Spans of time for which it never fires again, in order. */
  spent: z.array(z.tuple([number, number])),
  /** Its last job and, before that, those that it may have to wait for. */
  jobs: z.array(number),
  skipped: number,
  lastSkip: z.object({ at: number, reason: text }).nullable(),
});

export function scheduleFormats<Spec extends z.ZodType>(spec: Spec) {
  const named = { user: text, name: text };
  const schedule = z.object({
    ...named,
    key: text,
    cron: text,
    tz: text,
    overlap: z.enum(["skip", "queue", "allow"]),
    spec,
    bytes: number,
    progress,
  });
  const records = [
    z.object({ type: z.literal("scheduleAdded"), schedule }),
    z.object({ type: z.literal("scheduleMoved"), ...named, progress }),
    /** With no key, it was refused after all, as the disk had no room. */
    z.object({ type: z.literal("scheduleRemoved"), ...named, key: text.optional() }),
  ] as const;
  return { records, snapshot: z.object({ all: z.array(schedule), keys: z.array(text) }) };
}
