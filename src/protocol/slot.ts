/** Slots, the tasks in them, and what becomes of those. */
import * as z from "zod";
import { type Resources, resourcesSchema } from "./resources.ts";

const count = z.int().nonnegative();
const ms = z.number().nonnegative();
const env = z.record(z.string(), z.string());

export const taskIdSchema = z.string().min(1).max(255);

/** Names a framework's task or slot across the cluster. No framework id holds a space. */
export function keyOf(framework: string, id: string): string {
  return `${framework} ${id}`;
}

export const PREEMPTION_WAYS = ["auto", "suspend", "checkpoint", "requeue"] as const;
export type OnPreempt = (typeof PREEMPTION_WAYS)[number];
export type Way = Exclude<OnPreempt, "auto">;

/** What the tasks of a slot have in common. */
export const programSchema = z.object({
  user: z.string(),
  /** The whole argument vector or, with `script`, the script's arguments. */
  command: z.array(z.string()),
  script: z.instanceof(Uint8Array).optional(),
  env,
  cwd: z.string().optional(),
  graceMs: ms,
  timeLimitMs: ms.optional(),
  onPreempt: z.enum(PREEMPTION_WAYS),
});
export type Program = z.infer<typeof programSchema>;

/** What sets one task apart from its program. */
export const taskSchema = z.object({
  id: taskIdSchema,
  command: z.array(z.string()).optional(),
  env: env.optional(),
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  append: z.boolean().optional(),
});
export type TaskSpec = z.infer<typeof taskSchema>;

/** All that the master knows of a slot, so that a new leader can learn it from the agent. */
export const slotSchema = z.object({
  /** See `keyOf`. */
  key: z.string(),
  framework: z.string(),
  role: z.string(),
  demand: z.string(),
  job: z.string().optional(),
  /** The same for all the slots of a gang. */
  gang: z.string().optional(),
  interactive: z.boolean().optional(),
  onPreempt: z.enum(PREEMPTION_WAYS),
  graceMs: ms,
  resources: resourcesSchema,
  /** Positions among the agent's GPUs. The agent chooses them. */
  gpus: z.array(count).optional(),
  port: count.optional(),
  timeLimitMs: ms.optional(),
  /** How long it has run, less any time suspended. */
  ranMs: ms,
  /** Its job's history when the slot was made, for the priority function. */
  queuedMs: ms.optional(),
  preemptions: count.optional(),
  preemptedMs: ms.optional(),
  suspended: z.boolean().optional(),
  /** Its task has been told to make way. */
  leaving: z.boolean().optional(),
});
export type Slot = z.infer<typeof slotSchema>;

/** A frozen task gives up its CPUs, and keeps its memory and devices. */
export function keptWhileSuspended({ cpus: _, ...kept }: Resources): Resources {
  return kept;
}

export function heldBy(slot: Slot): Resources {
  return slot.suspended ? keptWhileSuspended(slot.resources) : slot.resources;
}

const LIVE_STATES = ["running", "suspended"] as const;

/**
 * `preempted`: stopped for the cluster's sake, and may run again. `dropped`: never started, and
 * never will. `lost`: it may have run, and nobody knows how it ended.
 */
const OUTCOMES = ["succeeded", "failed", "cancelled", "preempted", "dropped", "lost"] as const;
export type Outcome = (typeof OUTCOMES)[number];

export const updateSchema = z.object({
  task: taskIdSchema,
  state: z.enum([...LIVE_STATES, ...OUTCOMES]),
  reason: z.string().optional(),
  message: z.string().optional(),
  exitCode: z.int().optional(),
  /** By the agent's wall clock, for people to read. No start time: it never started. */
  startedAt: z.number().optional(),
  endedAt: z.number().optional(),
  ranMs: ms.optional(),
  suspensions: count.optional(),
  stdoutBytes: count.optional(),
  stderrBytes: count.optional(),
  cpuMs: ms.optional(),
  peakMemBytes: ms.optional(),
});
export type Update = z.infer<typeof updateSchema>;
export type Ending = Update & { state: Outcome };

export function isEnding(update: Update): update is Ending {
  return update.state !== "running" && update.state !== "suspended";
}
