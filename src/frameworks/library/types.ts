/** What a user's scheduler and executor see. All of it is public. */
import type { TaskState } from "../../protocol/views.ts";

/** By name. `cpus` is a decimal; `mem` is MiB, or a size like `512M`. */
export type ResourceRequest = Readonly<Record<string, number | string>>;

type Attributes = Readonly<Record<string, string | readonly string[]>>;

/** Like tasks that the framework could launch now. */
export interface Demand {
  id: string;
  /** Of each task. */
  resources: ResourceRequest;
  /** The models of GPU that will do. */
  gpuType?: string | readonly string[] | undefined;
  /** Tasks not yet launched. Each launch lowers it, and zero withdraws the demand. */
  count: number;
  /** By default the framework's. */
  role?: string | undefined;
  /** Higher goes first, among the demands of one user. */
  priority?: number | undefined;
  /** Like `90s`. Its tasks are killed after this long, and may backfill. */
  timeLimit?: string | undefined;
  /** False: no offers with a maximum duration, unless `timeLimit` fits in it. */
  lanes?: boolean | undefined;
  /** Agent attributes, each with the values that will do. */
  require?: Attributes | undefined;
  prefer?: Attributes | undefined;
  /** All `count` tasks are offered in one call of `offers`, or none is. */
  gang?: boolean | undefined;
  maxPerAgent?: number | undefined;
  /** Free ports to offer for each task. */
  ports?: number | undefined;
}

/** Resources on one agent, for one or more tasks of a demand. */
export interface Offer {
  readonly id: string;
  readonly demandId: string;
  /** The agent's name, and where other machines reach it. */
  readonly agent: string;
  readonly host: string;
  /** `mem` is MiB. */
  readonly resources: Readonly<Record<string, number>>;
  readonly attributes: Readonly<Record<string, string>>;
  readonly ports: readonly number[];
  /** How busy the machine is, `cpus` and `mem` from 0 to 1. Null until it is measured. */
  readonly load: {
    readonly cpus: number;
    readonly mem: number;
    readonly networkBytesPerSecond: number;
  } | null;
  /** A task that runs longer on these resources is killed. */
  readonly maxDurationMs?: number;
}

interface LaunchBase {
  /** Up to 120 characters, and never used again within the framework. */
  id: string;
  resources: ResourceRequest;
  /** Those of the offer's that it will use. */
  ports?: readonly number[] | undefined;
  timeLimit?: string | undefined;
}

interface ProcessBase extends LaunchBase {
  env?: Readonly<Record<string, string>> | undefined;
  /** An absolute path on the agent. By default the task's sandbox. */
  cwd?: string | undefined;
  /** Files on the agent. */
  stdout?: string | undefined;
  stderr?: string | undefined;
  /** From SIGTERM to SIGKILL; `10s` by default. */
  grace?: string | undefined;
  /** `auto` by default for a command, and `requeue` for an executor. */
  onPreempt?: "auto" | "suspend" | "requeue" | undefined;
}

export interface CommandLaunch extends ProcessBase {
  /** A list is run as it is; a string is run by `sh -c`. */
  command: string | readonly string[];
}

/** Starts a custom executor, which is a task like any other. */
export interface ExecutorLaunch extends ProcessBase {
  /** A key of the framework's `executors`. */
  executor: string;
}

/** Runs inside a custom executor on the offer's agent. */
export interface ExecutorTaskLaunch extends LaunchBase {
  /** The id with which the executor was launched. */
  on: string;
  data?: unknown;
}

export type Launch = CommandLaunch | ExecutorLaunch | ExecutorTaskLaunch;

export interface TaskUpdate {
  readonly taskId: string;
  /** A task ends once: as `succeeded`, `failed`, `cancelled` or `lost`. */
  readonly state: TaskState;
  readonly reason: string | null;
  readonly message: string | null;
  readonly exitCode: number | null;
  /** The name of its agent, and where other machines reach that. Null if it never had one. */
  readonly agent: string | null;
  readonly host: string | null;
  /** Those that it was launched with. */
  readonly ports: readonly number[];
  /** It never started, or was preempted, and its demand counts it again. */
  readonly requeued: boolean;
  /** What a custom executor sent with its status. */
  readonly data?: unknown;
}

