/** What this machine has to offer. */
import { availableParallelism, totalmem } from "node:os";
import { fromQuantities, type Resources } from "../../protocol/resources.ts";
import type { Isolation } from "../../protocol/views.ts";
import { findHierarchy, findOwnCgroups, limitsOf } from "../isolation/own-cgroups.ts";

/** CPUs and memory, within this process's affinity and the limits of its cgroups. */
export function detectResources(): Resources {
  const limits = limitsOf(findOwnCgroups());
  return fromQuantities({
    cpus: Math.min(availableParallelism(), limits.cpus),
    mem: Math.floor(Math.min(totalmem(), limits.memBytes) / 2 ** 20),
  });
}

export function detectIsolation(): Isolation {
  const hierarchy = findHierarchy();
  return "obstacle" in hierarchy ? "process-group" : hierarchy.isolation;
}
