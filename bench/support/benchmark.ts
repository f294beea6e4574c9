import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface Report {
  /** For `--json`. */
  readonly figures: object;
  readonly text: string;
  /** A guarantee was broken. A missed target of speed is no failure. */
  readonly failed?: boolean;
}

/** The flags that were given, of those that the benchmark takes. */
export interface Options {
  peers: string | undefined;
  faults?: number;
  tasks?: number;
  samples?: number;
  seconds?: number;
  seed?: number;
  agents?: number;
  rate?: number;
  mib?: number;
  plot?: boolean;
}

export type Benchmark = (options: Readonly<Options>) => Promise<Report>;

export const RUNS = 3;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
}

const POLL_MS = 50;

/** Polls until `look` finds something. A throw counts as "not yet". */
export async function until<Found>(
  what: string,
  look: () => Promise<Found | false | undefined> | Found | false | undefined,
  timeoutMs = 60_000,
): Promise<Found> {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    let problem = "";
    try {
      const found = await look();
      if (found !== undefined && found !== false) return found;
    } catch (error) {
      problem = ` ${(error as Error).message}`;
    }
    if (performance.now() > deadlineMs) throw new Error(`Timed out waiting for ${what}.${problem}`);
    await sleep(POLL_MS);
  }
}

export function hardware(): string {
  return `${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.versions.node}`;
}

function processesStarted(): number {
  return Number(/^processes (\d+)$/m.exec(readFileSync("/proc/stat", "latin1"))?.[1]);
}

/** Tasks a second. Fails unless the kernel, too, saw a process start for each task. */
export async function processRate(tasks: number, work: () => unknown): Promise<number> {
  const before = processesStarted();
  const startMs = performance.now();
  await work();
  const seconds = (performance.now() - startMs) / 1000;
  const started = processesStarted() - before;
  if (!(started >= tasks)) throw new Error(`${tasks} tasks started only ${started} processes`);
  return tasks / seconds;
}

/** Runs one workload of `PEERS/PEER.sh`, which prints a line of JSON, and returns a field of it. */
export function peerFigure(
  peers: string,
  peer: string,
  settings: { WORKLOADS: string; [name: string]: string },
  field: string,
): number {
  const output = execFileSync(join(peers, `${peer}.sh`), {
    env: { ...process.env, ...settings },
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  const figure: unknown = JSON.parse(output.trim().split("\n").at(-1) ?? "")[field];
  if (typeof figure !== "number") throw new Error(`${peer}.sh printed no ${field}`);
  return figure;
}
