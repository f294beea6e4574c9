/** What the two versions of cgroups have in common. */

import type { OpenFiles } from "./cgroup-files.ts";

export interface Limits {
  readonly cpus: number;
  readonly processes: number;
}

/** Of a character device. */
export interface DeviceNumber {
  readonly major: number;
  readonly minor: number;
}

/** One cgroup, in the words of its version. */
export interface Controls {
  /** Its folder in each hierarchy. */
  readonly folders: readonly string[];
  setLimits(limits: Limits): void;
  /** Returns false if the task already uses more. */
  limitMemory(bytes: number | undefined): boolean;
  /** Open files. A thread that writes "0" to each moves in, or back to the executor's cgroups. */
  inside(): number[];
  outside(): number[];
  isEmpty(): boolean;
  /** For good. Only if its hierarchy `canCloseDevices`. */
  closeDevices(devices: readonly DeviceNumber[]): void;
  setFrozen(frozen: boolean): void;
  /** These three count from the cgroup's making. */
  oomKills(): number;
  limitHits(): number;
  cpuMs(): number | undefined;
  heldBytes(): number;
  peakBytes(): number | undefined;
  /** Starts again from the present use, where the kernel can. */
  takePeakBytes(): number | undefined;
}

export interface Hierarchy {
  readonly isolation: "cgroup-v1" | "cgroup-v2";
  /** The folders under which this service may make cgroups. */
  readonly parents: readonly string[];
  canCloseDevices(): boolean;
  /** Readies the executor's cgroup, which exists, for children. */
  prepare(root: string): void;
  /** `path` is of a cgroup that exists under each parent. */
  controls(path: string, files: OpenFiles): Controls;
}
