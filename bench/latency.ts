/** One `/bin/true` on an idle cluster over NATS, from the library's submit to its result. */
import { execFileSync } from "node:child_process";
import { type Cluster, connect } from "../src/index.ts";
import { type Benchmark, processRate } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { compare, type Figures, peer, percentiles, sample } from "./support/compare.ts";

const SLOTS = 2;
const SAMPLES = 500;
/** As many as the peers get. Node has by then compiled little of the path. */
const FIRST_JOBS = 200;
/** In all, before the cluster counts as warm. */
const WARM_JOBS = 3000;

async function runOne(cluster: Cluster): Promise<void> {
  const job = await cluster.submit({ command: ["/bin/true"] });
  const { state } = await job.wait();
  if (state !== "succeeded") throw new Error(`Job ${job.id} ${state}.`);
}

async function measure(samples: number, once: () => unknown): Promise<Figures> {
  let figures: Figures = {};
  await processRate(samples, async () => {
    figures = percentiles(await sample(samples, once));
  });
  return figures;
}

function allot(samples: number): Promise<Figures> {
  return withCluster(["--cpus", String(SLOTS)], async (_, { urls, token, ca }) => {
    const cluster = await connect({ url: urls.join(","), token, ca });
    const once = (): Promise<void> => runOne(cluster);
    try {
      await sample(FIRST_JOBS, once);
      const { p50Ms = NaN, p99Ms = NaN } = await measure(samples, once);
      await sample(WARM_JOBS - FIRST_JOBS - samples, once);
      return { ...(await measure(samples, once)), earlyP50Ms: p50Ms, earlyP99Ms: p99Ms };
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
    title: `One /bin/true on ${SLOTS} idle slots, after ${WARM_JOBS} (early: ${FIRST_JOBS}) others`,
    settings: { slots: SLOTS, samples, warmUp: { early: FIRST_JOBS, warm: WARM_JOBS } },
    columns: {
      p50Ms: "p50 ms",
      p99Ms: "p99 ms",
      earlyP50Ms: "early p50 ms",
      earlyP99Ms: "early p99 ms",
    },
    contenders: {
      xargs: peer(peers, "xargs", settings) ?? (() => measure(samples, xargs)),
      ray: peer(peers, "ray", settings),
      dask: peer(peers, "dask", settings),
      slurm: peer(peers, "slurm", { ...settings, SAMPLES: 50 }),
      allot: () => allot(samples),
    },
    targets: ["p50Ms", "p99Ms"].flatMap((figure) => [
      { figure, atMost: 1, times: ["dask"] },
      { figure, atMost: 0.2, times: ["slurm"] },
    ]),
  });
};
