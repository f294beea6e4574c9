/** What this machine has to offer. */
import { readdirSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { fromQuantities, type Resources } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";
import { findHierarchy, findOwnCgroups, limitsOf } from "../isolation/own-cgroups.ts";
import { orUndefined } from "../system/errors.ts";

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
