/** A pool of cgroups, one for each running task. Making one costs as much as starting a process. */
import { mkdirSync, readdirSync, readlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Resources, SCALE } from "../../protocol/resources.ts";
import { orUndefined } from "../system/errors.ts";
import { isRunning, sendSignal, statusOf } from "../system/processes.ts";
import { killUnder, OpenFiles, pidsUnder, removeCgroups } from "./cgroup-files.ts";
import type {
  Begin,
  ContainerCgroups,
  Enclosure,
  Isolator,
  Measured,
  StopSignal,
} from "./enclosure.ts";
import type { Controls, Hierarchy, Limits } from "./hierarchy.ts";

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

let pools = 0;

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
    this.#root = `${namePrefix()}${process.pid}-${statusOf(process.pid)?.startTicks}-${pools++}`;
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

  /** What a task leaves in memory stays charged to its cgroup, so no other user gets that one. */
  enclose(resources: Resources, user: string): Enclosure {
    const allowed = (memBytesOf(resources) ?? Number.POSITIVE_INFINITY) * MAX_LEFTOVER_SHARE;
    const index = this.#idle.findLastIndex(
      (idle) => idle.user === user && idle.lastPeakBytes <= allowed,
    );
    const cgroup = (index === -1 ? undefined : this.#idle.splice(index, 1)[0]) ?? this.#make();
    cgroup.user = user;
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

function memBytesOf({ mem }: Resources): number | undefined {
  return mem ? Math.ceil((mem / SCALE) * 2 ** 20) : undefined;
}

/** A pid means something only within its namespace. */
function namePrefix(): string {
  return `allot-${orUndefined(() => readlinkSync("/proc/self/ns/pid"))?.replace(/\D/g, "")}-`;
}

/** The empty cgroups of dead executors whose agents never came back. */
function removeAbandoned(parents: readonly string[]): void {
  const prefix = namePrefix();
  for (const parent of parents) {
    for (const name of readdirSync(parent)) {
      const owner = name.startsWith(prefix) && /^(\d+)-(\d+)-\d+$/.exec(name.slice(prefix.length));
      if (owner && !isRunning({ pid: Number(owner[1]), startTicks: Number(owner[2]) })) {
        removeCgroups([join(parent, name)]);
      }
    }
  }
}

class Cgroup implements Enclosure {
  readonly files: OpenFiles;
  user: string | undefined;
  lastPeakBytes = 0;
  readonly controls: Controls;
  readonly giveBack: (reusable: boolean) => void;
  #cpus: number | undefined;
  #limitBytes: number | undefined;
  #inside: readonly number[] | undefined;
  #overLimit = false;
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
    if (bytes !== this.#limitBytes) this.#overLimit = !this.controls.limitMemory(bytes);
    this.#limitBytes = bytes;
    return !this.#overLimit;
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

  isOutOfMemory(): boolean {
    this.#overLimit ||= this.#limitBytes !== undefined && this.controls.oomKills() > 0;
    return this.#overLimit;
  }

  release(): Measured {
    let reusable = false;
    try {
      const total = this.controls.cpuMs();
      const cpuMs = Math.round(total - this.#earlierCpuMs);
      this.#earlierCpuMs = total;
      const peakMemBytes = this.controls.takePeakBytes();
      this.lastPeakBytes = peakMemBytes ?? 0;
      reusable = this.#reusable && !this.#overLimit && this.lastPeakBytes <= MAX_REUSED_PEAK_BYTES;
      return { cpuMs, peakMemBytes };
    } finally {
      this.giveBack(reusable);
    }
  }
}
