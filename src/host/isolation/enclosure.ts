import type { ProcessUsage } from "../../protocol/process.ts";
import { type Resources, SCALE } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";
import type { Entrance } from "../launch/launcher.ts";
import type { Controls, DeviceNumber } from "./hierarchy.ts";

export type Measured = Pick<ProcessUsage, "cpuMs" | "peakMemBytes">;

export type StopSignal = "SIGHUP" | "SIGTERM" | "SIGKILL";

/** A task has passed its own limit, or the machine or allot's own cgroup has run short. */
export type MemoryCause = "limit" | "shortage";

export interface Sample {
  readonly pids: readonly number[];
  /** The memory that they hold, without caches that the kernel can drop. */
  readonly bytes: number;
}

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
  /** Without cgroups, this is also how a task is found to be past its limit. */
  sample(): Sample;
  /** What it has used so far. */
  measure(): Measured;
  /** Why the task must end for memory, if it must. */
  outOfMemory(): MemoryCause | undefined;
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
  canCloseDevices?(): boolean;
  enclose(
    resources: Resources,
    user: string,
    sandbox: string,
    closed?: readonly DeviceNumber[],
  ): Enclosure;
  encloseContainer?(): ContainerCgroups;
  /** Removes whatever holds no process. */
  close(): void;
}

export function memBytesOf({ mem }: Resources): number | undefined {
  return mem ? Math.ceil((mem / SCALE) * 2 ** 20) : undefined;
}
