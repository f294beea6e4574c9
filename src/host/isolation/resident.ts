/** What processes use, from /proc. Pages of files do not count: the kernel can drop them. */
import { readFile } from "node:fs/promises";
import { readText } from "../system/processes.ts";
import { kibFieldOf } from "./memory-supply.ts";

/** Quick to read. A page that several processes share counts for each of them. */
export function residentBytesOf(pid: number): number {
  const status = readText(`/proc/${pid}/status`);
  return (kibFieldOf(status, "RssAnon") ?? 0) + (kibFieldOf(status, "RssShmem") ?? 0);
}

/** Counts a shared page once. The kernel walks every page for this, so it runs in the background. */
export async function proportionalBytesOf(pids: readonly number[]): Promise<number> {
  const first = await readEach(pids);
  // When a process ends, the shares of those read after it grow, and so would count twice.
  const second = await readEach(pids);
  return first.reduce((sum, bytes, at) => sum + Math.min(bytes, second[at] ?? 0), 0);
}

async function readEach(pids: readonly number[]): Promise<number[]> {
  const sizes: number[] = [];
  for (const pid of pids) {
    const rollup = await readFile(`/proc/${pid}/smaps_rollup`, "utf8").catch(() => undefined);
    const anonymous = kibFieldOf(rollup, "Pss_Anon");
    // Linux before 5.3 does not split the figure, and a set-user-id program's cannot be read.
    if (anonymous === undefined) sizes.push(kibFieldOf(rollup, "Pss") ?? residentBytesOf(pid));
    else sizes.push(anonymous + (kibFieldOf(rollup, "Pss_Shmem") ?? 0));
  }
  return sizes;
}

/** /proc counts in these, whatever the kernel's own rate. */
export const TICKS_PER_SECOND = 100;

/** Its CPU time has that of the children that it has collected. Its start is since boot. */
export function useOfProcess(
  pid: number,
): { cpuSeconds: number; startSeconds: number } | undefined {
  const stat = readText(`/proc/${pid}/stat`);
  if (!stat) return undefined;
  const fields = stat
    .slice(stat.lastIndexOf(")") + 2)
    .split(" ")
    .map(Number);
  const ticks = fields.slice(11, 15).reduce((sum, count) => sum + count);
  return {
    cpuSeconds: ticks / TICKS_PER_SECOND,
    startSeconds: (fields[19] ?? 0) / TICKS_PER_SECOND,
  };
}
