/** On a full cluster, from `POST /v1/jobs` to an interactive command's first output, beside Slurm. */
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../src/client/api.ts";
import { type Benchmark, hardware, median, peerFigure, until } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";

const SAMPLES = 15;
const TIMEOUT_MS = 30_000;
/** As for Slurm, victims run for 0.5 to 1.5 s first, so that the cluster is at rest. */
const REST_MS = 500;
const REST_SPREAD_MS = 1000;

const VICTIMS = {
  sleeping: ["sleep", "600"],
  cpuBound: ["timeout", "600", "sh", "-c", "while :; do :; done"],
} as const;

async function firstOutputMs(api: Api): Promise<number> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const startMs = performance.now();
  const { id } = await api.submit({ command: ["/bin/echo"], interactive: true });
  let tookMs: number | undefined;
  for await (const event of api.logs(id, { follow: true, signal })) {
    if (event.type === "output") tookMs ??= performance.now() - startMs;
  }
  if (tookMs === undefined) throw new Error("The interactive job printed nothing.");
  return Number(tookMs.toFixed(1));
}

/** Fails unless a victim was suspended: preempted, and still on its first attempt. */
async function sample(api: Api, command: readonly string[], slots: number, restMs: number) {
  const { id } = await api.submit({ command, count: slots });
  await until("a full cluster", async () => (await api.showJob(id)).counts.running === slots);
  await sleep(restMs);
  const tookMs = await firstOutputMs(api);
  const wasSuspended = async (): Promise<boolean> => {
    for await (const { state, preemptions, attempts } of api.listTasks(id)) {
      if (state === "running" && preemptions === 1 && attempts === 1) return true;
    }
    return false;
  };
  await until("a suspended victim to resume", wasSuspended, TIMEOUT_MS);
  await api.cancelJob(id);
  await api.waitJob(id, { timeoutMs: TIMEOUT_MS });
  return tookMs;
}

function allot(victims: keyof typeof VICTIMS, slots: number, samples: number): Promise<number[]> {
  return withCluster(["--cpus", String(slots)], async (api) => {
    // Slurm, too, has run one job before its first sample.
    await firstOutputMs(api);
    const timesMs: number[] = [];
    for (let index = 0; index < samples; index++) {
      const restMs = REST_MS + (REST_SPREAD_MS * index) / samples;
      timesMs.push(await sample(api, VICTIMS[victims], slots, restMs));
    }
    console.error(`${victims}: ${timesMs.join(" ")} ms`);
    return timesMs;
  });
}

export const run: Benchmark = async ({ peers, samples = SAMPLES }) => {
  const slots = availableParallelism();
  const sleeping = await allot("sleeping", slots, samples);
  const settings = {
    WORKLOADS: "preemption",
    VARIANT: "suspend",
    SLOTS: `${slots}`,
    SAMPLES: `${samples}`,
  };
  const slurm = peers ? peerFigure(peers, "slurm", settings, "p50Ms") : null;
  const cpuBound = await allot("cpuBound", slots, samples);
  const medianMs = { sleeping: median(sleeping), cpuBound: median(cpuBound), slurm };
  const ratio = slurm && Number((medianMs.sleeping / slurm).toFixed(3));
  const row = (label: string, ms: number): string =>
    `${label.padEnd(26)}${ms.toFixed(1).padStart(7)} ms`;
  const peerRows =
    slurm === null
      ? ["Give --peers DIR to run Slurm beside it."]
      : [
          row("Slurm, sleeping victims", slurm),
          `${"ratio".padEnd(26)}${ratio?.toFixed(2).padStart(7)}`,
        ];
  return {
    figures: {
      samples,
      slots,
      hardware: hardware(),
      runsMs: { sleeping, cpuBound },
      medianMs,
      ratio,
    },
    text: [
      `To an interactive job's first output on ${slots} full slots, median of ${samples} (${hardware()})`,
      row("allot, CPU-bound victims", medianMs.cpuBound),
      row("allot, sleeping victims", medianMs.sleeping),
      ...peerRows,
    ].join("\n"),
  };
};
