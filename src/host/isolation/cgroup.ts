/** A pool of cgroups, one for each running task. Making one costs as much as starting a process. */
import { mkdirSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Resources, SCALE } from "../../protocol/resources.ts";
import { sendSignal } from "../system/processes.ts";
import { killUnder, OpenFiles, pidsUnder, removeCgroups } from "./cgroup-files.ts";
import { newCgroupName, removeAbandoned } from "./cgroup-names.ts";
import {
  type Begin,
  type ContainerCgroups,
  type Enclosure,
  type Isolator,
  type Measured,
  type MemoryCause,
  memBytesOf,
  type Sample,
  type StopSignal,
} from "./enclosure.ts";
import type { Controls, DeviceNumber, Hierarchy, Limits } from "./hierarchy.ts";

/** Processes and threads of one task, for each CPU that it has or part of one. */
const MAX_PROCESSES_PER_CPU = 4096;
/** The kernel's own limit. */
const MAX_PROCESSES = 4_194_304;
const MAX_IDLE_CGROUPS = 64;
/** Page cache stays charged after its task, so a cgroup that has grown past this is not reused. */
const MAX_REUSED_PEAK_BYTES = 8 * 2 ** 20;
/** Nor is one whose leftovers could take more than this part of a task's limit. */
const MAX_LEFTOVER_SHARE = 1 / 8;

/** Before it has a program, a process may be charged for up to 6 MiB of arguments. */
const TIGHT_LIMIT_BYTES = 16 * 2 ** 20;

export class CgroupPool implements Isolator {
  readonly isolation: Hierarchy["isolation"];
  readonly cgroups: readonly string[];
  readonly #hierarchy: Hierarchy;
  readonly #root: string;
  readonly #all = new Set<Cgroup>();
  readonly #idle: Cgroup[] = [];
  #made = 0;

