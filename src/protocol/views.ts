/** What the cluster reports. Jobs, tasks, agents, roles and frameworks are public JSON as they are. */
import type { AppType, Inference, Layout, Load } from "./applications.ts";
import type { Demand, Offer } from "./demand.ts";
import type { JOB_STATES, TASK_STATES } from "./requests.ts";
import type { Quantities } from "./resources.ts";

export type JobState = (typeof JOB_STATES)[number];
export type TaskState = (typeof TASK_STATES)[number];

export interface Component {
  name: string;
  /** Shortened when very long. Empty for all but the job's owner and admins. */
  command: string[];
  tasks: number;
  /** Of each task. */
  resources: Quantities;
  gang: boolean;
  timeLimitMs: number | null;
  /** The siblings that it waits for, if any. */
  after?: string[];
  /** The files that its output goes to, if any, as patterns. Only for the job's owner and admins. */
  stdout?: string;
  stderr?: string;
  /** Only in an application: whether it is kept running, and the siblings that it calls. */
  service?: boolean;
  calls?: string[];
}

export interface Job {
  id: string;
  name: string;
  user: string;
  role: string;
  state: JobState;
  /** Why it was cancelled, if it was. */
  reason: string | null;
  priority: number;
  submittedAt: string;
  startedAt: string | null;
  endedAt: string | null;
  /** Tasks by state. */
  counts: Record<TaskState, number>;
  components: Component[];
  /** Only of an application: the type by which it is placed, and with `auto`, what was found. */
  type?: Exclude<AppType, "auto">;
  inferred?: Inference;
}

export interface JobPage {
  jobs: Job[];
  /** Set while there may be more, even if this page is empty. */
  cursor: string | null;
}

type End = "succeeded" | "failed" | "cancelled" | "preempted" | "lost";

export interface JobStatistics {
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

export interface Hours {
  allocated: number;
  /** The part of `allocated` for which the real use is known. */
  measured: number;
  /** Null if none of it was measured. */
  used: number | null;
}

export interface Usage {
  by: "user" | "role";
  /** The start of the first day that is counted; null if nothing is. */
  from: string | null;
  /** Most CPU-hours first. Memory is in MiB-hours. */
  rows: { name: string; cpuHours: Hours; memHours: Hours; gpuHours: Hours }[];
}

export interface Task {
  component: string;
  index: number;
  entry: string | null;
  state: TaskState;
  agent: string | null;
  addresses: Record<string, string>;
  attempts: number;
  preemptions: number;
  /** 128 + N after signal N; 127 for a missing program, 126 for one that cannot be run. */
  exitCode: number | null;
  reason: string | null;
  /** The reason in words, where the code alone would not help. */
  message: string | null;
  startedAt: string | null;
  endedAt: string | null;
  /** Of its last attempt, once that has ended, where the agent could measure them. */
  cpuSeconds: number | null;
  /** MiB. */
  peakMem: number | null;
}

export interface TaskPage {
  tasks: Task[];
  /** Set while there may be more, even if this page is empty. */
  cursor: number | null;
}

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
}

export type Isolation = "cgroup-v2" | "cgroup-v1" | "process-group";

export interface Agent {
  /** Made once, and kept in its folder. */
  id: string;
  name: string;
  /** `active`, `draining`, `drained`, `unreachable` or `lost`. */
  state: string;
  host: string;
  isolation: Isolation;
  total: Quantities;
  used: Quantities;
  attributes: Record<string, string>;
  /** Names of those that it holds. */
  images: string[];
  /** What the machine really uses; null until it has said. */
  measured: Load | null;
  features: string[];
  lanes: { resources: Quantities; maxDurationMs: number }[];
}

export interface Image {
  name: string;
  digest: string;
  bytes: number;
  addedAt: string;
  /** Who added it. */
  user?: string | undefined;
  /** How many agents hold it. */
  agents: number;
}

export interface Role {
  name: string;
  weight: number;
  guarantee: Quantities | null;
  limit: Quantities | null;
  used: Quantities;
  dominantShare: number;
  /** Tasks that could run if there were room. */
  waiting: number;
  reclaimAfterMs: number | null;
  /** MiB. */
  defaultMem: number | null;
  defaultTimeLimitMs: number | null;
  maxTimeLimitMs: number | null;
}

export interface Framework {
  id: string;
  name: string;
  /** `active` or `disconnected`. */
  state: string;
  standbys: number;
  used: Quantities;
  waiting: number;
}

export interface MasterStatus {
  leader: string;
  epoch: number;
  agents: number;
  /** Agents that could start a task now. */
  readyAgents: number;
  total: Quantities;
  used: Quantities;
}

export interface Reason {
  code: string;
  message: string;
}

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
}
