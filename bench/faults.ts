/** Real processes under kills, pauses and partitions, judged by what their tasks wrote down. */
import { randomInt } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Api } from "../src/client/api.ts";
import { hasEnded } from "../src/client/wire.ts";
import { Random } from "../src/simulator/random.ts";
import { check } from "./faults/check.ts";
import { Injector, PACE_MS } from "./faults/inject.ts";
import { type Service, Testbed } from "./faults/testbed.ts";
import { recordedJobs, submit, submitWork } from "./faults/work.ts";
import { type Benchmark, hardware, until } from "./support/benchmark.ts";
import { logged, takeovers } from "./support/logs.ts";

const FAULTS = 200;
const TASKS = 20_000;
/** The loss of a NATS node is timed once for so many faults, and at most once for each node. */
const FAULTS_PER_LOSS = 50;
const FINISH_MS = 180_000;
const STRAYS_MS = 30_000;
const MAX_SHOWN = 20;

/** From `kill -9` of a node, on an otherwise sound cluster, until a new job has been run. */
async function timeLoss(bed: Testbed, api: Api, node: Service): Promise<number> {
  const startMs = performance.now();
  node.kill();
  const file = { name: `without-${node.name}`, command: ["true"] };
  const { state } = await api.waitJob(await submit(api, file), { timeoutMs: FINISH_MS });
  const seconds = Math.round((performance.now() - startMs) / 10) / 100;
  if (state !== "succeeded") throw new Error(`With ${node.name} down, a job ${state}.`);
  node.start();
  await bed.whole(api);
  return seconds;
}

/** What is still amiss when the time is up is for the check to name. */
async function settle(bed: Testbed, api: Api): Promise<void> {
  const allEnded = async (): Promise<boolean> => {
    for await (const { state } of api.listJobs()) if (!hasEnded(state)) return false;
    return true;
  };
  await until("all work", allEnded, FINISH_MS).catch(() => {});
  await bed.whole(api);
  await until("strays to end", () => bed.strays().length === 0, STRAYS_MS).catch(() => {});
}

async function torment(bed: Testbed, api: Api, faults: number, tasks: number, seed: number) {
  const natsLossSeconds: number[] = [];
  for (const node of bed.nats.slice(0, Math.ceil(faults / FAULTS_PER_LOSS))) {
    natsLossSeconds.push(await timeLoss(bed, api, node));
  }
  const record = join(bed.dir, "record");
  writeFileSync(record, "");
  const injector = new Injector(bed, new Random(seed));
  console.error(`Making ${faults} faults in about ${Math.round((faults * PACE_MS) / 1000)} s.`);
  const [acknowledged] = await Promise.all([
    submitWork(api, record, tasks, faults * PACE_MS),
    injector.run(faults),
  ]);
  console.error("Healed. Waiting for all work.");
  const healedMs = performance.now();
  await settle(bed, api);
  const settleSeconds = Math.round((performance.now() - healedMs) / 1000);
  const recorded = await recordedJobs(api);
  const verdict = check({
    acknowledged,
    recorded,
    record: readFileSync(record, "utf8"),
    hazards: injector.hazards,
    strays: bed.strays(),
    crashes: bed.services.flatMap((service) => service.crashes),
  });
  const outcomes: Record<string, number> = {};
  for (const job of recorded.filter(({ name }) => name.startsWith("work-"))) {
    for (const { state } of job.tasks) outcomes[state] = (outcomes[state] ?? 0) + 1;
  }
  return {
    jobs: acknowledged.length,
    faultsByKind: Object.fromEntries(Object.entries(injector.counts).sort()),
    failovers: {
      master: takeovers(bed.dir, "master").length - 1,
      batch: takeovers(bed.dir, "batch").length - 1,
    },
    agentsLost: logged(bed.dir, "an agent is lost").length,
    ...{ outcomes, natsLossSeconds, settleSeconds, ...verdict },
  };
}

function listed(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([name, count]) => `${name} ${count}`)
    .join(", ");
}

export const run: Benchmark = async (options) => {
  const { faults = FAULTS, tasks = TASKS, seed = randomInt(2 ** 31) } = options;
  if (process.getuid?.() !== 0) throw new Error("This benchmark needs root, for its namespaces.");
  console.error(`Seed ${seed}.`);
  const bed = new Testbed();
  const abandon = (): void => bed.close(false);
  process.prependOnceListener("exit", abandon);
  let api: Api | undefined;
  let failed = true;
  try {
    api = await bed.start();
    const found = await torment(bed, api, faults, tasks, seed);
    const { violations } = found;
    failed = violations.length > 0;
    const text = [
      `${faults} faults over ${tasks} tasks in ${found.jobs} jobs, seed ${seed} (${hardware()})`,
      `faults       ${listed(found.faultsByKind)}`,
      `failovers    ${listed(found.failovers)}; agents lost ${found.agentsLost}`,
      `tasks        ${listed(found.outcomes)}; attempts started ${found.attemptsStarted}`,
      `NATS node    a new job has run ${found.natsLossSeconds.join(" s, ")} s after its loss`,
      `healing      all work had ended ${found.settleSeconds} s after the last fault`,
      `violations   ${violations.length}`,
      ...violations.slice(0, MAX_SHOWN).map(({ kind, detail }) => `  ${kind}: ${detail}`),
    ].join("\n");
    return { figures: { seed, faults, tasks, hardware: hardware(), ...found }, text, failed };
  } finally {
    api?.close();
    process.off("exit", abandon);
    bed.close(failed);
    if (failed) console.error(`Logs and stores are kept in ${bed.dir}.`);
  }
};
