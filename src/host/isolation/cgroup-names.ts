/** A cgroup is named after the process that made it, so that another can tell when it is abandoned. */
import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { orUndefined } from "../system/errors.ts";
import { isRunning, statusOf } from "../system/processes.ts";
import { pidsUnder, removeCgroups } from "./cgroup-files.ts";

let named = 0;

export function newCgroupName(): string {
  return `${namePrefix()}${process.pid}-${statusOf(process.pid)?.startTicks}-${named++}`;
}

/** A pid means something only within its namespace. */
function namePrefix(): string {
  return `allot-${orUndefined(() => readlinkSync("/proc/self/ns/pid"))?.replace(/\D/g, "")}-`;
}

/** Those whose maker has ended, and that hold no process. A dead agent's may hold its executor. */
export function removeAbandoned(parents: readonly string[]): void {
  const prefix = namePrefix();
  for (const parent of parents) {
    for (const name of readdirSync(parent)) {
      const maker = name.startsWith(prefix) && /^(\d+)-(\d+)-\d+$/.exec(name.slice(prefix.length));
      if (!maker || isRunning({ pid: Number(maker[1]), startTicks: Number(maker[2]) })) continue;
      if (pidsUnder(join(parent, name)).length === 0) removeCgroups([join(parent, name)]);
    }
  }
}
