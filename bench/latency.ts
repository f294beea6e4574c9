/** One `/bin/true` on an idle cluster over NATS, from the library's submit to its result. */
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import type * as library from "../src/index.ts";
import { type Benchmark, processRate } from "./support/benchmark.ts";
import { allotBin, withCluster } from "./support/cluster.ts";
import { compare, type Figures, peer, percentiles, sample } from "./support/compare.ts";

const SLOTS = 2;
const SAMPLES = 500;
/** As many as the peers get. Node has by then compiled little of the path. */
const WARM_UP_JOBS = 200;
const JOB = { command: ["/bin/true"] };

type Way = (cluster: library.Cluster) => Promise<library.Job>;

const inOneRequest: Way = (cluster) => cluster.run(JOB);
const inTwoRequests: Way = async (cluster) => (await cluster.submit(JOB)).wait();

async function measure(samples: number, once: () => unknown): Promise<Figures> {
  let figures: Figures = {};
  await processRate(samples, async () => {
    figures = percentiles(await sample(samples, once));
  });
  return figures;
}

/** The built library, in a copy of its own, so that no run finds it compiled by an earlier one. */
function loadLibrary(): Promise<typeof library> {
  const copy = `${dirname(allotBin())}-${randomUUID()}`;
  cpSync(dirname(allotBin()), copy, { recursive: true });
  return import(join(copy, "index.mjs"));
}

function allot(samples: number, way: Way): Promise<Figures> {
  return withCluster(["--cpus", String(SLOTS)], async (_, { urls, token, ca }) => {
    const cluster = await (await loadLibrary()).connect({ url: urls.join(","), token, ca });
    const once = async (): Promise<void> => {
      const { id, state } = await way(cluster);
      if (state !== "succeeded") throw new Error(`Job ${id} ${state}.`);
    };
    try {
      await sample(WARM_UP_JOBS, once);
      return await measure(samples, once);
    } finally {
      await cluster.close();
    }
  });
}

function xargs(): void {
  execFileSync("xargs", ["/bin/true"], { input: "x\n", env: { PATH: process.env.PATH } });
}

export const run: Benchmark = ({ peers, samples = SAMPLES }) => {
  const settings = { WORKLOADS: "process-latency", SLOTS };
  return compare({
    title: `One /bin/true on ${SLOTS} idle slots, after ${WARM_UP_JOBS} others`,
    settings: { slots: SLOTS, samples, warmUp: WARM_UP_JOBS },
    columns: { p50Ms: "p50 ms", p99Ms: "p99 ms" },
    contenders: {
      xargs: peer(peers, "xargs", settings) ?? (() => measure(samples, xargs)),
      ray: peer(peers, "ray", settings),
      dask: peer(peers, "dask", settings),
      slurm: peer(peers, "slurm", { ...settings, SAMPLES: 50 }),
      allot: () => allot(samples, inOneRequest),
      "allot, submit and then wait": () => allot(samples, inTwoRequests),
    },
    targets: [
      { figure: "p50Ms", atMost: 2.5, times: ["ray"] },
      ...["p50Ms", "p99Ms"].flatMap((figure) => [
        { figure, atMost: 1, times: ["dask"] },
        { figure, atMost: 0.2, times: ["slurm"] },
      ]),
    ],
  });
};
