/** A million short tasks on default settings. Memory, descriptors and disk must level off. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Api } from "../src/client/api.ts";
import { type Benchmark, hardware, processRate } from "./support/benchmark.ts";
import { type Local, withCluster } from "./support/cluster.ts";
import { descriptors, disk, residentMiB, servicesOf } from "./support/footprint.ts";
import { levelOf, TOLERANCE } from "./support/level.ts";

const TASKS = 1_000_000;
const SLOTS = 2;
const ARRAY_TASKS = 1000;
/** Two arrays at a time, so that the next is there when one ends. */
const SUBMITTERS = 2;
const SAMPLES = 300;
const TIMEOUT_MS = 300_000;
/** What a series may gain besides its tolerance, so that a small one is not judged by its noise. */
const SLACK = { MiB: 4, descriptors: 4, files: 20 } as const;

interface Series {
  readonly name: string;
  readonly unit: keyof typeof SLACK;
  readonly samples: number[];
  measure(): number;
}

function seriesOf(local: Local): Series[] {
  const series = (name: string, unit: Series["unit"], measure: () => number): Series => ({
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
    ...services.map((one) => series(`open in ${one.name}`, "descriptors", () => descriptors(one))),
    ...folders.map(({ name }) =>
      series(`disk in ${name}/`, "MiB", () => disk(join(local.dir, name), "MiB")),
    ),
    series("disk in all", "MiB", () => disk(local.dir, "MiB")),
    series("files in all", "files", () => disk(local.dir, "files")),
  ];
}

/** Samples by tasks done, and not by time, so that each third of a series is a third of the work. */
async function work(api: Api, tasks: number, series: readonly Series[]): Promise<void> {
  const size = Math.min(ARRAY_TASKS, Math.ceil(tasks / 30));
  let [submitted, done, sampled] = [0, 0, 0];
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
      if (done - sampled < tasks / SAMPLES && done < tasks) continue;
      sampled = done;
      for (const { samples, measure } of series) samples.push(Number(measure().toFixed(1)));
    }
  };
  await Promise.all(Array.from({ length: SUBMITTERS }, submit));
}

export const run: Benchmark = ({ tasks = TASKS }) =>
  withCluster(["--cpus", `${SLOTS}`], async (api, _, local) => {
    if (tasks < 3) throw new Error("--tasks must be at least 3.");
    const all = seriesOf(local);
    const tasksPerSecond = Math.round(await processRate(tasks, () => work(api, tasks, all)));
    const series = all.map(({ name, unit, samples }) => ({
      ...{ name, unit, samples },
      ...levelOf(samples, SLACK[unit]),
    }));
    const slacks = Object.entries(SLACK).map(([unit, amount]) => `${amount} ${unit}`);
    const rule = `Level: the peak of the last third is at most ${100 * TOLERANCE}% and ${slacks.join(", or ")} above that of the middle third.`;
    const width = Math.max(...series.map(({ name }) => name.length));
    const line = (verdict: string, name: string, cells: readonly unknown[], unit = ""): string =>
      `${verdict.padEnd(7)}${name.padEnd(width)}${cells.map((cell) => `${cell}`.padStart(9)).join("")} ${unit}`;
    return {
      figures: { tasks, slots: SLOTS, hardware: hardware(), tasksPerSecond, rule, series },
      text: [
        `${tasks} × /bin/true in arrays on ${SLOTS} slots, at ${tasksPerSecond} a second (${hardware()})`,
        "",
        line("", "peak in each third", ["first", "middle", "last"]),
        ...series.map((one) =>
          line(one.isLevel ? "level" : "GROWS", one.name, one.peaks, one.unit),
        ),
        "",
        rule,
        ...(tasks < TASKS ? ["A shorter run may end before the history of tasks is full."] : []),
      ].join("\n"),
      failed: tasks >= TASKS && series.some(({ isLevel }) => !isLevel),
    };
  });
