/**
 * What the cluster reports. A view with a schema is public JSON as it is, and openapi.json is made
 * from that schema. Nothing else needs the schemas, so import only types from here.
 */

import * as z from "zod";
import {
  APP_TYPES,
  type Inference,
  inferenceSchema,
  type Layout,
  loadSchema,
} from "./applications.ts";
import type { Demand, Offer } from "./demand.ts";
import type { Fields } from "./fields.ts";
import { gpuSchema } from "./gpus.ts";
import { gpuFields } from "./live-use.ts";
import { type Rollout, rolloutSchema } from "./rollouts.ts";
import { JOB_STATES, TASK_STATES, USAGE_GROUPS } from "./states.ts";

export type JobState = (typeof JOB_STATES)[number];
export type TaskState = (typeof TASK_STATES)[number];

const text = z.string();
const count = z.int().nonnegative();
const time = z.iso.datetime({ precision: 3 });
const quantities = z.record(text, z.number()).readonly().describe("By resource; mem is in MiB");
const mib = z.number().describe("MiB");

const amountsFields = {
  cpus: z.number().nullable(),
  mem: mib.nullable(),
  timeMs: count.nullable(),
};
export interface Amounts extends Fields<typeof amountsFields> {}
const amounts = z.optional<z.ZodType<Amounts>>(z.object(amountsFields));

const componentFields = {
  name: text,
  /** Shortened when very long. Empty for all but the job's owner and admins. */
  command: z.array(text),
  tasks: count,
  /** Of each task. */
  resources: quantities,
  whole: z.enum(["agent", "mem"]).optional().describe("Each task takes all of that, where it runs"),
  ranks: count.optional().describe("Of a gang that spreads. Its resources are those of one rank"),
  gang: z.boolean(),
  timeLimitMs: count.nullable(),
  /** Once its job has ended: the most that any task used, and a request that would fit that. */
  used: amounts,
  suggested: amounts,
  /** The siblings that it waits for, if any. */
  after: z.array(text).optional(),
  /** The files that its output goes to, if any, as patterns. Only for the job's owner and admins. */
  stdout: text.optional(),
  stderr: text.optional(),
  /** Only in an application: whether it is kept running, and the siblings that it calls. */
  service: z.boolean().optional(),
  calls: z.array(text).optional(),
  upToDate: count.optional().describe("Until a rollout is done: the instances that it has passed"),
  route: z.object({ host: text, port: text }).optional(),
};
export interface Component extends Fields<typeof componentFields> {}

const jobFields = {
  id: text,
  name: text,
  user: text,
  role: text,
  state: z.enum(JOB_STATES),
  /** Why it was cancelled, if it was. */
  reason: text.nullable(),
  failedDependency: text.optional().describe("The job for whose sake it was cancelled"),
  ancestors: z
    .array(text)
    .optional()
    .describe("The job that submitted it, the one that submitted that, and so on"),
  shared: z.boolean().optional().describe("True if everyone in its role may operate it"),
  onHold: z.boolean().optional().describe("True while it starts no task, until it is released"),
  borrowing: z
    .object({ running: count, frozen: count, outgrown: count })
    .optional()
    .describe("Its tasks on borrowed CPUs: running, frozen for other work, or frozen for memory"),
  beginAt: time.optional().describe("The time that it waits for, until that has come"),
  priority: z.int(),
  submittedAt: time,
  startedAt: time.nullable(),
  endedAt: time.nullable(),
  /** Tasks by state. */
  counts: z.record(z.enum(TASK_STATES), count),
  components: z.array<z.ZodType<Component>>(z.object(componentFields)),
  /** Only of an application: the type by which it is placed, and with `auto`, what was found. */
  type: z.enum(APP_TYPES).exclude(["auto"]).optional(),
  inferred: z.optional<z.ZodType<Inference>>(inferenceSchema),
  /** Only once it has had a rollout: the version in force, those to go back to, and the latest. */
  version: count.optional(),
  earlierVersions: z.array(count).optional(),
  rollout: z.optional<z.ZodType<Rollout>>(rolloutSchema),
};
export const jobSchema = z.object(jobFields);
export interface Job extends Fields<typeof jobFields> {}

export const jobPageSchema = z.object({
  jobs: z.array(jobSchema),
  /** Set while there may be more, even if this page is empty. */
  cursor: text.nullable(),
});
export type JobPage = z.infer<typeof jobPageSchema>;

/** Whom a task's token stands for. `id` is the job's, and `attempt` the id of the one that runs. */
export interface CallingTask extends Pick<Job, "id" | "user" | "role"> {
  attempt: string;
  component: string;
  index: number;
  /** The names of its job's secrets. */
  secrets?: string[];
}

type End = "succeeded" | "failed" | "cancelled" | "preempted" | "lost";

