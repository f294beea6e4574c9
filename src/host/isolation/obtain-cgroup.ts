/**
 * In version 2, only a cgroup that holds no process can hand limits to children. A login shell's
 * is shared with that shell, so a process that is to run tasks first moves to one of its own.
 */
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { succeeds } from "../system/errors.ts";
import { readText } from "../system/processes.ts";
import { removeCgroups, writeControl } from "./cgroup-files.ts";
import { newCgroupName, removeAbandoned } from "./cgroup-names.ts";
import { handDown, isTreeRoot, lists } from "./cgroup-v2.ts";
import {
  findHierarchy,
  findOwnCgroups,
  foldersAbove,
  limitsOf,
  type OwnCgroup,
  UNIFIED,
} from "./own-cgroups.ts";
import { askForScope, type ScopeOrder } from "./systemd.ts";

const MOVE_TIMEOUT_MS = 20_000;
const MOVE_POLL_MS = 2;
const CPU_PERIOD_US = 100_000;

/**
 * Moves this process alone, and only if it has to. The new cgroup gets the limits that the process
 * was under. Where none can be had, it stays, and `findHierarchy` says why.
 */
export async function obtainCgroup(): Promise<void> {
  const own = findOwnCgroups();
  const cgroup = own.get(UNIFIED);
  if (cgroup === undefined || !lists(cgroup.mount, "cgroup.controllers", "memory")) return;
  if (!("obstacle" in findHierarchy(own)) || isPinned(cgroup)) return;
  const order = { name: newCgroupName(), from: cgroup.folder, ...limitsOf(own) };
  if (!askForScope(order)) return makeBeside(cgroup, order);
  const untilMs = performance.now() + MOVE_TIMEOUT_MS;
  while (!readText("/proc/self/cgroup")?.includes(order.name) && performance.now() < untilMs) {
    await sleep(MOVE_POLL_MS);
  }
}

/** By leaving a cgroup that is kept to some processors, it would get the others too. */
function isPinned(cgroup: OwnCgroup): boolean {
  const belowMount = foldersAbove(cgroup).slice(0, -1);
  return belowMount.some((folder) => readText(join(folder, "cpuset.cpus"))?.trim());
}

/** Under the nearest cgroup above that hands down memory, if this user may make one there. */
function makeBeside(cgroup: OwnCgroup, { name, cpus, memBytes }: ScopeOrder): void {
  const handsDown = (folder: string): boolean => lists(folder, "cgroup.subtree_control", "memory");
  const above = foldersAbove(cgroup).slice(1);
  const parent = above.find((folder) => handsDown(folder) || isTreeRoot(folder));
  if (parent === undefined) return;
  const folder = join(parent, name);
  const isInside = succeeds(() => {
    if (!handsDown(parent)) handDown(parent);
    removeAbandoned([parent]);
    mkdirSync(folder);
    if (Number.isFinite(memBytes)) writeControl(join(folder, "memory.max"), memBytes);
    if (Number.isFinite(cpus) && existsSync(join(folder, "cpu.max"))) {
      writeControl(join(folder, "cpu.max"), `${Math.round(cpus * CPU_PERIOD_US)} ${CPU_PERIOD_US}`);
    }
    writeControl(join(folder, "cgroup.procs"), process.pid);
  });
  if (!isInside) removeCgroups([folder]);
}
