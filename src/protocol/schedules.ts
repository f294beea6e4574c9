/** Schedules, which submit a job at given times: what is asked about them, and what is shown. */

import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { Fields } from "./fields.ts";
import { jobSpecSchema } from "./job-spec.ts";

export const OVERLAPS = ["skip", "queue", "allow"] as const;
export type Overlap = (typeof OVERLAPS)[number];

export interface ScheduleOptions {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** Like `Europe/Berlin`. By default, this machine's. */
  tz?: string | undefined;
  /** What a run does if the last has not ended; `skip` by default. */
  overlap?: "skip" | "queue" | "allow" | undefined;
}

const text = z.string();
const time = z.iso.datetime({ precision: 3 });

const scheduleFields = {
  name: text,
  user: text,
  role: text,
  cron: text,
  tz: text,
  overlap: z.enum(OVERLAPS),
  command: z.array(text).describe("Of its first component; empty for others than its owner"),
  onHold: z.boolean().describe("Since a restore or a repair"),
  nextAt: time.nullable(),
  lastJob: text.nullable(),
  skipped: z.int().describe("How many times it has submitted nothing"),
  lastSkip: z
    .object({ at: time, reason: text })
    .nullable()
    .describe("Null again once it has submitted a job"),
};
export const scheduleSchema = z.object(scheduleFields);
export interface Schedule extends Fields<typeof scheduleFields> {}

export const schedulePageSchema = z.object({
  schedules: z.array(scheduleSchema),
  cursor: text.nullable(),
});

/** `key` tells a repeated request from a new one. */
const change = { user: text, name: text, key: text };

export const scheduleRequests = [
  needs(
    "schedules",
    z.object({
      type: z.literal("addSchedule"),
      ...change,
      cron: text,
      tz: text,
      overlap: z.enum(OVERLAPS),
      spec: jobSpecSchema,
    }),
  ),
  needs("schedules", z.object({ type: z.literal("removeSchedule"), ...change })),
  /** By user, then by name. */
  needs(
    "schedules",
    z.object({
      type: z.literal("listSchedules"),
      ofUser: text.optional(),
      cursor: text.optional(),
      limit: z.int().positive(),
    }),
  ),
  /** Those that match all that is given. `name` goes with `user`. */
  needs(
    "schedules",
    z.object({
      type: z.literal("releaseSchedules"),
      user: text.optional(),
      name: text.optional(),
      roles: z.array(text).optional(),
    }),
  ),
] as const;

export interface ScheduleResults {
  addSchedule: Schedule;
  removeSchedule: { name: string };
  listSchedules: z.infer<typeof schedulePageSchema>;
  releaseSchedules: { released: number };
}