/** A scheduler's actions. Bad input throws an `AllotError`, and changes nothing. */
export interface Driver {
  /** The framework's: `USER/ID`. */
  readonly id: string;
  /** Resolves once it has stopped or was removed. Rejects if the cluster has refused it. */
  readonly closed: Promise<void>;
  /** States a demand, or replaces the one of that id. */
  demand(demand: Demand): void;
  /** What the tasks leave of the offer goes back. If it is gone, they end as `lost`. */
  accept(offerId: string, tasks: readonly Launch[]): void;
  /** All or nothing. */
  acceptAll(accepts: readonly { offerId: string; tasks: readonly Launch[] }[]): void;
  /** That agent is not offered for that demand again for `refuseFor`, `1s` by default. */
  decline(offerId: string, filter?: { refuseFor?: string | undefined }): void;
  /** No more offers until `revive`. The demands are kept. */
  suppress(): void;
  /** Ends `suppress`, and every filter. */
  revive(): void;
  kill(taskId: string): void;
  /** Reports every live task to `taskUpdate` again, and checks each with its agent. */
  reconcile(): void;
  /** In order, and once. False if there is no such executor. */
  send(executorId: string, message: unknown): boolean;
  /** Kills its tasks and removes the framework or, with `keepTasks`, leaves both to a successor. */
  stop(options?: { keepTasks?: boolean | undefined }): Promise<void>;
}

/** Each may be async; none is waited for. */
export interface FrameworkCallbacks {
  /** This scheduler is now the active one. `tasks` are those of its predecessors that live. */
  registered?(event: { id: string; tasks: readonly TaskUpdate[] }, driver: Driver): unknown;
  offers?(offers: readonly Offer[], driver: Driver): unknown;
  offerRescinded?(offerId: string, driver: Driver): unknown;
  taskUpdate?(update: TaskUpdate, driver: Driver): unknown;
  /** The task is being preempted. */
  revoked?(
    event: { taskId: string; way: "suspend" | "checkpoint" | "requeue"; graceMs: number },
    driver: Driver,
  ): unknown;
  /** A more entitled demand waits for what the task holds. Nothing forces the framework to yield. */
  wanted?(taskId: string, driver: Driver): unknown;
  executorMessage?(event: { executorId: string; message: unknown }, driver: Driver): unknown;
  /** An executor has ended without being killed. This follows its last `taskUpdate`. */
  executorLost?(update: TaskUpdate, driver: Driver): unknown;
  /** One that had tasks of this framework. They were reported as `lost`. */
  agentLost?(agent: string | null, driver: Driver): unknown;
  /**
   * It is out of touch with the master, and `reconnected` follows; or another scheduler has
   * `replaced` it, and it stands by, with no demands or tasks, until it is `registered` again.
   */
  disconnected?(event: { replaced: boolean }, driver: Driver): unknown;
  reconnected?(driver: Driver): unknown;
  /** What a callback threw, or the cluster refused. By default it goes to standard error. */
  error?(error: unknown, driver: Driver): unknown;
}

/** A custom executor's actions. */
export interface Executor {
  readonly id: string;
  readonly agent: string;
  /** `running` may be sent any number of times; either of the others ends the task. */
  status(
    taskId: string,
    state: "running" | "succeeded" | "failed",
    details?: { data?: unknown; message?: string | undefined },
  ): void;
  /** To the scheduler's `executorMessage`. */
  send(message: unknown): void;
}

/** The default export of a custom executor's module. */
export interface ExecutorCallbacks {
  /** The other callbacks wait for this one. If it throws, the executor fails. */
  started?(executor: Executor): unknown;
  /** If it throws, the task fails. `signal` aborts when the task is killed. */
  launch?(task: { id: string; data: unknown; signal: AbortSignal }, executor: Executor): unknown;
  /** The task has been ended from outside, and its resources have gone back. */
  kill?(taskId: string, executor: Executor): unknown;
  message?(message: unknown, executor: Executor): unknown;
  /** The executor is being killed or preempted. It exits when this has settled. */
  stopping?(executor: Executor): unknown;
}
