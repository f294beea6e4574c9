import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";

export interface Report {
  /** For `--json`. */
  readonly figures: object;
  readonly text: string;
}

export type Benchmark = (options: { peers: string | undefined }) => Promise<Report>;

export const RUNS = 3;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? NaN) + (sorted[Math.ceil(middle)] ?? NaN)) / 2;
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
