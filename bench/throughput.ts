/** `/bin/true` tasks a second on two slots, over NATS with default settings, beside xargs. */
import { execFileSync } from "node:child_process";
import type { Api } from "../src/client/api.ts";
import {
  type Benchmark,
  hardware,
  median,
  peerFigure,
  processRate,
  RUNS,
} from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";

const SLOTS = 2;
const TASKS = 5000;
const WARM_UP_TASKS = 200;
const TIMEOUT_MS = 300_000;

async function runArray(api: Api, tasks: number): Promise<string> {
  const { id } = await api.submit({ command: ["/bin/true"], array: `1-${tasks}` });
  const { state } = await api.waitJob(id, { timeoutMs: TIMEOUT_MS });
  if (state !== "succeeded") throw new Error(`The job ${state}.`);
  return id;
}

function allot(): Promise<number> {
  return withCluster(["--cpus", String(SLOTS)], async (api) => {
    await runArray(api, WARM_UP_TASKS);
    const rate = await processRate(TASKS, () => runArray(api, TASKS));
    const recorded = new Set<number>();
    for await (const task of api.listTasks("last")) {
      if (task.exitCode === 0 && task.attempts === 1) recorded.add(task.index);
    }
    if (recorded.size !== TASKS)
      throw new Error(`${recorded.size} of ${TASKS} tasks are on record.`);
    return rate;
  });
}

async function xargs(peers: string | undefined): Promise<number> {
  if (peers) {
    const settings = { WORKLOADS: "process", N: String(TASKS), SLOTS: String(SLOTS) };
    return peerFigure(peers, "xargs", settings, "tasksPerSecond");
  }
  const options = { input: "x\n".repeat(TASKS), env: { PATH: process.env.PATH } };
  const args = ["-P", String(SLOTS), "-n", "1", "/bin/true"];
  return processRate(TASKS, () => execFileSync("xargs", args, options));
}

export const run: Benchmark = async ({ peers }) => {
  const runs = { allot: [] as number[], xargs: [] as number[] };
  for (let round = 1; round <= RUNS; round++) {
    runs.xargs.push(Math.round(await xargs(peers)));
    runs.allot.push(Math.round(await allot()));
    console.error(`run ${round}: allot ${runs.allot.at(-1)}, xargs ${runs.xargs.at(-1)}`);
  }
  const tasksPerSecond = { allot: median(runs.allot), xargs: median(runs.xargs) };
  const ratio = Number((tasksPerSecond.allot / tasksPerSecond.xargs).toFixed(3));
  return {
    figures: { tasks: TASKS, slots: SLOTS, hardware: hardware(), runs, tasksPerSecond, ratio },
    text: [
      `${TASKS} × /bin/true on ${SLOTS} slots, median of ${RUNS} runs (${hardware()})`,
      `allot  ${String(tasksPerSecond.allot).padStart(6)} tasks/s`,
      `xargs  ${String(tasksPerSecond.xargs).padStart(6)} tasks/s`,
      `ratio  ${ratio.toFixed(2).padStart(6)}`,
    ].join("\n"),
  };
};