export interface ApplicationHealth extends Pick<Job, "id" | "name" | "user"> {
  services: {
    name: string;
    wanted: number;
    ready: number;
    /** Counters, like those of `JobStatistics`. */
    restarts: Record<"failure" | "planned", number>;
  }[];
  isRolling: boolean;
  /** Its rollout has stopped half way. */
  isStuck: boolean;
}

export interface JobStatistics {
  /** Those that have not ended. */
  applications?: ApplicationHealth[];
  /** Those that are kept. */
  jobs: Record<JobState, number>;
  /** Of jobs that have not ended. */
  tasks: Record<"pending" | "running" | "suspended", number>;
  /** Pending tasks, whether or not they could run yet. Roles with none are left out. */
  waitingByRole: { role: string; tasks: number }[];
  /** Of the jobs that are pending. */
  oldestWaiting: { job: string; submittedAt: string; ageMs: number } | null;
  /** From here on, counters. They start again from zero when the batch framework fails over. */
  attemptsEnded: Record<End, number>;
  preemptions: Record<"stopped" | "suspended", number>;
  /** From a job's submission to its first start. A bucket counts the waits of at most `seconds`. */
  waits: { buckets: { seconds: number; count: number }[]; count: number; sumSeconds: number };
}

/** An attempt that started. One that ended as `preempted` waited until its task's next began. */
export interface Span extends Pick<Job, "name" | "user" | "role"> {
  job: string;
  component: string;
  index: number;
  /** From 1. */
  attempt: number;
  agent: string;
  startedAt: string;
  endedAt: string | null;
  end: End | null;
  reason: string | null;
  /** When it was suspended. */
  pauses: [from: string, to: string | null][];
}

export interface Timeline {
  /** In order of start. */
  spans: Span[];
  /** Some were left out to keep within the limit. */
  isPartial: boolean;
}

const hoursSchema = z.object({
  allocated: z.number(),
  measured: z.number().describe("The part of allocated for which the real use is known"),
  used: z.number().nullable().describe("Null if none of it was measured"),
});
export type Hours = z.infer<typeof hoursSchema>;

export const usageSchema = z.object({
  by: z.enum(USAGE_GROUPS),
  from: time.nullable().describe("The first day that is counted"),
  /** Most CPU-hours first. */
  rows: z.array(
    z.object({
      name: text,
      cpuHours: hoursSchema,
      memHours: hoursSchema.describe("MiB-hours"),
      gpuHours: hoursSchema,
      gpuMemHours: hoursSchema.optional().describe("MiB-hours, of the attempts that were measured"),
    }),
  ),
});
export type Usage = z.infer<typeof usageSchema>;

const taskFields = {
  component: text,
  index: count,
  entry: text.nullable(),
  state: z.enum(TASK_STATES),
  agent: text.nullable(),
  addresses: z.record(text, text),
  attempts: count,
  preemptions: count,
  /** 128 + N after signal N; 127 for a missing program, 126 for one that cannot be run. */
  exitCode: z.int().nullable(),
  reason: text.nullable(),
  /** The reason in words, where the code alone would not help. */
  message: text.nullable(),
  startedAt: time.nullable(),
  endedAt: time.nullable(),
  /** Of its last attempt, so far, where the agent could measure them. */
  cpuSeconds: z.number().nullable(),
  /** MiB. */
  peakMem: mib.nullable(),
  /** MiB that it holds now. Only while it runs. */
  mem: mib.optional(),
  ...gpuFields,
};
export const taskSchema = z.object(taskFields);
export interface Task extends Fields<typeof taskFields> {}

export const taskPageSchema = z.object({
  tasks: z.array(taskSchema),
  /** Set while there may be more, even if this page is empty. */
  cursor: count.nullable(),
});
export type TaskPage = z.infer<typeof taskPageSchema>;

/** One run of one task, and where its output is kept. */
export interface Attempt {
  /** The task id that its agent knows. */
  id: string;
  component: string;
  index: number;
  /** From 1. */
  attempt: number;
  agent: string;
  agentId: string;
  /** Final sizes of the kept output; null while it runs, or when it was lost. */
  stdoutBytes: number | null;
  stderrBytes: number | null;
  /** Wall time. Missing while it runs, and from an older scheduler. */
  endedAt?: number;
}

export interface AttemptPage {
  job: Job;
  /** The framework whose tasks they are, unless it is the batch framework. */
  framework?: string;
  /** Those that ended after the request's cursor, in order, less any known to have kept no output. */
  ended: Attempt[];
  cursor: number;
  /** Whether more have ended already, beyond `cursor`. */
  more: boolean;
  /** At most the request's `limit`, oldest first. */
  running: Attempt[];
  version: number;
}

export interface LogChunk {
  bytes: Uint8Array;
  /** Of the whole log, so far. */
  size: number;
  /** Where the log now starts, if the part that was asked for has been removed. */
  start?: number;
}