  constructor(hierarchy: Hierarchy) {
    this.#hierarchy = hierarchy;
    this.isolation = hierarchy.isolation;
    this.#root = newCgroupName();
    this.cgroups = hierarchy.parents.map((parent) => join(parent, this.#root));
    removeAbandoned(hierarchy.parents);
    try {
      for (const cgroup of this.cgroups) mkdirSync(cgroup);
      hierarchy.prepare(this.#root);
    } catch (error) {
      removeCgroups(this.cgroups);
      throw error;
    }
  }

  canCloseDevices(): boolean {
    return this.#hierarchy.canCloseDevices();
  }

  /** What a task leaves in memory stays charged to its cgroup, so no other user gets that one. */
  enclose(
    resources: Resources,
    user: string,
    _sandbox?: string,
    closed: readonly DeviceNumber[] = [],
  ): Enclosure {
    const madeFor = closed.reduce((text, { major, minor }) => `${text} ${major}:${minor}`, user);
    const allowed = (memBytesOf(resources) ?? Number.POSITIVE_INFINITY) * MAX_LEFTOVER_SHARE;
    const index = this.#idle.findLastIndex(
      (idle) => idle.madeFor === madeFor && idle.lastPeakBytes <= allowed,
    );
    if (index !== -1) return this.#idle.splice(index, 1)[0] as Cgroup;
    const cgroup = this.#make();
    try {
      if (closed.length > 0) cgroup.controls.closeDevices(closed);
    } catch (error) {
      this.#remove(cgroup);
      throw error;
    }
    cgroup.madeFor = madeFor;
    return cgroup;
  }

  encloseContainer(): ContainerCgroups {
    const outer = String(this.#made++);
    const name = `${this.#root}-${outer}`;
    const runtime = this.#make(outer);
    // runc takes a relative path from its own cgroup in version 1, and from its parent in version 2.
    const inner = this.#make(this.isolation === "cgroup-v1" ? join(outer, name) : name);
    const { controls } = inner;
    return {
      name,
      controls,
      runtime,
      limit(resources) {
        controls.setLimits(limitsFor(resources));
        if (resources.mem) controls.limitMemory(memBytesOf(resources));
      },
      release() {
        inner.giveBack(false);
        runtime.giveBack(false);
      },
    };
  }

  close(): void {
    for (const cgroup of this.#all) cgroup.files.close();
    removeCgroups(this.cgroups);
  }

  #make(name = String(this.#made++)): Cgroup {
    for (const parent of this.cgroups) mkdirSync(join(parent, name));
    const files = new OpenFiles();
    const controls = this.#hierarchy.controls(join(this.#root, name), files);
    const cgroup: Cgroup = new Cgroup(controls, files, (reusable) => {
      if (!reusable) this.#remove(cgroup);
      else if (this.#idle.push(cgroup) > MAX_IDLE_CGROUPS)
        this.#remove(this.#idle.shift() as Cgroup);
    });
    this.#all.add(cgroup);
    return cgroup;
  }

  #remove(cgroup: Cgroup): void {
    this.#all.delete(cgroup);
    cgroup.files.close();
    removeCgroups(cgroup.controls.folders);
  }
}

function limitsFor(resources: Resources): Limits {
  const cpus = (resources.cpus ?? 0) / SCALE;
  const processes = MAX_PROCESSES_PER_CPU * Math.max(1, Math.ceil(cpus));
  return { cpus, processes: Math.min(processes, MAX_PROCESSES) };
}

export function sampleOf(controls: Controls): Sample {
  return { pids: pidsUnder(controls.folders[0] as string), bytes: controls.heldBytes() };
}

/** Why the kernel has killed a process of the cgroup, if it has. */
export function causeIn(controls: Controls, earlierKills = 0): MemoryCause | undefined {
  if (controls.oomKills() <= earlierKills) return undefined;
  return controls.limitHits() > 0 ? "limit" : "shortage";
}

class Cgroup implements Enclosure {
  readonly files: OpenFiles;
  /** A user, and the devices that are closed to it. */
  madeFor: string | undefined;
  lastPeakBytes = 0;
  readonly controls: Controls;
  readonly giveBack: (reusable: boolean) => void;
  #cpus: number | undefined;
  #limitBytes: number | undefined;
  #inside: readonly number[] | undefined;
  #cause: MemoryCause | undefined;
  #earlierKills = 0;
  #reusable = true;
  #earlierCpuMs = 0;

  constructor(controls: Controls, files: OpenFiles, giveBack: (reusable: boolean) => void) {
    this.controls = controls;
    this.files = files;
    this.giveBack = giveBack;
  }

  admit(resources: Resources, start: Begin): number | undefined {
    const cpus = (resources.cpus ?? 0) / SCALE;
    if (cpus !== this.#cpus) {
      this.controls.setLimits(limitsFor(resources));
      this.#cpus = cpus;
    }
    const limitBytes = memBytesOf(resources);
    // A task with no limit may have ended before anyone looked at the count.
    if (this.#limitBytes === undefined && limitBytes !== undefined && this.#inside) {
      this.#earlierKills = this.controls.oomKills();
    }
    if (!this.#limitMemory(limitBytes)) throw new Error("its cgroup is past its memory limit");
    this.#inside ??= this.controls.inside();
    return start({
      fds: this.#inside,
      isTight: limitBytes !== undefined && limitBytes < TIGHT_LIMIT_BYTES,
      within: (fork) => this.#within(fork),
    });
  }

  #within(fork: () => number | undefined): number | undefined {
    const limitBytes = this.#limitBytes;
    // Never go in without a way back.
    const outside = this.controls.outside();
    // The limit is off while we are inside, or the OOM killer would choose the executor.
    this.#limitMemory(undefined);
    let pid: number | undefined;
    try {
      for (const fd of this.controls.inside()) writeSync(fd, "0", 0);
      pid = fork();
    } finally {
      for (const fd of outside) writeSync(fd, "0", 0);
    }
    if (pid !== undefined && !this.#limitMemory(limitBytes)) this.signal("SIGKILL");
    return pid;
  }

  #limitMemory(bytes: number | undefined): boolean {
    if (bytes !== this.#limitBytes && !this.controls.limitMemory(bytes)) this.#cause = "limit";
    this.#limitBytes = bytes;
    return this.#cause === undefined;
  }

  isEmpty(): boolean {
    return this.controls.isEmpty();
  }

  pids(): number[] {
    return [...new Set(this.controls.folders.flatMap(pidsUnder))];
  }

  signal(signal: StopSignal): void {
    if (signal === "SIGKILL") {
      this.#reusable = false;
      killUnder(this.controls.folders);
      return;
    }
    for (const pid of this.pids()) sendSignal(pid, signal);
    this.thaw();
  }

  freeze(): void {
    // Whatever entered a cgroup that was left frozen would freeze.
    this.#reusable = false;
    this.controls.setFrozen(true);
  }

  thaw(): void {
    this.controls.setFrozen(false);
  }

  sample(): Sample {
    return sampleOf(this.controls);
  }

  measure(): Measured {
    const total = this.controls.cpuMs();
    const cpuMs = total === undefined ? undefined : total - this.#earlierCpuMs;
    return { cpuMs, peakMemBytes: this.controls.peakBytes() };
  }

  outOfMemory(): MemoryCause | undefined {
    this.#cause ??= causeIn(this.controls, this.#earlierKills);
    return this.#cause;
  }

  release(): Measured {
    let reusable = false;
    try {
      const total = this.controls.cpuMs();
      const cpuMs = total === undefined ? undefined : Math.round(total - this.#earlierCpuMs);
      this.#earlierCpuMs = total ?? 0;
      const peakMemBytes = this.controls.takePeakBytes();
      this.lastPeakBytes = peakMemBytes ?? 0;
      reusable = this.#reusable && !this.#cause && this.lastPeakBytes <= MAX_REUSED_PEAK_BYTES;
      return { cpuMs, peakMemBytes };
    } finally {
      this.giveBack(reusable);
    }
  }
}
