/** One large file to a task and back, and the most memory that any service holds meanwhile. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Benchmark, hardware } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { type Service, servicesOf } from "./support/footprint.ts";

const MIB = 2048;
const MAX_RESIDENT_MIB = 300;

/** The kernel's own count, so no peak falls between two looks. */
function peakMiB({ pid }: Service): number {
  const kiB = /^VmHWM:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1];
  return Math.round(Number(kiB) / 1024);
}

function secondsOf(work: () => unknown): number {
  const startMs = performance.now();
  work();
  return Math.round((performance.now() - startMs) / 100) / 10;
}

export const run: Benchmark = async ({ mib = MIB }) => {
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: dir });
  try {
    sh(`head -c ${mib}M /dev/urandom > input`);
    // Both ways, the file is hashed and written to a disk at least once.
    const copy = secondsOf(() => sh("tee copy < input | sha256sum; sync copy; rm copy"));
    const found = await withCluster(["--agents", "2"], async (_api, _endpoint, local) => {
      const { allot } = local;
      const job = ["--send", join(dir, "input"), "--collect", "output"];
      const send = secondsOf(() => allot("submit", ...job, "--", "mv", "input", "output"));
      const task = secondsOf(() => allot("wait", "last"));
      const fetch = secondsOf(() => allot("fetch", "last", dir));
      const sendAgain = secondsOf(() => allot("submit", ...job, "--hold", "--", "true"));
      const peaks = servicesOf(local).map((service) => [service.name, peakMiB(service)] as const);
      return { seconds: { copy, send, task, fetch, sendAgain }, peaks };
    });
    sh("cmp input output");
    const { seconds, peaks } = found;
    const timed = (what: string, took: number): string =>
      `${what.padEnd(38)}${took} s (${(took / copy).toFixed(1)} times the copy)`;
    const text = [
      `${mib} MiB of random bytes to a task and back, over NATS; ${hardware()}`,
      `${"a local copy, hashed and synced".padEnd(38)}${copy} s`,
      timed("submit --send", seconds.send),
      timed("to the sandbox, and collected again", seconds.task),
      timed("fetch", seconds.fetch),
      timed("submit --send of the same file", seconds.sendAgain),
      ...peaks.map(([name, peak]) => `${`peak memory of ${name}`.padEnd(38)}${peak} MiB`),
    ].join("\n");
    const figures = { mib, seconds, peakMiB: Object.fromEntries(peaks), hardware: hardware() };
    return { figures, text, failed: !peaks.every(([, peak]) => peak < MAX_RESIDENT_MIB) };
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
};
