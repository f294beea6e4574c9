/** Calls of a function that returns its argument, on two workers over NATS, beside Ray and Dask. */
import { connect, type FunctionPool } from "../src/index.ts";
import type { Benchmark } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { compare, type Figures, peer, percentiles, sample } from "./support/compare.ts";

const WORKERS = 2;
const CALLS = 200_000;
const WARM_UP_CALLS = 200;
const SAMPLES = 500;

/** As the peers do it: all submitted at once, and every result checked. */
async function callAll(pool: FunctionPool, length: number): Promise<void> {
  const results = await Promise.all(Array.from({ length }, (_, at) => pool.call("identity", at)));
  if (results.some((result, at) => result !== at)) throw new Error("A result is wrong.");
}

function allot(): Promise<Figures> {
  return withCluster(["--cpus", String(WORKERS)], async (_, { urls, token, ca }) => {
    const cluster = await connect({ url: urls.join(","), token, ca });
    try {
      const module = new URL("./support/identity.mjs", import.meta.url);
      const pool = await cluster.functions({ module, workers: WORKERS, cpus: 1 });
      if (pool.workers !== WORKERS) throw new Error(`Only ${pool.workers} workers came up.`);
      await callAll(pool, WARM_UP_CALLS);
      const alone = percentiles(await sample(SAMPLES, () => callAll(pool, 1)));
      const [allMs = NaN] = await sample(1, () => callAll(pool, CALLS));
      return { tasksPerSecond: (1000 * CALLS) / allMs, ...alone };
    } finally {
      await cluster.close();
    }
  });
}

export const run: Benchmark = ({ peers }) => {
  const settings = { WORKLOADS: "function,function-latency", SLOTS: WORKERS };
  return compare({
    title: `Function calls on ${WORKERS} workers`,
    settings: { calls: CALLS, workers: WORKERS, samples: SAMPLES },
    columns: { tasksPerSecond: "calls/s", p50Ms: "alone, p50 ms", p99Ms: "alone, p99 ms" },
    contenders: { ray: peer(peers, "ray", settings), dask: peer(peers, "dask", settings), allot },
    targets: [
      { figure: "tasksPerSecond", atLeast: 20, times: ["ray", "dask"] },
      { figure: "p50Ms", atMost: 1, times: ["ray"] },
    ],
  });
};