export const agentSchema = z.object({
  /** Made once, and kept in its folder. */
  id: text,
  name: text,
  /** `active`, `unhealthy`, `on-hold`, `draining`, `drained`, `unreachable` or `lost`. */
  state: text,
  reason: text.optional().describe("Why it cannot start tasks, if it cannot"),
  waitsFor: z
    .array(text)
    .optional()
    .describe("Only in answer to a drain: instances that their volumes keep until the deadline"),
  drainAt: time.optional().describe("When its drain begins, until it has"),
  drainDeadlineAt: time.optional().describe("When a drain requeues the tasks that are left"),
  version: text.optional().describe("Missing until it has registered with this leader"),
  executorVersion: text.optional(),
  host: text,
  isolation: z.enum(["cgroup-v2", "cgroup-v1", "process-group"]),
  ifCutOff: z
    .enum(["freezes", "runs-on"])
    .optional()
    .describe("What becomes of its tasks that would be replaced"),
  total: quantities,
  used: quantities,
  gpus: z
    .array(
      gpuSchema.extend({ used: z.number().describe("The part of it that is lent, from 0 to 1") }),
    )
    .optional(),
  attributes: z.record(text, text),
  /** Names of those that it holds. */
  images: z.array(text),
  /** What the machine really uses; null until it has said. */
  measured: loadSchema
    .describe("cpus and mem are parts, from 0 to 1, of the whole machine's")
    .nullable(),
  features: z.array(text),
  lanes: z.array(z.object({ resources: quantities, maxDurationMs: count })),
});
export type Agent = z.infer<typeof agentSchema>;
export type Isolation = Agent["isolation"];

export const imageSchema = z.object({
  name: text,
  digest: text,
  bytes: count,
  addedAt: time,
  user: text.optional().describe("Who added it"),
  agents: count.describe("How many hold it"),
});
export type Image = z.infer<typeof imageSchema>;

export const roleSchema = z.object({
  name: text,
  weight: z.number(),
  guarantee: quantities.nullable(),
  limit: quantities.nullable(),
  used: quantities,
  dominantShare: z.number(),
  /** Its mean over about the last week. An older master leaves it out. */
  recentShare: z.number().optional(),
  /** Tasks that could run if there were room. */
  waiting: count,
  reclaimAfterMs: count.nullable(),
  defaultMem: mib.nullable(),
  defaultTimeLimitMs: count.nullable(),
  maxTimeLimitMs: count.nullable(),
});
export type Role = z.infer<typeof roleSchema>;

/** What a role has, of each setting that it has not been given. */
export const roleDefaultsSchema = roleSchema.pick({
  weight: true,
  guarantee: true,
  limit: true,
  reclaimAfterMs: true,
  defaultMem: true,
  defaultTimeLimitMs: true,
  maxTimeLimitMs: true,
});
export type RoleDefaults = z.infer<typeof roleDefaultsSchema>;

export const frameworkSchema = z.object({
  id: text,
  name: text,
  /** `active` or `disconnected`. */
  state: text,
  standbys: count,
  used: quantities,
  waiting: count,
});
export type Framework = z.infer<typeof frameworkSchema>;

const masterStatusFields = {
  leader: text,
  epoch: count,
  agents: count,
  /** Agents that could start a task now. */
  readyAgents: count,
  total: quantities,
  used: quantities,
};
export const masterStatusSchema = z.object(masterStatusFields);
export interface MasterStatus extends Fields<typeof masterStatusFields> {}

export const reasonSchema = z.object({ code: text, message: text });
export type Reason = z.infer<typeof reasonSchema>;

/** A job's side of `why` and `plan`: its own obstacles, and what to ask the master about. */
export interface Waiting {
  /** The framework whose demands they are, unless it is the batch framework. */
  framework?: string;
  /** Of an application, whose one demand has a choice: what to place on it. */
  layout?: Layout;
  reasons: Reason[];
  demands: {
    component: string;
    demand: Demand;
    /** The indices of the tasks that would start first, up to MAX_PAGE. */
    indices: number[];
  }[];
}

/** The master's side of `why` and `plan`, for one demand. */
export interface Explanation {
  /** Empty if all its tasks would start now. */
  reasons: Reason[];
  /** True if no agent, or no allowance of its role, could ever hold it. */
  impossible: boolean;
  /** An agent's name for each task that would start now, up to MAX_PAGE. */
  placements: string[];
  /** Jobs that would lose tasks for it. */
  preempts: string[];
  /** For a demand with a choice: what it would be offered now. */
  choices?: Offer[];
  /** Null where time limits do not tell. */
  expectedStartInMs: number | null;
  /** With advice: the jobs that it waits for, and what would start it sooner. */
  inTheWay?: string[];
  changes?: Change[];
}

/** What a demand could ask for instead. */
export interface Change {
  readonly resources?: Readonly<Record<string, number>>;
  readonly timeLimitMs?: number;
  readonly gang?: number;
  readonly startsInMs: number;
}
