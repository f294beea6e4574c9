import type { LogFilter, Output, Why } from "../api/wire.ts";
import type { Api } from "../client/api.ts";
import { AllotError } from "../client/errors.ts";
import { parseDuration } from "../job-file/units.ts";
import type { Job, Task, TaskState } from "../protocol/views.ts";
import { checked } from "./checked.ts";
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
  /** Starts to stop the job; `wait` says when its tasks are gone. */
  cancel(): Promise<Job>;
  /** Lets it start no more tasks. Those that run go on. */
  hold(): Promise<Job>;
  /** Ends its hold, if it is on hold. */
  release(): Promise<Job>;
  /** Runs its failed tasks again: all, or those with these indices. */
  retry(options?: { tasks?: readonly number[] | undefined }): Promise<Job>;
  /** What it waits for. */
  why(): Promise<Why>;
  /** Its tasks, fetched a page at a time. */
  tasks(filter?: { state?: TaskState | undefined }): AsyncIterable<Task>;
  /**
   * Its output, byte for byte, read no faster than it is consumed. If some can no longer be read,
   * all the rest comes first, and then the code `not-found` is thrown.
   */
  logs(options?: LogOptions): AsyncIterable<Output>;
  /** Runs a command inside its running tasks. Resolves once that has been started. */
  exec(command: readonly string[], options?: ExecOptions): Promise<StepHandle>;
}

/** @internal */
export function jobHandle(api: Api, id: string): JobHandle {
  return {
    id,
    show: () => api.showJob(id),
    async wait({ timeout, signal } = {}) {
      const timeoutMs =
        timeout === undefined
          ? undefined
          : checked("timeout", () => parseDuration(String(timeout)));
      return api.waitJob(id, { timeoutMs, signal });
    },
    cancel: () => api.cancelJob(id),
    hold: () => api.holdJob(id),
    release: () => api.releaseJob(id),
    retry: ({ tasks } = {}) => api.retryJob(id, tasks),
    why: () => api.why(id),
    tasks: (filter) => api.listTasks(id, filter),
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
