/** What a local cluster holds of memory, descriptors and disk. */
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "./benchmark.ts";
import type { Local } from "./cluster.ts";

export interface Service {
  readonly name: string;
  readonly pid: number;
}

export function servicesOf({ allot }: Local): Service[] {
  const { processes } = JSON.parse(allot("status", "--json")) as {
    processes: { kind: string; name: string; pid: number }[];
  };
  return processes.map(({ kind, name, pid }) => ({
    name: name.startsWith(kind) ? name : `${kind} ${name}`,
    pid,
  }));
}

/** Throws if the process has gone. */
export function residentMiB({ pid }: Service): number {
  const kiB = /^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1];
  if (kiB === undefined) throw new Error(`Process ${pid} has ended.`);
  return Number(kiB) / 1024;
}

/**
 * For the Node services of clusters that start from now on: what each has alive, in its heap and
 * its buffers. Resident memory is too noisy to show a leak of a few bytes a task.
 */
export function probeHeaps(): (service: Service) => Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), "allot-heaps-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  const probe = new URL("./heap-probe.mjs", import.meta.url);
  probe.searchParams.set("folder", folder);
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ""} --import=${probe}`;
  return async ({ name, pid }) => {
    const file = join(folder, `${pid}`);
    rmSync(file, { force: true });
    process.kill(pid, "SIGURG");
    return Number(await until(`the heap of ${name}`, () => readFileSync(file, "latin1"))) / 2 ** 20;
  };
}

export function descriptors({ pid }: Service): number {
  return readdirSync(`/proc/${pid}/fd`).length;
}

/** Files vanish as it counts, so the status of `du` says nothing. */
export function disk(folder: string, unit: "MiB" | "files"): number {
  const { stdout } = spawnSync("du", ["-s", unit === "MiB" ? "-k" : "--inodes", folder]);
  const amount = Number.parseInt(`${stdout}`, 10);
  if (Number.isNaN(amount)) throw new Error(`Cannot measure ${folder}.`);
  return unit === "MiB" ? amount / 1024 : amount;
}
