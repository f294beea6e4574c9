/** The requests and answers of the routes for steps. Clients import only the types. */
import * as z from "zod";
import { MAX_GPUS_PER_TASK, MAX_PATIENCE_MS, MAX_TASKS_PER_STEP } from "../protocol/step-limits.ts";
import { partSchema, STEP_STATES, STEP_STREAMS } from "../protocol/steps.ts";
import { jobSchema } from "../protocol/views.ts";

const count = z.int().nonnegative();
const MAX_CPUS = 1e6;

export const placeNameSchema = z.string().max(255).describe("A running task, as `places` names it");

const placeSchema = z.object({
  place: placeNameSchema,
  component: z.string(),
  index: count,
  agent: z.string(),
});
/** A running task, in which a step can start. */
export type Place = z.infer<typeof placeSchema>;

export const placesSchema = z.object({ job: jobSchema, places: z.array(placeSchema) });
export type Places = z.infer<typeof placesSchema>;

const share = { cpus: z.number().min(0).max(MAX_CPUS), gpus: count.max(MAX_GPUS_PER_TASK) };
const patienceMs = count
  .min(1000)
  .max(MAX_PATIENCE_MS)
  .default(60_000)
  .describe("The step is stopped once its client has been silent for this long");

export const claimRequestSchema = z.strictObject({
  wants: z
    .array(z.strictObject({ ...share, place: placeNameSchema.optional() }))
    .max(MAX_TASKS_PER_STEP)
    .describe("Each gets another task: the one that it names, or the first that has room"),
  among: z
    .array(z.strictObject({ ...share, place: placeNameSchema }))
    .max(MAX_TASKS_PER_STEP)
    .describe("The tasks to choose from, with all that each has"),
  patienceMs,
});
export type ClaimRequest = z.input<typeof claimRequestSchema>;

export const startRequestSchema = z.strictObject({ ...partSchema.shape, patienceMs });
export type StartRequest = z.input<typeof startRequestSchema>;

const grantSchema = z.object({
  place: placeNameSchema,
  gpus: z.array(count).describe("Positions among the task's GPUs"),
});
export type StepGrant = z.infer<typeof grantSchema>;

export const stepStatusSchema = z.object({
  state: z.enum(STEP_STATES).describe("`new` after a start: the task is suspended, so ask again"),
  has: z.object(share).nullable().describe("With `new`: all that the task has"),
  number: count.nullable().describe("Of a claim: its place among those of the gang, from 0"),
  grants: z.array(grantSchema).nullable().describe("Of a claim: one for each want, once all fit"),
});
export type StepState = z.infer<typeof stepStatusSchema>;

export const stepEventsSchema = z.object({
  events: z.array(
    z.discriminatedUnion("type", [
      z.object({
        type: z.literal("output"),
        rank: count,
        stream: z.enum(STEP_STREAMS),
        base64: z.string(),
      }),
      z.object({
        type: z.literal("exit"),
        rank: count,
        reason: z.string(),
        exitCode: z.int().nullable(),
        message: z.string().nullable(),
      }),
    ]),
  ),
  cursor: count.describe("For the next request, which lets the agent drop these events"),
});
export type StepEventPage = z.infer<typeof stepEventsSchema>;
