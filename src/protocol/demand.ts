import * as z from "zod";
import { constraintsSchema } from "./job-spec.ts";
import { isNone, resourcesSchema } from "./resources.ts";

export const nameSchema = z
  .string()
  .regex(/^[^\s\p{C}]{1,128}$/u, "must be 1 to 128 characters, with no space or control character");

/** Like tasks that could run now, as the master sees them. Stating it again replaces it. */
export const demandSchema = z.object({
  id: z.string(),
  role: nameSchema,
  /** Of each task. */
  resources: resourcesSchema.refine((resources) => !isNone(resources), "must not be empty"),
  /** Tasks not yet launched. Zero withdraws the demand. */
  count: z.int().nonnegative(),
  /** The job that it is part of, for explanations. */
  job: z.string().optional(),
  user: z.string().optional(),
  /** How long it has waited already. */
  ageMs: z.number().nonnegative().optional(),
  /** Breaks ties of age: lower goes first. */
  order: z.number().optional(),
  /** Higher goes first, among the demands of one user. */
  priority: z.int().optional(),
  /** The longest that a task may run. */
  durationMs: z.number().positive().optional(),
  /** How long a task is likely to run. It orders the queue, and promises nothing. */
  expectedMs: z.number().positive().optional(),
  require: constraintsSchema.optional(),
  prefer: constraintsSchema.optional(),
  /** All `count` tasks are offered at once, or none is. */
  gang: z.boolean().optional(),
  maxPerAgent: z.int().positive().optional(),
  /** Goes ahead of batch work, and preempts it if it must. */
  interactive: z.boolean().optional(),
  /** How often its tasks were preempted so far, and how long that has kept them waiting. */
  preemptions: z.int().nonnegative().optional(),
  preemptedMs: z.number().nonnegative().optional(),
  /** Some of the waiting tasks were preempted, so it goes ahead of its role's new work. */
  displaced: z.boolean().optional(),
  /** With no duration of its own, it still wants offers that have a maximum. */
  takesLanes: z.boolean().optional(),
  /** Offers hold all that is free on an agent, `resources` being the least; as in Mesos. */
  openEnded: z.boolean().optional(),
  /** Its tasks are short, so it asks whether they may queue in their slots. */
  queues: z.boolean().optional(),
});

export type Demand = z.infer<typeof demandSchema>;

export const offerSchema = z.object({
  id: z.string(),
  demand: z.string(),
  agent: z.string(),
  agentId: z.string(),
  host: z.string(),
  attributes: z.record(z.string(), z.string()),
  resources: resourcesSchema,
  /** A task that runs longer on these resources is killed. */
  maxDurationMs: z.number().positive().optional(),
  /** On the first offer for a gang: a port that no other task on that host was given. */
  port: z.int().optional(),
  /** Further tasks may queue in its slots. */
  mayQueue: z.boolean().optional(),
});

export type Offer = z.infer<typeof offerSchema>;
