/** What a local cluster holds of memory, descriptors and disk. */
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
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
