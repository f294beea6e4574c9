import { closeSync, constants, existsSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { orUndefined, succeeds } from "../system/errors.ts";
import { readText } from "../system/processes.ts";
import { fieldOf, heldBytesIn, type OpenFiles, pidsIn, writeControl } from "./cgroup-files.ts";
import { attachDeviceFilter, loadDeviceFilter } from "./device-filter.ts";
import type { Controls, Hierarchy } from "./hierarchy.ts";
import { isAllots } from "./own-processes.ts";
import { isKeptBySystemd } from "./systemd.ts";

/** Only memory is needed. A user's systemd, for one, may not have the first to give. */
const CONTROLLERS = ["cpu", "memory", "pids"];
/** A cgroup that hands controllers to its children may hold no process, so ours move in here. */
const SERVICES = "allot-services";

/** A process may be born while the others are moved. */
const MAX_VACATING_ROUNDS = 8;

const WEIGHT_PER_CPU = 100;
const MAX_WEIGHT = 10_000;

function parentOf(own: string): string {
  return basename(own) === SERVICES ? dirname(own) : own;
}

/** Whether one of the cgroup's lists of controllers has this one. */
export function lists(cgroup: string, file: string, controller: string): boolean {
  return readText(join(cgroup, file))?.trim().split(" ").includes(controller) ?? false;
}

/** Only the root of the whole tree has no type, and it may hold processes beside children. */
export function isTreeRoot(cgroup: string): boolean {
  return !existsSync(join(cgroup, "cgroup.type"));
}

/** Lets the cgroup's children have the controllers that it has. */
export function handDown(cgroup: string): void {
  const enable = (controllers: readonly string[]): void => {
    if (controllers.length === 0) return;
    writeControl(join(cgroup, "cgroup.subtree_control"), `+${controllers.join(" +")}`);
  };
  const wanted = CONTROLLERS.filter(
    (each) =>
      lists(cgroup, "cgroup.controllers", each) && !lists(cgroup, "cgroup.subtree_control", each),
  );
  // The kernel may refuse cpu while there are real-time processes.
  if (!succeeds(() => enable(wanted))) enable(wanted.filter((each) => each !== "cpu"));
}

/** Why the service's own cgroup cannot be used, given that it may be written to. */
export function obstacleV2(own: string): string | undefined {
  const parent = parentOf(own);
  if (!lists(parent, "cgroup.controllers", "memory")) {
    return `${parent} lacks the memory controller`;
  }
  if (isTreeRoot(parent) || parent !== own) return undefined;
  if (!pidsIn(parent).every(isAllots)) return `${parent} is shared with other programs`;
  return isKeptBySystemd(parent) ? `systemd has not delegated ${parent}` : undefined;
}

export function hierarchyV2(own: string): Hierarchy {
  const parent = parentOf(own);
  const home = isTreeRoot(parent) ? own : join(parent, SERVICES);
  return {
    isolation: "cgroup-v2",
    parents: [parent],
    canCloseDevices: () => succeeds(() => closeSync(loadDeviceFilter([{ major: 0, minor: 0 }]))),
    prepare(root) {
      if (!isTreeRoot(parent)) vacate(parent, home);
      handDown(parent);
      handDown(join(parent, root));
    },
    controls: (path, files) => controlsV2(home, join(parent, path), files),
  };
}

function vacate(cgroup: string, home: string): void {
  mkdirSync(home, { recursive: true });
  for (let round = 0; round < MAX_VACATING_ROUNDS; round++) {
    const pids = pidsIn(cgroup).filter(isAllots);
    if (pids.length === 0) return;
    for (const pid of pids) orUndefined(() => writeControl(join(home, "cgroup.procs"), pid));
  }
}

/** `home` is the cgroup that the executor returns to. */
export function controlsV2(home: string, folder: string, files: OpenFiles): Controls {
  const file = (name: string): string => `${folder}/${name}`;
  const outside = join(home, "cgroup.procs");
  // Both are missing on some kernels: the first without swap, the second before 5.19.
  const hasSwap = existsSync(file("memory.swap.max"));
  const hasPeak = existsSync(file("memory.peak"));
  const [hasWeight, hasCap] = [existsSync(file("cpu.weight")), existsSync(file("pids.max"))];
  const peakBytes = () => (hasPeak ? Number(files.read(file("memory.peak"))) : undefined);
  return {
    folders: [folder],
    setLimits({ cpus, processes }) {
      const weight = Math.min(Math.max(Math.round(cpus * WEIGHT_PER_CPU), 1), MAX_WEIGHT);
      if (hasWeight) writeControl(file("cpu.weight"), weight);
      if (hasCap) writeControl(file("pids.max"), processes);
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
    closeDevices: (devices) => attachDeviceFilter(folder, devices),
    setFrozen: (frozen) => writeControl(file("cgroup.freeze"), frozen ? 1 : 0),
    oomKills: () => fieldOf(files.read(file("memory.events")), "oom_kill") ?? 0,
    limitHits: () => fieldOf(files.read(file("memory.events")), "max") ?? 0,
    heldBytes: () => heldBytesIn(folder),
    cpuMs: () => (fieldOf(files.read(file("cpu.stat")), "usage_usec") ?? 0) / 1000,
    peakBytes,
    takePeakBytes: peakBytes,
  };
}
