/** How soon work goes on after `kill -9` of whoever is in charge, and that load alone ousts nobody. */
import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { FRAMEWORK_LINK } from "../src/actors/settings.ts";
import type { Api } from "../src/client/api.ts";
import { type Benchmark, hardware, median, until } from "./support/benchmark.ts";
import { type Local, withCluster } from "./support/cluster.ts";
import { logged, takeovers } from "./support/logs.ts";

const MASTERS = 3;
const SAMPLES = 20;
const SATURATED_SECONDS = 60;
/** Each task spins in so many processes, as one that ignores its share of CPUs would. */
const SPINNERS = 2;
const TIMEOUT_MS = 60_000;

/** Returns the time at which the task itself read the clock. */
async function launchOne(api: Api): Promise<number> {
  const { id } = await api.submit({ command: ["date", "+%s%3N"] });
  let output = "";
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  for await (const event of api.logs(id, { follow: true, signal })) {
    if (event.type === "output") output += Buffer.from(event.bytes).toString();
  }
  if (!/^\d+\n$/.test(output)) throw new Error(`Job ${id} printed ${JSON.stringify(output)}.`);
  return Number(output);
}

async function makeWhole(api: Api, local: Local): Promise<void> {
  local.allot("up");
  await until("the batch framework's standbys", async () =>
    (await api.listFrameworks()).some(
      ({ id, standbys }) => id === "batch" && standbys >= MASTERS - 1,
    ),
  );
  await launchOne(api);
}

async function timeFailovers(
  api: Api,
  local: Local,
  of: "master" | "batch",
  samples: number,
): Promise<number[]> {
  const timesMs: number[] = [];
  for (let sample = 0; sample < samples; sample++) {
    await makeWhole(api, local);
    // The kills fall evenly between two heartbeats.
    await sleep(FRAMEWORK_LINK.heartbeatMs * (1 + sample / samples));
    const before = takeovers(local.dir, of);
    const victim = before.at(-1)?.pid;
    if (victim === undefined) throw new Error(`No ${of} has logged that it is in charge.`);
    const killedAtMs = Date.now();
    process.kill(victim, "SIGKILL");
    timesMs.push((await launchOne(api)) - killedAtMs);
    if (takeovers(local.dir, of).length === before.length) {
      throw new Error(`A task was launched though no other ${of} took over.`);
    }
    console.error(`${of} ${sample + 1}: ${timesMs.at(-1)} ms`);
  }
  return timesMs;
}

function alarms(dir: string): Record<string, number> {
  return {
    masterFailovers: takeovers(dir, "master").length,
    batchFailovers: takeovers(dir, "batch").length,
    unreachableAgents: logged(dir, "an agent is unreachable").length,
    silentExecutors: logged(dir, "the executor is silent").length,
  };
}

async function saturate(api: Api, local: Local, cores: number, seconds: number) {
  await makeWhole(api, local);
  const before = alarms(local.dir);
  const spinner = `timeout ${seconds} sh -c 'while :; do :; done' & `;
  const { id } = await api.submit({ command: `${spinner.repeat(SPINNERS)}wait`, count: cores });
  const { state } = await api.waitJob(id, { timeoutMs: seconds * 1000 + TIMEOUT_MS });
  if (state !== "succeeded") throw new Error(`The job that saturates the cores ${state}.`);
  let cpuSeconds = 0;
  for await (const task of api.listTasks(id)) cpuSeconds += task.cpuSeconds ?? 0;
  const mistakes = Object.entries(alarms(local.dir)).map(
    ([name, count]) => [name, count - (before[name] ?? 0)] as const,
  );
  const coresUsed = Number((cpuSeconds / seconds).toFixed(2));
  return { seconds, coresUsed, mistakes: Object.fromEntries(mistakes) };
}

export const run: Benchmark = ({ samples = SAMPLES, seconds = SATURATED_SECONDS }) => {
  const cores = availableParallelism();
  const flags = ["--masters", String(MASTERS), "--cpus", String(cores)];
  return withCluster(flags, async (api, _, local) => {
    const saturated = await saturate(api, local, cores, seconds);
    const master = await timeFailovers(api, local, "master", samples);
    const batch = await timeFailovers(api, local, "batch", samples);
    const mistakes = Object.entries(saturated.mistakes).filter(([, count]) => count > 0);
    const row = (timesMs: number[]): string =>
      `median ${median(timesMs)} ms, longest ${Math.max(...timesMs)} ms`;
    const medianMs = { master: median(master), batch: median(batch) };
    return {
      figures: { samples, hardware: hardware(), runsMs: { master, batch }, medianMs, saturated },
      text: [
        `From kill -9 to the next task's start, ${samples} times each (${hardware()})`,
        `leading master    ${row(master)}`,
        `batch scheduler   ${row(batch)}`,
        `Mistakes while tasks kept ${saturated.coresUsed} of ${cores} cores busy for ${seconds} s: ` +
          (mistakes.map(([name, count]) => `${name} ${count}`).join(", ") || "none"),
      ].join("\n"),
      failed: mistakes.length > 0,
    };
  });
};
