/** Calls of a function that returns its argument, on two workers over NATS, beside Ray and Dask. */
import { connect, type FunctionPool } from "../src/index.ts";
import { type Benchmark, hardware, median, peerFigure, RUNS } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";

const WORKERS = 2;
const CALLS = 200_000;
const WARM_UP_CALLS = 200;
const SAMPLES = 500;
const PEERS = ["ray", "dask"];

interface Figures {
  readonly callsPerSecond: number;
  readonly p50Ms: number;
}

/** As the peers do it: all submitted at once, and every result checked. */
async function callAll(pool: FunctionPool, length: number): Promise<void> {
  const results = await Promise.all(Array.from({ length }, (_, at) => pool.call("identity", at)));
  if (results.some((result, at) => result !== at)) throw new Error("A result is wrong.");
}

async function msOf(work: () => Promise<void>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

function allot(): Promise<Figures> {
  return withCluster(["--cpus", String(WORKERS)], async (_, { urls, token }) => {
    const cluster = await connect({ url: urls.join(","), token });
    try {
      const module = new URL("./support/identity.mjs", import.meta.url);
      const pool = await cluster.functions({ module, workers: WORKERS, cpus: 1 });
      if (pool.workers !== WORKERS) throw new Error(`Only ${pool.workers} workers came up.`);
      await callAll(pool, WARM_UP_CALLS);
      const samples: number[] = [];
      while (samples.length < SAMPLES) samples.push(await msOf(() => callAll(pool, 1)));
      const callsPerSecond = (1000 * CALLS) / (await msOf(() => callAll(pool, CALLS)));
      return { callsPerSecond, p50Ms: median(samples) };
    } finally {
      await cluster.close();
    }
  });
}

function peer(folder: string, name: string): Figures {
  const figure = (workload: string, field: string): number =>
    peerFigure(folder, name, { WORKLOADS: workload, SLOTS: String(WORKERS) }, field);
  return {
    callsPerSecond: figure("function", "tasksPerSecond"),
    p50Ms: figure("function-latency", "p50Ms"),
  };
}

export const run: Benchmark = async ({ peers }) => {
  const runs: Record<string, Figures[]> = {};
  for (let round = 1; round <= RUNS; round++) {
    for (const name of [...(peers ? PEERS : []), "allot"]) {
      const figures = peers && name !== "allot" ? peer(peers, name) : await allot();
      runs[name] = [...(runs[name] ?? []), figures];
      console.error(`run ${round}: ${name} ${Math.round(figures.callsPerSecond)}`);
    }
  }
  const medians = Object.entries(runs).map(([name, all]) => ({
    name,
    callsPerSecond: Math.round(median(all.map(({ callsPerSecond }) => callsPerSecond))),
    p50Ms: Number(median(all.map(({ p50Ms }) => p50Ms)).toFixed(2)),
  }));
  const [own, ...others] = medians.toReversed();
  const ratioTo = (best: number, figure = NaN): number => Number((figure / best).toFixed(2));
  const ratios = peers && {
    rate: ratioTo(Math.max(...others.map((each) => each.callsPerSecond)), own?.callsPerSecond),
    latency: ratioTo(Math.min(...others.map((each) => each.p50Ms)), own?.p50Ms),
  };
  return {
    figures: { calls: CALLS, workers: WORKERS, hardware: hardware(), runs, medians, ratios },
    text: [
      `Calls on ${WORKERS} workers, median of ${RUNS} runs (${hardware()})`,
      ...medians.map(
        ({ name, callsPerSecond, p50Ms }) =>
          `${name.padEnd(6)} ${String(callsPerSecond).padStart(7)} calls/s, ${p50Ms} ms for one alone`,
      ),
      ratios
        ? `Against the better peer: ${ratios.rate} times the rate, ${ratios.latency} of the latency.`
        : "Give --peers DIR to compare with Ray and Dask.",
    ].join("\n"),
  };
};
