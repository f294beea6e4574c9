import * as z from "zod";
import { APP_TYPES, readySchema } from "./applications.ts";
import { extra, needs } from "./capabilities.ts";
import { fileFields } from "./files.ts";
import { hasShare } from "./gpu-room.ts";
import { countIndices } from "./indices.ts";
import { limitsSchema, umaskSchema } from "./limits.ts";
import { keyNameSchema, resourcesSchema } from "./resources.ts";
import { updatePolicySchema } from "./rollouts.ts";
import { routeSchema } from "./routes.ts";
import { secretsSchema } from "./secrets.ts";
import { warningSchema } from "./signals.ts";
import { PREEMPTION_WAYS, stdinSchema } from "./slot.ts";
import { volumeNameSchema } from "./volumes.ts";

export const MAX_TASKS_PER_JOB = 10_000_000;

export const NOTIFY_EVENTS = ["begin", "end", "fail"] as const;
export type NotifyEvent = (typeof NOTIFY_EVENTS)[number];

const count = z.int().nonnegative();

/** Attribute names, each with the values that will do. */
export const constraintsSchema = z.record(keyNameSchema, z.array(z.string()).min(1));
export type Constraints = z.infer<typeof constraintsSchema>;

/** What each task takes all of, on its agent: everything, or the memory. */
export const wholeSchema = z.enum(["agent", "mem"]);

/** The models of GPU that will do: see `typeNamesOf`. */
export const gpuTypeSchema = needs("gpus", z.array(z.string()).min(1).optional());

export const componentSpecSchema = z.object({
  name: z.string().min(1),
  /** The whole argument vector or, with `script`, the script's arguments. */
  command: z.array(z.string()),
  /** The bytes of a file that starts with `#!`, as they were at submission. */
  script: z.instanceof(Uint8Array).optional(),
  resources: needs("gpus", resourcesSchema, hasShare),
  gpuType: gpuTypeSchema,
  /** Task indices as `[first, last, step]`, in order, with no index twice. */
  indices: z.array(z.tuple([count, count, z.int().positive()])).min(1),
  maxRunning: z.int().positive().optional(),
  /** One for each task; `indices` then runs from 0. */
  entries: z.array(z.string()).optional(),
  replace: z.string().min(1).optional(),
  gang: z.boolean(),
  maxPerAgent: z.int().positive().optional(),
  require: constraintsSchema,
  prefer: constraintsSchema,
  /** It keeps off agents that have any of these values. */
  exclude: needs("agent-choice", constraintsSchema.optional()),
  /** `resources` are then the least that an agent must have. */
  whole: needs("agent-choice", wholeSchema.optional()),
  /**
   * A gang whose `indices` count ranks, which go on as many agents as it takes. It has one task on
   * each, with `resources` for each rank there, but for those that are named in `perAgent`.
   */
  spread: needs("agent-choice", z.object({ perAgent: z.array(keyNameSchema) }).optional()),
  timeLimitMs: z.int().positive().optional(),
  retries: count,
  graceMs: count,
  warn: needs("signals", warningSchema.optional()),
  /** True: a lost task runs again, at no retry. False: not even a preempted one does. */
  requeue: needs("job-control", z.boolean().optional()),
  umask: umaskSchema,
  limits: limitsSchema,
  /** Without one, `auto`. */
  onPreempt: z.enum(PREEMPTION_WAYS).optional(),
  /** Names of sibling components. */
  after: z.array(z.string()),
  afterAny: z.array(z.string()),
  env: z.record(z.string(), z.string()),
  secrets: needs("secrets", secretsSchema.optional()),
  /** An absolute path. Without one, the task runs in its sandbox. */
  cwd: z.string().optional(),
  /** Relative to the working directory; may hold `{job}` and `{index}`. */
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  /** Whether to add to those files. Without it, only a later attempt does. */
  append: needs("job-control", z.boolean().optional()),
  stdin: stdinSchema.optional(),
  /** A name, as given to `image add`. The batch framework adds the digest, which is what runs. */
  image: z.string().optional(),
  imageDigest: z.string().optional(),
  ...fileFields,
  /** By name. Null is assigned. */
  ports: z.record(z.string(), z.int().positive().nullable()).optional(),
  /** A scheduler that runs as a task: the id of the framework that it may attach as. */
  framework: z.string().optional(),
  /** A Slurm script: see frameworks/batch/placing/slurm.ts. */
  slurm: z.boolean().optional(),
  /** A Slurm job's options by long name, only to be shown. */
  slurmOptions: extra("queue", z.record(z.string(), z.string()).optional()),
  /** The batch framework adds it to a Slurm array: task n has the id `firstTaskId + n`. */
  firstTaskId: extra("queue", count.optional()),
  /** Only in an application. `calls` names siblings. */
  service: z.boolean().optional(),
  calls: z.array(z.string()).optional(),
  ready: readySchema.optional(),
  update: needs("rollouts", updatePolicySchema.optional()),
  volumes: needs("volumes", z.array(volumeNameSchema).optional()),
  route: needs("routes", routeSchema.optional()),
});

/** A wall time, or a duration from when the scheduler is told. */
export const beginSchema = z.union([z.object({ at: z.int() }), z.object({ inMs: count })]);
export type Begin = z.infer<typeof beginSchema>;

/** A job as it travels and is stored: checked, with every default filled in but its role's. */
export const jobSpecSchema = z.object({
  name: z.string().optional(),
  role: z.string().optional(),
  priority: z.int(),
  interactive: z.boolean().optional(),
  /** Its role may operate it. An update that does not say leaves that as it is. */
  shared: needs("shared-jobs", z.boolean().optional()),
  hold: needs("job-holds", z.boolean().optional()),
  notify: needs("notifications", z.array(z.enum(NOTIFY_EVENTS)).min(1).optional()),
  /** Makes it an application. */
  type: z.enum(APP_TYPES).optional(),
  /** Jobs' ids or names, or `last`. */
  after: z.array(z.string()),
  afterAny: z.array(z.string()),
  afterFailure: needs("job-control", z.array(z.string()).optional()),
  afterEach: needs("job-control", z.array(z.string()).optional()),
  afterStart: needs("job-control", z.array(z.string()).optional()),
  /** It waits for its user's earlier jobs of the same name to end. */
  singleton: needs("job-control", z.boolean().optional()),
  begin: needs("job-control", beginSchema.optional()),
  components: z.array(componentSpecSchema).min(1),
});

/** The keys of a job that name other jobs. */
export const DEPENDENCY_KEYS = [
  "after",
  "afterAny",
  "afterFailure",
  "afterEach",
  "afterStart",
] as const;

export type ComponentSpec = z.infer<typeof componentSpecSchema>;
export type JobSpec = z.infer<typeof jobSpecSchema>;

export function taskCount({ indices }: Pick<ComponentSpec, "indices">): number {
  return countIndices(indices);
}
