import * as z from "zod";
import { APP_TYPES, readySchema } from "./applications.ts";
import { needs } from "./capabilities.ts";
import { keyNameSchema, resourcesSchema } from "./resources.ts";
import { PREEMPTION_WAYS, stdinSchema } from "./slot.ts";

export const MAX_TASKS_PER_JOB = 10_000_000;

const count = z.int().nonnegative();

/** Attribute names, each with the values that will do. */
export const constraintsSchema = z.record(keyNameSchema, z.array(z.string()).min(1));
export type Constraints = z.infer<typeof constraintsSchema>;

export const componentSpecSchema = z.object({
  name: z.string().min(1),
  /** The whole argument vector or, with `script`, the script's arguments. */
  command: z.array(z.string()),
  /** The bytes of a file that starts with `#!`, as they were at submission. */
  script: z.instanceof(Uint8Array).optional(),
  resources: resourcesSchema,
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
  timeLimitMs: z.int().positive().optional(),
  retries: count,
  graceMs: count,
  /** Without one, `auto`. */
  onPreempt: z.enum(PREEMPTION_WAYS).optional(),
  /** Names of sibling components. */
  after: z.array(z.string()),
  afterAny: z.array(z.string()),
  env: z.record(z.string(), z.string()),
  /** An absolute path. Without one, the task runs in its sandbox. */
  cwd: z.string().optional(),
  /** Relative to the working directory; may hold `{job}` and `{index}`. */
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  stdin: stdinSchema.optional(),
  /** A name, as given to `image add`. The batch framework adds the digest, which is what runs. */
  image: z.string().optional(),
  imageDigest: z.string().optional(),
  /** By name. Null is assigned. */
  ports: z.record(z.string(), z.int().positive().nullable()).optional(),
  /** A scheduler that runs as a task: the id of the framework that it may attach as. */
  framework: z.string().optional(),
  /** A Slurm script: see frameworks/batch/placing/slurm.ts. */
  slurm: z.boolean().optional(),
  /** Only in an application. `calls` names siblings. */
  service: z.boolean().optional(),
  calls: z.array(z.string()).optional(),
  ready: readySchema.optional(),
});

/** A job as it travels and is stored: checked, with every default filled in but its role's. */
export const jobSpecSchema = z.object({
  name: z.string().optional(),
  role: z.string().optional(),
  priority: z.int(),
  interactive: z.boolean().optional(),
  hold: needs("job-holds", z.boolean().optional()),
  /** Makes it an application. */
  type: z.enum(APP_TYPES).optional(),
  /** Job ids, or `last`. */
  after: z.array(z.string()),
  afterAny: z.array(z.string()),
  components: z.array(componentSpecSchema).min(1),
});

export type ComponentSpec = z.infer<typeof componentSpecSchema>;
export type JobSpec = z.infer<typeof jobSpecSchema>;

export function taskCount({ indices }: Pick<ComponentSpec, "indices">): number {
  let total = 0;
  for (const [first, last, step] of indices) total += Math.floor((last - first) / step) + 1;
  return total;
}
