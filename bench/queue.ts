/** What waiting work costs: arrays of a million tasks, and 100,000 separate jobs. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Api } from "../src/client/api.ts";
import { type Benchmark, until } from "./support/benchmark.ts";
import { type Local, withCluster } from "./support/cluster.ts";
import { compare, type Figures, percentiles, sample } from "./support/compare.ts";
import { disk, residentMiB, servicesOf } from "./support/footprint.ts";

const JOBS = 100_000;
const ARRAY_TASKS = 1_000_000;
const ARRAYS = 5;
const SAMPLES = 500;
const SUBMITTERS = 32;
/** The waiting jobs ask for this many different amounts of memory. */
const SHAPES = 20;
/** As `allot job list` shows. */
const LISTED_JOBS = 100;
const PROGRESS_JOBS = 10_000;
const MB_PER_MIB = 2 ** 20 / 1e6;

async function runTask(api: Api): Promise<void> {
  const { id } = await api.submit({ command: ["/bin/true"] });
  const { state } = await api.waitJob(id, { timeoutMs: 60_000 });
  if (state !== "succeeded") throw new Error(`A job ${state}.`);
}

async function listJobs(api: Api): Promise<void> {
  let listed = 0;
  for await (const _ of api.listJobs({ limit: LISTED_JOBS })) listed += 1;
  if (listed !== LISTED_JOBS) throw new Error(`Only ${listed} jobs were listed.`);
}

async function respond(api: Api, samples: number): Promise<Figures> {
  const task = percentiles(await sample(samples, () => runTask(api)));
  const list = percentiles(await sample(samples, () => listJobs(api)));
  return {
    taskP50Ms: task.p50Ms,
    taskP99Ms: task.p99Ms,
    listP50Ms: list.p50Ms,
    listP99Ms: list.p99Ms,
  };
}

/** Fails unless the master, too, knows of just so many. */
async function untilWaiting(api: Api, tasks: number): Promise<void> {
  await until(`${tasks} waiting tasks`, async () => {
    const roles = await api.listRoles();
    return roles.reduce((sum, { waiting }) => sum + waiting, 0) === tasks;
  });
}

function memoryMiB(local: Local): number {
  return servicesOf(local).reduce((sum, service) => sum + residentMiB(service), 0);
}

async function waitingArrays(api: Api, local: Local): Promise<Figures> {
  const footprintMiB = (): number => memoryMiB(local) + disk(local.dir, "MiB");
  const beforeMiB = footprintMiB();
  const ids: string[] = [];
  const array = { command: ["/bin/true"], array: `1-${ARRAY_TASKS}`, mem: "512M" };
  const timesMs = await sample(ARRAYS, async () => ids.push((await api.submit(array)).id));
  await untilWaiting(api, ARRAYS * ARRAY_TASKS);
  const arrayMB = (Math.max(0, footprintMiB() - beforeMiB) * MB_PER_MIB) / ARRAYS;
  for (const id of ids) await api.cancelJob(id);
  return { arrayAckMs: Math.max(...timesMs), arrayMB };
}

async function fill(api: Api, jobs: number): Promise<Figures> {
  let next = 0;
  const submit = async (): Promise<void> => {
    for (let job = next++; job < jobs; job = next++) {
      await api.submit({ command: ["/bin/echo", `${job}`], mem: `${512 + (job % SHAPES)}M` });
      if (job % PROGRESS_JOBS === 0)
        console.error(`${job} jobs after ${process.uptime().toFixed(0)} s`);
    }
  };
  const startMs = performance.now();
  await Promise.all(Array.from({ length: SUBMITTERS }, submit));
  const submitsPerSecond = jobs / ((performance.now() - startMs) / 1000);
  await untilWaiting(api, jobs);
  return { submitsPerSecond };
}

/** How often a standby has taken over from the batch scheduler, which nothing here should cause. */
function takeovers({ dir }: Local): number {
  const logs = ["master-1", "master-2"].map((name) =>
    readFileSync(join(dir, "logs", `${name}.log`)),
  );
  const promotions = logs.join("").match(/"framework":"batch".*"promoted a scheduler"/g);
  if (promotions === null) throw new Error("The masters' logs tell of no batch scheduler.");
  return promotions.length - 1;
}

/**
 * One task holds all the memory, for which the others wait. The timed tasks need none, but are of
 * the same user and role, and so must be found room from the very back of the queue.
 */
function round(jobs: number, samples: number): Promise<Record<"empty" | "full", Figures>> {
  return withCluster(["--cpus", "3", "--mem", "1G", "--masters", "2"], async (api, _, local) => {
    const { id } = await api.submit({ command: ["sleep", "3600"], mem: "1G" });
    await until("the memory to be taken", async () => (await api.showJob(id)).state === "running");
    // Cold code would flatter the full queue.
    await respond(api, Math.max(LISTED_JOBS, 2 * samples));
    const empty = { ...(await respond(api, samples)), memoryMiB: memoryMiB(local) };
    const arrays = await waitingArrays(api, local);
    const filling = await fill(api, jobs);
    const full = { ...(await respond(api, samples)), ...filling, memoryMiB: memoryMiB(local) };
    await untilWaiting(api, jobs);
    return { empty: { ...empty, ...arrays }, full: { ...full, takeovers: takeovers(local) } };
  });
}

export const run: Benchmark = ({ tasks: jobs = JOBS, samples = SAMPLES }) => {
  let full: Figures = {};
  const empty = async (): Promise<Figures> => {
    const both = await round(jobs, samples);
    full = both.full;
    return both.empty;
  };
  return compare({
    title: `An empty queue, and one of ${jobs} waiting jobs; arrays of ${ARRAY_TASKS} tasks`,
    columns: {
      taskP50Ms: "task p50 ms",
      taskP99Ms: "task p99 ms",
      listP50Ms: "list p50 ms",
      listP99Ms: "list p99 ms",
      memoryMiB: "cluster MiB",
      submitsPerSecond: "submits/s",
      arrayAckMs: "slowest array ms",
      arrayMB: "MB an array",
      takeovers: "takeovers",
    },
    contenders: { empty, full: () => full },
    targets: [
      { figure: "arrayAckMs", of: "empty", atMost: 100 },
      { figure: "arrayMB", of: "empty", atMost: 10 },
      { figure: "takeovers", of: "full", atMost: 0 },
      ...["taskP50Ms", "taskP99Ms", "listP50Ms", "listP99Ms"].map((figure) => ({
        figure,
        of: "full",
        atMost: 2,
        times: ["empty"],
      })),
    ],
    settings: { jobs, samples },
  });
};
