/** How an application's instances are replaced: by an update, a rollback or a restart. */
import * as z from "zod";
import type { Fields } from "./fields.ts";

const count = z.int().nonnegative();
const text = z.string();
const time = z.iso.datetime({ precision: 3 });

/** A component's `update`. It is the scheduler's alone, and a change of it restarts nothing. */
export const updatePolicySchema = z.object({
  stableForMs: count.optional(),
  readyWithinMs: count.optional(),
  withdrawForMs: count.optional(),
  rollback: z.boolean().optional(),
  surge: z.boolean().optional(),
});
export type UpdatePolicy = z.infer<typeof updatePolicySchema>;

/** What a job takes from its submitter's environment unasked. */
export const INHERITED_VARIABLES = ["PATH", "LANG"] as const;
export const inheritedSchema = z.object({ PATH: text.optional(), LANG: text.optional() });
export type Inherited = z.infer<typeof inheritedSchema>;

const kept = z
  .array(text)
  .describe("The submitter's variables that alone differed, and so keep their old values");

const rolloutFields = {
  number: count.describe("Counts the job's rollouts"),
  kind: z.enum(["update", "rollback", "restart"]),
  state: z.enum(["rolling", "done", "failed", "rolling-back", "stuck", "rolled-back", "cancelled"]),
  failure: text.nullable().describe("What made it fail"),
  kept,
  startedAt: time,
  endedAt: time.nullable(),
};
export const rolloutSchema = z.object(rolloutFields);
export interface Rollout extends Fields<typeof rolloutFields> {}

const updatePlanFields = {
  /** Only those that would change. */
  components: z.array(
    z.object({
      name: text,
      action: z.enum(["add", "remove", "scale", "restart", "run-again"]),
      changes: z.array(text).describe("The keys that differ, like `command` or `env.MODE`"),
      from: count.describe("How many instances it has"),
      to: count,
      inPlace: z.boolean().describe("Its instances keep their addresses and sandboxes"),
    }),
  ),
  kept,
};
export const updatePlanSchema = z.object(updatePlanFields);
export interface UpdatePlan extends Fields<typeof updatePlanFields> {}
