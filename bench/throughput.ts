/** `/bin/true` tasks a second on two slots, over NATS with default settings, beside the peers. */
import { execFileSync } from "node:child_process";
import type { Api } from "../src/client/api.ts";
import { type Benchmark, processRate } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { type Contender, compare, type Figures, peer } from "./support/compare.ts";

const SLOTS = 2;
const TASKS = 10_000;
/** As many as Ray and Dask get. */
const WARM_UP_TASKS = 200;
const TIMEOUT_MS = 300_000;

/** The tasks of one run: a few seconds' worth for each. */
const SCHEDULERS = { ray: 2000, dask: 2000, parallel: 600, slurm: 100, nomad: 8 };

async function runArray(api: Api, tasks: number): Promise<void> {
  const { id } = await api.submit({ command: ["/bin/true"], array: `1-${tasks}` });
  const { state } = await api.waitJob(id, { timeoutMs: TIMEOUT_MS });
  if (state !== "succeeded") throw new Error(`The job ${state}.`);
}

async function measure(api: Api, tasks: number): Promise<Figures> {
  await runArray(api, WARM_UP_TASKS);
  const tasksPerSecond = await processRate(tasks, () => runArray(api, tasks));
  const recorded = new Set<number>();
  for await (const task of api.listTasks("last")) {
    if (task.exitCode === 0 && task.attempts === 1) recorded.add(task.index);
  }
  if (recorded.size !== tasks) throw new Error(`${recorded.size} of ${tasks} tasks are on record.`);
  return { tasksPerSecond };
}

async function plainXargs(tasks: number): Promise<Figures> {
  const options = { input: "x\n".repeat(tasks), env: { PATH: process.env.PATH } };
  const args = ["-P", String(SLOTS), "-n", "1", "/bin/true"];
  return { tasksPerSecond: await processRate(tasks, () => execFileSync("xargs", args, options)) };
}

export const run: Benchmark = ({ peers, tasks = TASKS }) => {
  const script = (name: string, N: number): Contender | undefined =>
    peer(peers, name, { WORKLOADS: "process", N, SLOTS });
  const schedulers = Object.entries(SCHEDULERS).map(([name, N]) => [name, script(name, N)]);
  const figure = "tasksPerSecond";
  return compare({
    title: `/bin/true on ${SLOTS} slots`,
    columns: { [figure]: "tasks/s" },
    contenders: {
      xargs: script("xargs", tasks) ?? (() => plainXargs(tasks)),
      allot: () => withCluster(["--cpus", String(SLOTS)], (api) => measure(api, tasks)),
      ...Object.fromEntries(schedulers),
    },
    targets: [
      { figure, atLeast: 0.8, times: ["xargs"] },
      { figure, atLeast: 1.5, times: Object.keys(SCHEDULERS) },
    ],
    settings: { slots: SLOTS, tasks: { allot: tasks, xargs: tasks, ...(peers && SCHEDULERS) } },
  });
};
