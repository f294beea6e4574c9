/** From nothing to the result of a first `/bin/true`, and the memory that the cluster then idles in. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { localProcesses } from "../src/services/local/local.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { allotBin, newFolder } from "./support/cluster.ts";
import { compare, type Figures, peer } from "./support/compare.ts";

const SLOTS = 2;
const IDLE_MS = 3000;
const PROGRAM = fileURLToPath(new URL("./support/first-result.mjs", import.meta.url));

function withDescendants(pid: number): number[] {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "latin1").match(/\d+/g) ?? [],
  );
  return [pid, ...children.map(Number).flatMap(withDescendants)];
}

function memoryOf(roots: readonly number[]): Figures {
  const pids = [...new Set(roots.flatMap(withDescendants))];
  const rollups = pids.map((pid) => readFileSync(`/proc/${pid}/smaps_rollup`, "latin1"));
  const total = (row: RegExp): number =>
    rollups.reduce((kiB, rollup) => kiB + Number(row.exec(rollup)?.[1]), 0) / 1024;
  return {
    processes: pids.length,
    rssMiB: total(/^Rss:\s+(\d+)/m),
    pssMiB: total(/^Pss:\s+(\d+)/m),
  };
}

/** Unlike the peers' times, this includes the start of the client's own interpreter. */
async function allot(bus: "embedded" | "nats"): Promise<Figures> {
  const { dir, env, remove } = await newFolder();
  const args = [PROGRAM, dirname(allotBin()), bus, String(SLOTS)];
  const startMs = performance.now();
  const client = spawn(process.execPath, args, { env, stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(client, "exit");
  try {
    const [said] = await Promise.race([once(client.stdout, "data"), exited]);
    const seconds = (performance.now() - startMs) / 1000;
    if (String(said).trim() !== "succeeded") throw new Error(`The first task failed: ${said}`);
    await sleep(IDLE_MS);
    // An embedded cluster cannot be told apart from its client, so that counts too.
    if (bus === "embedded") return { seconds, ...memoryOf([Number(client.pid)]) };
    const services = localProcesses(dir);
    if (!services.some(({ kind }) => kind === "nats"))
      throw new Error("Benchmarks need nats-server on PATH.");
    return { seconds, ...memoryOf(services.map(({ pid }) => pid)) };
  } finally {
    client.stdin.end();
    await exited;
    remove();
  }
}

export const run: Benchmark = ({ peers }) => {
  const settings = { WORKLOADS: "startup,idle-memory", SLOTS };
  return compare({
    title: `From start to a first result on ${SLOTS} slots, and memory ${IDLE_MS / 1000} s later`,
    settings: { slots: SLOTS, idleMs: IDLE_MS },
    columns: { seconds: "seconds", rssMiB: "RSS MiB", pssMiB: "PSS MiB", processes: "processes" },
    contenders: {
      slurm: peer(peers, "slurm", settings),
      nomad: peer(peers, "nomad", settings),
      ray: peer(peers, "ray", settings),
      dask: peer(peers, "dask", settings),
      "allot embedded": () => allot("embedded"),
      "allot over NATS": () => allot("nats"),
    },
    targets: [
      { of: "allot embedded", figure: "seconds", atMost: 0.5, times: ["dask"] },
      { of: "allot embedded", figure: "rssMiB", atMost: 1, times: ["nomad"] },
      { of: "allot over NATS", figure: "seconds", atMost: 0.5, times: ["ray"] },
      { of: "allot over NATS", figure: "rssMiB", atMost: 0.5, times: ["ray"] },
      { of: "allot over NATS", figure: "pssMiB", atMost: 0.5, times: ["ray"] },
    ],
  });
};
