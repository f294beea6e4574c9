/** How much memory is left for this process and its tasks: on the machine, and in its cgroups. */
import { readText } from "../system/processes.ts";
import { fieldOf, heldBytesIn } from "./cgroup-files.ts";
import { foldersAbove, type OwnCgroups, UNIFIED } from "./own-cgroups.ts";

/** The machine's memory, or what one cgroup's limit allows. */
export interface Supply {
  readonly totalBytes: number;
  /** Counts caches that the kernel can drop, and swap that it can use. */
  readonly freeBytes: number;
}

/** The one that would run out first. */
export function tightestSupply(own: OwnCgroups, meminfo = readText("/proc/meminfo")): Supply {
  const swapBytes = kibFieldOf(meminfo, "SwapFree") ?? 0;
  const machine = {
    totalBytes: kibFieldOf(meminfo, "MemTotal") ?? Number.POSITIVE_INFINITY,
    freeBytes: (kibFieldOf(meminfo, "MemAvailable") ?? Number.POSITIVE_INFINITY) + swapBytes,
  };
  const isV1 = own.has("memory");
  let tightest: Supply = machine;
  for (const folder of foldersAbove(own.get(isV1 ? "memory" : UNIFIED))) {
    const totalBytes = isV1
      ? limitIn(folder, "limit_in_bytes")
      : // Past `high` nothing is killed, but everything crawls.
        Math.min(limitIn(folder, "max"), limitIn(folder, "high"));
    if (totalBytes >= machine.totalBytes) continue;
    // In version 1, tasks' cgroups do not swap.
    const swapLeft = isV1
      ? 0
      : limitIn(folder, "swap.max") - (bytesIn(folder, "swap.current") || 0);
    const freeBytes = totalBytes - heldBytesIn(folder) + Math.min(swapBytes, swapLeft);
    if (freeBytes < tightest.freeBytes) tightest = { totalBytes, freeBytes };
  }
  return tightest;
}

/** How many processes the kernel has killed for memory, as near to this one as it counts them. */
export function countKernelKills(own: OwnCgroups): number {
  const files = [
    own.has("memory") && `${own.get("memory")?.folder}/memory.oom_control`,
    own.has(UNIFIED) && `${own.get(UNIFIED)?.folder}/memory.events`,
    "/proc/vmstat",
  ];
  for (const file of files) {
    const count = file ? fieldOf(readText(file), "oom_kill") : undefined;
    if (count !== undefined) return count;
  }
  return 0;
}

/** In bytes, from a file of /proc with lines like `MemFree:  512 kB`. */
export function kibFieldOf(text: string | undefined, key: string): number | undefined {
  const kib = new RegExp(`^${key}:\\s+(\\d+)`, "m").exec(text ?? "")?.[1];
  return kib === undefined ? undefined : Number(kib) * 1024;
}

function bytesIn(folder: string, name: string): number {
  return Number.parseInt(readText(`${folder}/memory.${name}`) ?? "", 10);
}

/** No limit is written as "max", or there is no such file. */
function limitIn(folder: string, name: string): number {
  const bytes = bytesIn(folder, name);
  return Number.isNaN(bytes) ? Number.POSITIVE_INFINITY : bytes;
}
