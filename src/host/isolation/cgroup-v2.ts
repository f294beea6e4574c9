import { constants, existsSync, mkdirSync, readlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { orUndefined } from "../system/errors.ts";
import { readText } from "../system/processes.ts";
import { fieldOf, type OpenFiles, pidsIn, writeControl } from "./cgroup-files.ts";
import type { Controls, Hierarchy } from "./hierarchy.ts";

const CONTROLLERS = ["cpu", "memory", "pids"];
/** A cgroup that hands controllers to its children may hold no process, so ours move in here. */
const SERVICES = "allot-services";

const WEIGHT_PER_CPU = 100;
const MAX_WEIGHT = 10_000;

function parentOf(own: string): string {
  return basename(own) === SERVICES ? dirname(own) : own;
}

function lacking(path: string): string[] {
  const present = readText(path)?.trim().split(" ") ?? [];
  return CONTROLLERS.filter((controller) => !present.includes(controller));
}

function isAllots(pid: number): boolean {
  const program = orUndefined(() => readlinkSync(`/proc/${pid}/exe`));
  if (program === undefined) return !existsSync(`/proc/${pid}`) && pid !== 0;
  return program === process.execPath || basename(program) === "nats-server";
}

/** Only the root of the whole tree has no type, and it may hold processes beside children. */
function mustBeVacated(cgroup: string): boolean {
  return existsSync(join(cgroup, "cgroup.type"));
}

/** Why the service's own cgroup cannot be used, given that it may be written to. */
export function obstacleV2(own: string): string | undefined {
  const parent = parentOf(own);
  const missing = lacking(join(parent, "cgroup.controllers"));
  if (missing.length > 0) return `${parent} lacks the controllers ${missing.join(", ")}`;
  if (mustBeVacated(parent) && !pidsIn(parent).every(isAllots)) {
    return `${parent} is shared with other programs`;
  }
  return undefined;
}

export function hierarchyV2(own: string): Hierarchy {
  const parent = parentOf(own);
  let home = own;
  const enable = (cgroup: string): void =>
    writeControl(join(cgroup, "cgroup.subtree_control"), `+${CONTROLLERS.join(" +")}`);
  return {
    isolation: "cgroup-v2",
    parents: [parent],
    prepare(root) {
      if (mustBeVacated(parent)) {
        home = join(parent, SERVICES);
        mkdirSync(home, { recursive: true });
        for (const pid of pidsIn(parent)) {
          orUndefined(() => writeControl(join(home, "cgroup.procs"), pid));
        }
      }
      if (lacking(join(parent, "cgroup.subtree_control")).length > 0) enable(parent);
      enable(join(parent, root));
    },
    controls: (path, files) => controlsV2(home, join(parent, path), files),
  };
}

/** `home` is the cgroup that the executor returns to. */
export function controlsV2(home: string, folder: string, files: OpenFiles): Controls {
  const file = (name: string): string => `${folder}/${name}`;
  const outside = join(home, "cgroup.procs");
  // Both are missing on some kernels: the first without swap, the second before 5.19.
  const hasSwap = existsSync(file("memory.swap.max"));
  const hasPeak = existsSync(file("memory.peak"));
  return {
    folders: [folder],
    setLimits({ cpus, processes }) {
      const weight = Math.min(Math.max(Math.round(cpus * WEIGHT_PER_CPU), 1), MAX_WEIGHT);
      writeControl(file("cpu.weight"), weight);
      writeControl(file("pids.max"), processes);
    },
    limitMemory(bytes) {
      if (hasSwap) writeControl(file("memory.swap.max"), bytes === undefined ? "max" : 0);
      writeControl(file("memory.oom.group"), bytes === undefined ? 0 : 1);
      // The kernel itself kills a task that is already past the new limit.
      writeControl(file("memory.max"), bytes ?? "max");
      return true;
    },
    // Threads cannot move alone in version 2, so the writer's whole process does.
    inside: () => [files.open(file("cgroup.procs"), constants.O_WRONLY)],
    outside: () => [files.open(outside, constants.O_WRONLY)],
    isEmpty: () => fieldOf(files.read(file("cgroup.events")), "populated") === 0,
    setFrozen: (frozen) => writeControl(file("cgroup.freeze"), frozen ? 1 : 0),
    oomKills: () => fieldOf(files.read(file("memory.events")), "oom_kill") ?? 0,
    cpuMs: () => (fieldOf(files.read(file("cpu.stat")), "usage_usec") ?? 0) / 1000,
    takePeakBytes: () => (hasPeak ? Number(files.read(file("memory.peak"))) : undefined),
  };
}
