/** What this machine has to offer. */
import { readdirSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { dirname } from "node:path";
import { fromQuantities, type Resources } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";
import {
  findHierarchy,
  findOwnCgroups,
  type OwnCgroups,
  UNIFIED,
} from "../isolation/own-cgroups.ts";
import { orUndefined } from "../system/errors.ts";
import { readText } from "../system/processes.ts";

/** CPUs, memory and GPUs, within this process's affinity and the limits of its cgroups. */
export function detectResources(): Resources {
  const limits = limitsOf(findOwnCgroups());
  return fromQuantities({
    cpus: Math.min(availableParallelism(), limits.cpus),
    mem: Math.floor(Math.min(totalmem(), limits.memBytes) / 2 ** 20),
    gpus: countGpus(orUndefined(() => readdirSync("/dev")) ?? [], inheritedGpuIds()),
  });
}

export function detectIsolation(): Isolation {
  const hierarchy = findHierarchy();
  return "obstacle" in hierarchy ? "process-group" : hierarchy.isolation;
}

/** The tightest limits of these cgroups and all above them; Infinity where there is none. */
export function limitsOf(own: OwnCgroups): { cpus: number; memBytes: number } {
  const least = (controller: string, limitIn: (folder: string) => number): number => {
    const cgroup = own.get(controller);
    let limit = Number.POSITIVE_INFINITY;
    for (let folder = cgroup?.folder; folder !== undefined; ) {
      // No limit is written as "max" or -1.
      const value = limitIn(folder);
      if (value > 0) limit = Math.min(limit, value);
      folder = folder === cgroup?.mount ? undefined : dirname(folder);
    }
    return limit;
  };
  const read = (folder: string, file: string, field = 0): number =>
    Number(readText(`${folder}/${file}`)?.split(" ")[field]);
  return {
    cpus: Math.min(
      least(UNIFIED, (folder) => read(folder, "cpu.max") / read(folder, "cpu.max", 1)),
      least("cpu", (at) => read(at, "cpu.cfs_quota_us") / read(at, "cpu.cfs_period_us")),
    ),
    memBytes: Math.min(
      least(UNIFIED, (folder) => read(folder, "memory.max")),
      least("memory", (folder) => read(folder, "memory.limit_in_bytes")),
    ),
  };
}

/** The GPUs that this process was confined to. Like CUDA, it stops at the first invalid entry. */
export function inheritedGpuIds(env = process.env): string[] | undefined {
  const ids = env.CUDA_VISIBLE_DEVICES?.split(",").map((id) => id.trim());
  const invalid = ids?.findIndex((id) => !/^(\d+|(GPU|MIG)-.+)$/.test(id)) ?? -1;
  return ids && [...new Set(invalid === -1 ? ids : ids.slice(0, invalid))];
}

/** By device files, which in a container are only those of its own GPUs. */
export function countGpus(devices: readonly string[], ids: readonly string[] | undefined): number {
  const present = devices.filter((name) => /^nvidia\d+$/.test(name)).length;
  if (present === 0 || ids === undefined) return present;
  const absent = ids.findIndex((id) => Number(id) >= present);
  return absent === -1 ? ids.length : absent;
}
