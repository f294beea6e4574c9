import type {
  JobChange,
  LogFilter,
  NewNeeds,
  Output,
  SignalOptions,
  TaskChoice,
  Why,
} from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import type { FetchedTask, FetchOptions } from "../client/fetched.ts";
import type { JobFile } from "../job-file/job.ts";
import { parseDuration } from "../job-file/units.ts";
import type { UpdatePlan } from "../protocol/rollouts.ts";
import type { Job, Task, TaskState } from "../protocol/views.ts";
import { checked, refuseUnknown } from "./checked.ts";
import { prepareJob } from "./prepare.ts";
import { type ExecOptions, type StepHandle, startStep } from "./step.ts";

export interface WaitOptions {
  /** Like `90s` or `1h30m`. When it is up, `wait` throws the code `timeout`, and the job goes on. */
  timeout?: string | undefined;
  /** Stops the waiting, not the job. */
  signal?: AbortSignal | undefined;
}

export interface LogOptions extends LogFilter {
  signal?: AbortSignal | undefined;
}

/** A job in the cluster. It runs whether or not anyone holds this. */
export interface JobHandle {
  readonly id: string;
  /** The job as it is now. */
  show(): Promise<Job>;
  /** Resolves when the job has ended, in whatever way: look at `state`. */
  wait(options?: WaitOptions): Promise<Job>;
  /** Starts to stop the job, or only these tasks; `wait` says when they are gone. */
  cancel(options?: TaskChoice): Promise<Job>;
  /** Sends a signal, like `USR1`, to its running tasks. */
  signal(signal: string | number, options?: SignalOptions): Promise<Job>;
  /** Stops its running tasks and queues them again, at no retry. */
  requeue(options?: TaskChoice): Promise<Job>;
  /** Changes a job that has not ended. */
  update(change: JobChange): Promise<Job>;
  /** Changes how many instances a component of an application has. */
  scale(component: string, count: number): Promise<Job>;
  /** Lets it start no more tasks. Those that run go on. */
  hold(): Promise<Job>;
  /** Ends its hold, if it is on hold. */
  release(): Promise<Job>;
  /** Runs its failed tasks again: all, or those with these indices. */
  retry(options?: TaskChoice & NewNeeds): Promise<Job>;
  /** Begins to roll an application to a new job file. */
  roll(job: JobFile): Promise<Job>;
  /** What `roll` would restart, and why. Changes nothing. */
  planRoll(job: JobFile): Promise<UpdatePlan>;
  /** Begins to take an application back to its version before. */
  rollback(): Promise<Job>;
  /** Begins to restart an application's services: all, or those of a component or with these indices. */
  restart(options?: {
    component?: string | undefined;
    tasks?: readonly number[] | undefined;
  }): Promise<Job>;
  /** Resolves when the latest of those has ended or is stuck: look at `rollout.state`. */
  waitForRollout(options?: WaitOptions): Promise<Job>;
  /** What it waits for. */
  why(): Promise<Why>;
  /** Its tasks, fetched a page at a time. */
  tasks(filter?: { state?: TaskState | undefined }): AsyncIterable<Task>;
  /**
   * Its output, byte for byte, read no faster than it is consumed. If some can no longer be read,
   * all the rest comes first, and then the code `not-found` is thrown.
   */
  logs(options?: LogOptions): AsyncIterable<Output>;
  /**
   * Copies what its tasks have collected so far into `dir`: with several tasks, each one's into
   * `dir/COMPONENT/INDEX`. Files of the same name are replaced.
   */
  fetch(dir: string, options?: FetchOptions): Promise<FetchedTask[]>;
  /** Runs a command inside its running tasks. Resolves once that has been started. */
  exec(command: readonly string[], options?: ExecOptions): Promise<StepHandle>;
}

/** @internal */
export function patienceOf({ timeout, signal }: WaitOptions = {}) {
  const timeoutMs =
    timeout === undefined ? undefined : checked("timeout", () => parseDuration(String(timeout)));
  return { timeoutMs, signal };
}

/** A mistyped option must not stop all of a job's tasks. */
function tasksIn(options: TaskChoice): readonly number[] | undefined {
  refuseUnknown(options, ["tasks"]);
  return options.tasks;
}

/** @internal */
export function jobHandle(api: Api, id: string): JobHandle {
  return {
    id,
    show: () => api.showJob(id),
    wait: async (options) => api.waitJob(id, patienceOf(options)),
    cancel: async (options = {}) => api.cancelJob(id, tasksIn(options)),
    signal: (signal, options) => api.signalJob(id, { ...options, signal }),
    requeue: async (options = {}) => api.requeueJob(id, tasksIn(options)),
    update: (change) => api.updateJob(id, change),
    scale: (component, count) => api.scaleJob(id, component, count),
    hold: () => api.holdJob(id),
    release: () => api.releaseJob(id),
    retry: (options) => api.retryJob(id, options),
    roll: async (job) => api.services.roll(id, prepareJob(job)),
    planRoll: async (job) => api.services.planRoll(id, prepareJob(job)),
    rollback: () => api.services.rollBack(id),
    restart: (options) => api.services.restart(id, options),
    async waitForRollout(options) {
      const patience = patienceOf(options);
      return api.services.waitForRollout(await api.showJob(id, patience), patience);
    },
    why: () => api.why(id, { advises: true }),
    tasks: (filter) => api.listTasks(id, filter),
    fetch: async (dir, options) => api.fetchFiles(await api.showJob(id), dir, options),
    exec: (command, options) => startStep(api, id, command, options),
    async *logs(options) {
      let missing: string | undefined;
      for await (const event of api.logs(id, options)) {
        if (event.type === "missing") missing ??= event.message;
        if (event.type !== "output") continue;
        const { type: _, ...output } = event;
        yield output;
      }
      if (missing) throw new AllotError("not-found", missing);
    },
  };
}
