/** While one role runs a million tiny tasks: how soon another gets its share, and a cancel works. */
import { chmodSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Api } from "../src/client/api.ts";
import { type Benchmark, median, until } from "./support/benchmark.ts";
import { isSecure, withCluster } from "./support/cluster.ts";
import { compare, type Figures } from "./support/compare.ts";

const SLOTS = 4;
const SHARE = SLOTS / 2;
const FLOOD_TASKS = 1_000_000;
const SAMPLES = 10;
/** By then the flood has every slot again, and their queues are full. */
const WARM_TASKS = 500;
const WATCHED_MS = 500;
const TIMEOUT_MS = 60_000;

async function untilFlooded(api: Api, flood: string): Promise<void> {
  const done = async (): Promise<number> => (await api.showJob(flood)).counts.succeeded;
  const goal = (await done()) + WARM_TASKS;
  await until("the flood to run", async () => (await done()) >= goal);
}

/** From before the submission to the start of the last task of the share, by the agent's record. */
async function shareMs(api: Api): Promise<number> {
  const askedAt = Date.now();
  const { id } = await api.submit({ command: ["sleep", "600"], count: SHARE, role: "second" });
  await until(
    "the second role's share",
    async () => (await api.showJob(id)).counts.running === SHARE,
  );
  let startedAt = 0;
  for await (const task of api.listTasks(id))
    startedAt = Math.max(startedAt, Date.parse(task.startedAt ?? ""));
  await api.cancelJob(id);
  await api.waitJob(id, { timeoutMs: TIMEOUT_MS });
  return startedAt - askedAt;
}

async function taskMs(api: Api, flood: string): Promise<number> {
  const timesMs: number[] = [];
  for await (const { startedAt, endedAt } of api.listTasks(flood, { state: "succeeded" })) {
    if (timesMs.push(Date.parse(endedAt ?? "") - Date.parse(startedAt ?? "")) === WARM_TASKS) break;
  }
  return median(timesMs);
}

/** Each task adds a byte to `file`, which so tells of any that ran after the job's end. */
async function cancelMs(api: Api, flood: string, file: string): Promise<number> {
  const startMs = performance.now();
  await api.cancelJob(flood);
  const { state, counts } = await api.waitJob(flood, { timeoutMs: TIMEOUT_MS });
  const tookMs = performance.now() - startMs;
  const ran = statSync(file).size;
  if (state !== "cancelled" || ran < counts.succeeded)
    throw new Error(`The flood ${state} with ${counts.succeeded} successes, and ${ran} ran.`);
  await sleep(WATCHED_MS);
  const late = statSync(file).size - ran;
  if (late > 0) throw new Error(`${late} tasks ran after their job was cancelled.`);
  if ((await api.status()).used.cpus) throw new Error("The cancelled job still holds CPUs.");
  return tookMs;
}

async function measure(api: Api, folder: string, samples: number): Promise<Figures> {
  const [shares, tasks, cancels]: [number[], number[], number[]] = [[], [], []];
  for (let sample = 0; sample < samples; sample++) {
    const stdout = join(folder, `flood-${sample}`);
    const array = `1-${FLOOD_TASKS}`;
    const { id } = await api.submit({ command: ["/bin/echo"], array, role: "flood", stdout });
    await untilFlooded(api, id);
    shares.push(await shareMs(api));
    await untilFlooded(api, id);
    cancels.push(await cancelMs(api, id, stdout));
    tasks.push(await taskMs(api, id));
  }
  console.error(`shares: ${shares.join(", ")} ms`);
  return {
    taskMs: median(tasks),
    shareMs: median(shares),
    worstBeyondMs: Math.max(...shares) - median(tasks),
    cancelMs: median(cancels),
    worstCancelMs: Math.max(...cancels),
  };
}

function allot(samples: number): Promise<Figures> {
  return withCluster(["--cpus", `${SLOTS}`], async (_, endpoint, local) => {
    // Beside the cluster's folder, which the tasks' user may not enter.
    const folder = join(local.dir, "..", "output");
    mkdirSync(folder);
    chmodSync(folder, 0o777);
    const roles = ["--role", "flood", "--role", "second"];
    const token = isSecure() && local.allot("token", "create", "--user", local.user, ...roles);
    const api = new Api(token ? { ...endpoint, token: token.trim() } : endpoint);
    try {
      return await measure(api, folder, samples);
    } finally {
      api.close();
    }
  });
}

export const run: Benchmark = ({ samples = SAMPLES }) =>
  compare({
    title: `A second role wants ${SHARE} of ${SLOTS} slots from ${FLOOD_TASKS} tiny tasks, ${samples} times`,
    columns: {
      taskMs: "a task ms",
      shareMs: "share ms",
      worstBeyondMs: "worst share less a task ms",
      cancelMs: "cancel ms",
      worstCancelMs: "worst cancel ms",
    },
    contenders: { allot: () => allot(samples) },
    targets: [
      { figure: "worstBeyondMs", atMost: 100 },
      { figure: "worstCancelMs", atMost: 1000 },
    ],
    settings: { slots: SLOTS, samples },
  });
