import type { ProcessUsage } from "../../protocol/process.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";
import type { Entrance } from "../launch/launcher.ts";
import type { Controls } from "./hierarchy.ts";

export type Measured = Pick<ProcessUsage, "cpuMs" | "peakMemBytes">;

export type StopSignal = "SIGHUP" | "SIGTERM" | "SIGKILL";

/** Launches a process through the entrance, and returns its pid. */
export type Begin = (entrance?: Entrance) => number | undefined;

/** Holds all the processes of one running task. */
export interface Enclosure {
  /** The process that `start` creates, and whose pid it returns, is born inside. */
  admit(resources: Resources, start: Begin): number | undefined;
  isEmpty(): boolean;
  pids(): number[];
  /** Reaches every process, frozen or not. */
  signal(signal: StopSignal): void;
  freeze(): void;
  thaw(): void;
  /** Whether the task has passed its memory limit. */
  isOutOfMemory(): boolean;
  /** Ends its use, once it is empty. */
  release(): Measured;
}

/** The cgroups of one container. */
export interface ContainerCgroups {
  /** The container's own cgroup, as a runc that runs in `runtime` must be told it. */
  readonly name: string;
  readonly controls: Controls;
  readonly runtime: Enclosure;
  limit(resources: Resources): void;
  /** Removes both, once they are empty. */
  release(): void;
}

export interface Isolator {
  readonly isolation: Isolation;
  /** The cgroups under which every task runs. None, if a process can leave its enclosure. */
  readonly cgroups: readonly string[];
  enclose(resources: Resources, user: string): Enclosure;
  encloseContainer?(): ContainerCgroups;
  /** Removes whatever holds no process. */
  close(): void;
}
