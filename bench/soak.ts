/** A million short tasks on default settings. Memory, descriptors and disk must level off. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Api } from "../src/client/api.ts";
import { MAX_DETAILED_ATTEMPTS } from "../src/frameworks/batch/state/history.ts";
import { type Benchmark, hardware, processRate } from "./support/benchmark.ts";
import { type Local, withCluster } from "./support/cluster.ts";
import {
  descriptors,
  disk,
  probeHeaps,
  residentMiB,
  type Service,
  servicesOf,
} from "./support/footprint.ts";
import { levelOf, TOLERANCE } from "./support/level.ts";

const TASKS = 1_000_000;
const SLOTS = 2;
const ARRAY_TASKS = 1000;
/** Two arrays at a time, so that the next is there when one ends. */
const SUBMITTERS = 2;
const SAMPLES = 300;
const TIMEOUT_MS = 300_000;
/** A full collection is forced this seldom, so that resident memory still runs its own course. */
const HEAP_SAMPLES = 30;
/** What a series may gain besides its tolerance, so that a small one is not judged by its noise. */
const SLACK = { MiB: 4, "MiB alive": 1, descriptors: 3, files: 20 } as const;

interface Series {
  readonly name: string;
  readonly unit: keyof typeof SLACK;
  readonly samples: number[];
  measure(): number | Promise<number>;
}

function seriesOf(local: Local, aliveMiB: (service: Service) => Promise<number>): Series[] {
  const series = (name: string, unit: Series["unit"], measure: Series["measure"]): Series => ({
    name,
    unit,
    measure,
    samples: [],
  });
  const services = servicesOf(local);
  const folders = readdirSync(local.dir, { withFileTypes: true }).filter((one) =>
    one.isDirectory(),
  );
  return [
    ...services.map((one) => series(`memory of ${one.name}`, "MiB", () => residentMiB(one))),
    ...services
      .filter(({ name }) => name !== "nats")
      .map((one) => series(`heap of ${one.name}`, "MiB alive", () => aliveMiB(one))),
    ...services.map((one) => series(`open in ${one.name}`, "descriptors", () => descriptors(one))),
    ...folders.map(({ name }) =>
      series(`disk in ${name}/`, "MiB", () => disk(join(local.dir, name), "MiB")),
    ),
    series("disk in all", "MiB", () => disk(local.dir, "MiB")),
    series("files in all", "files", () => disk(local.dir, "files")),
  ];
}

/** `part` of the work is done. */
async function takeSamples(series: readonly Series[], part: number): Promise<void> {
  for (const { unit, samples, measure } of series) {
    const due = Math.floor(part * (unit === "MiB alive" ? HEAP_SAMPLES : SAMPLES));
    if (samples.length < due) samples.push(Number((await measure()).toFixed(2)));
  }
}

/** Samples by tasks done, and not by time, so that each third of a series is a third of the work. */
async function work(api: Api, tasks: number, series: readonly Series[]): Promise<void> {
  const size = Math.min(ARRAY_TASKS, Math.ceil(tasks / HEAP_SAMPLES));
  let [submitted, done] = [0, 0];
  let sampling = Promise.resolve();
  const submit = async (): Promise<void> => {
    while (submitted < tasks) {
      const count = Math.min(size, tasks - submitted);
      submitted += count;
      const { id } = await api.submit({ command: ["/bin/true"], count });
      const { counts } = await api.waitJob(id, { timeoutMs: TIMEOUT_MS });
      if (counts.succeeded !== count)
        throw new Error(`Only ${counts.succeeded} of the ${count} tasks of job ${id} succeeded.`);
      done += count;
      if (Math.floor((10 * done) / tasks) > Math.floor((10 * (done - count)) / tasks))
        console.error(`${done} tasks`);
      const part = done / tasks;
      sampling = sampling.then(() => takeSamples(series, part));
      await sampling;
    }
  };
  await Promise.all(Array.from({ length: SUBMITTERS }, submit));
}

export const run: Benchmark = ({ tasks = TASKS }) => {
  if (tasks < HEAP_SAMPLES) throw new Error(`--tasks must be at least ${HEAP_SAMPLES}.`);
  const aliveMiB = probeHeaps();
  return withCluster(["--cpus", `${SLOTS}`], async (api, _, local) => {
    const all = seriesOf(local, aliveMiB);
    const tasksPerSecond = Math.round(await processRate(tasks, () => work(api, tasks, all)));
    const series = all.map(({ name, unit, samples }) => ({
      ...{ name, unit, samples },
      ...levelOf(samples, SLACK[unit]),
    }));
    const slacks = Object.entries(SLACK).map(([unit, amount]) => `${amount} ${unit}`);
    const rule = `Level: the median of the last third is at most ${100 * TOLERANCE}% and ${slacks.join(", or ")} above that of the middle third.`;
    const width = Math.max(...series.map(({ name }) => name.length));
    const line = (verdict: string, name: string, cells: readonly unknown[], unit = ""): string =>
      `${verdict.padEnd(7)}${name.padEnd(width)}${cells.map((cell) => `${cell}`.padStart(9)).join("")} ${unit}`;
    return {
      figures: { tasks, slots: SLOTS, hardware: hardware(), tasksPerSecond, rule, series },
      text: [
        `${tasks} × /bin/true in arrays on ${SLOTS} slots, at ${tasksPerSecond} a second (${hardware()})`,
        "",
        line("", "median of each third", ["first", "middle", "last"]),
        ...series.map((one) =>
          line(
            one.isLevel ? "level" : "GROWS",
            one.name,
            one.medians.map((amount) => amount.toFixed(1)),
            one.unit,
          ),
        ),
        "",
        rule,
        ...(tasks < TASKS
          ? [
              `Only a full run is judged: the history of tasks fills for the first ${MAX_DETAILED_ATTEMPTS}.`,
            ]
          : []),
      ].join("\n"),
      failed: tasks >= TASKS && series.some(({ isLevel }) => !isLevel),
    };
  });
};
