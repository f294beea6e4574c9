import type { ProcessUsage } from "../../protocol/process.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";

export type Measured = Pick<ProcessUsage, "cpuMs" | "peakMemBytes">;

export type StopSignal = "SIGHUP" | "SIGTERM" | "SIGKILL";

/** Holds all the processes of one running task. */
export interface Enclosure {
  /** The process that `start` creates, and whose pid it returns, is born inside. */
  admit(resources: Resources, start: () => number | undefined): number | undefined;
  isEmpty(): boolean;
  /** Reaches every process, frozen or not. */
  signal(signal: StopSignal): void;
  freeze(): void;
  thaw(): void;
  /** Whether the task has passed its memory limit. */
  isOutOfMemory(): boolean;
  /** Ends its use, once it is empty. */
  release(): Measured;
}

export interface Isolator {
  readonly isolation: Isolation;
  /** The cgroups under which every task runs. None, if a process can leave its enclosure. */
  readonly cgroups: readonly string[];
  enclose(resources: Resources): Enclosure;
  /** Removes whatever holds no process. */
  close(): void;
}
