/** Reading and writing cgroups, as far as both versions agree. */
import {
  closeSync,
  constants,
  openSync,
  readdirSync,
  readSync,
  rmdirSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { orUndefined } from "../system/errors.ts";
import { readText, sendSignal } from "../system/processes.ts";

const scratch = Buffer.alloc(1024);

export function writeControl(path: string, value: string | number): void {
  const fd = openSync(path, constants.O_WRONLY | constants.O_TRUNC);
  try {
    writeSync(fd, String(value));
  } finally {
    closeSync(fd);
  }
}

/** The files that are used for every task stay open, as opening one costs more than using it. */
export class OpenFiles {
  readonly #fds = new Map<string, number>();

  /** A file is either read or written, unless its first use is with `O_RDWR`. */
  open(path: string, flags: number): number {
    let fd = this.#fds.get(path);
    if (fd === undefined) {
      fd = openSync(path, flags);
      this.#fds.set(path, fd);
    }
    return fd;
  }

  read(path: string): string {
    const length = readSync(this.open(path, constants.O_RDONLY), scratch, 0, scratch.length, 0);
    return scratch.toString("latin1", 0, length);
  }

  write(path: string, value: string): void {
    writeSync(this.open(path, constants.O_WRONLY), value, 0);
  }

  close(): void {
    for (const fd of this.#fds.values()) closeSync(fd);
    this.#fds.clear();
  }
}

/** From a file of `key value` lines. */
export function fieldOf(text: string | undefined, key: string): number | undefined {
  const line = text?.split("\n").find((each) => each.startsWith(`${key} `));
  return line === undefined ? undefined : Number(line.slice(key.length + 1));
}

/** In `memory.stat` of version 1, and then of version 2. */
const HELD_V1 = ["total_rss", "total_shmem"];
const HELD_V2 = ["anon", "shmem", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"];

/** The memory of a cgroup and all below it, without caches that the kernel can drop. */
export function heldBytesIn(cgroup: string): number {
  const stat = readText(join(cgroup, "memory.stat"));
  const keys = stat?.includes("total_rss") ? HELD_V1 : HELD_V2;
  return keys.reduce((sum, key) => sum + (fieldOf(stat, key) ?? 0), 0);
}

/** The cgroup and all below it, children first. */
function treeOf(cgroup: string): string[] {
  const entries = orUndefined(() => readdirSync(cgroup, { withFileTypes: true })) ?? [];
  const children = entries.filter((entry) => entry.isDirectory());
  return [...children.flatMap(({ name }) => treeOf(join(cgroup, name))), cgroup];
}

export function pidsIn(cgroup: string): number[] {
  const lines = readText(join(cgroup, "cgroup.procs"))?.split("\n") ?? [];
  return lines.filter((line) => line !== "").map(Number);
}

export function pidsUnder(cgroup: string): number[] {
  return treeOf(cgroup).flatMap(pidsIn);
}

/** One round of killing all under these cgroups. Returns whether they were empty already. */
export function killUnder(cgroups: readonly string[]): boolean {
  const pids = cgroups.flatMap(pidsUnder);
  if (pids.length === 0) return true;
  for (const cgroup of cgroups) orUndefined(() => writeControl(join(cgroup, "cgroup.kill"), 1));
  for (const pid of new Set(pids)) sendSignal(pid, "SIGKILL");
  // The cap keeps a task from forking faster than it is killed. It comes after the signals, or a
  // shell would see its fork fail, and exit with a code of its own.
  for (const cgroup of cgroups) orUndefined(() => writeControl(join(cgroup, "pids.max"), 0));
  for (const pid of new Set(cgroups.flatMap(pidsUnder))) sendSignal(pid, "SIGKILL");
  // In version 1, a frozen process dies only when it is thawed.
  for (const cgroup of cgroups.flatMap(treeOf)) {
    orUndefined(() => writeControl(join(cgroup, "freezer.state"), "THAWED"));
  }
  return false;
}

/** The kernel refuses for those that hold a process. */
export function removeCgroups(cgroups: readonly string[]): void {
  for (const cgroup of cgroups.flatMap(treeOf)) orUndefined(() => rmdirSync(cgroup));
}
