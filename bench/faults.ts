/** Real processes under kills, pauses, partitions and shortages, judged by what their tasks wrote down. */
import { randomInt } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hasEnded } from "../src/api/wire.ts";
import type { Api } from "../src/client/api.ts";
import { Random } from "../src/simulator/random.ts";
import { applicationFile, checkService } from "./faults/application.ts";
import { check, type Violation } from "./faults/check.ts";
import { startWitnesses } from "./faults/copies.ts";
import { FrameworkTasks, MesosClient, runLibrary } from "./faults/frameworks.ts";
import { checkHogs } from "./faults/hogs.ts";
import { Injector, inflict, PACE_MS } from "./faults/inject.ts";
import { type Service, Testbed } from "./faults/testbed.ts";
import { recordedJobs, submit, submitWork } from "./faults/work.ts";
import { type Benchmark, hardware, until } from "./support/benchmark.ts";
import { logged, takeovers } from "./support/logs.ts";

const FAULTS = 200;
const TASKS = 20_000;
/** A process that dies closes its connections. A machine that dies just goes silent. */
const LOSSES = ["kill", "isolate"] as const;
type Loss = (typeof LOSSES)[number];
/** The loss of a NATS node is timed once for so many faults, up to once for each node and way. */
const FAULTS_PER_LOSS = 30;
const FINISH_MS = 900_000;
/** With no task starting or ending for this long, work is stuck. */
const STALL_MS = 90_000;
const STRAYS_MS = 30_000;
const MAX_SHOWN = 20;

/** From the loss of a node, on an otherwise sound cluster, until a new job has been run. */
async function timeLoss(bed: Testbed, api: Api, way: Loss, node: Service): Promise<number> {
  const undo = await inflict(bed, api, [way, "nats"], node);
  const startMs = performance.now();
  const file = { name: `${way}-${node.name}`, command: ["true"] };
  const { state } = await api.waitJob(await submit(api, file), { timeoutMs: STALL_MS });
  const seconds = Math.round((performance.now() - startMs) / 10) / 100;
  if (state !== "succeeded") throw new Error(`Without ${node.name}, a job ${state}.`);
  await undo();
  await bed.whole(api);
  return seconds;
}

/** Taking the nodes in turn is sure to take the leader of each stream. */
async function timeLosses(bed: Testbed, api: Api, count: number): Promise<Record<Loss, number[]>> {
  const seconds: Record<Loss, number[]> = { kill: [], isolate: [] };
  const losses = LOSSES.flatMap((way) => bed.nats.map((node) => ({ way, node })));
  for (const { way, node } of losses.slice(0, count)) {
    seconds[way].push(await timeLoss(bed, api, way, node));
  }
  return seconds;
}

/** What is still amiss when the time is up is for the check to name. */
async function settle(bed: Testbed, api: Api, record: string): Promise<void> {
  const healedAtMs = Date.now();
  const isOver = async (): Promise<boolean> => {
    if (Date.now() > Math.max(healedAtMs, statSync(record).mtimeMs) + STALL_MS) return true;
    for await (const { id, state } of api.listJobs()) {
      if (!hasEnded(state)) return api.showJob(id, { waitMs: 5000 }).then(() => false);
    }
    return true;
  };
  await until("all work", isOver, FINISH_MS).catch(() => {});
  await bed.whole(api);
  await until("strays to end", () => bed.strays().length === 0, STRAYS_MS).catch(() => {});
}

/** Returns a function that judges the application once all is healed, and then cancels it. */
async function startApplication(bed: Testbed, api: Api): Promise<() => Promise<Violation[]>> {
  const record = join(bed.dir, "instances");
  writeFileSync(record, "");
  const id = await submit(api, applicationFile(record));
  return async () => {
    let violations: Violation[] = [{ kind: "unfinished", detail: "the application was not shown" }];
    const isSound = async (): Promise<boolean> => {
      const shown = [];
      for await (const task of api.listTasks(id)) shown.push(task);
      violations = checkService({
        shown,
        record: readFileSync(record, "utf8"),
        processes: bed.strays(),
      });
      return violations.length === 0;
    };
    await until("the application", isSound, STALL_MS).catch(() => {});
    await api.cancelJob(id);
    return violations;
  };
}

/** Returns a function that lets the tasks of both frameworks end, and gives them as two jobs. */
async function startFrameworks(bed: Testbed, record: string) {
  const both = [
    new FrameworkTasks("library", record),
    new FrameworkTasks("mesos", record),
  ] as const;
  const stopLibrary = await runLibrary(bed, both[0]);
  const mesos = new MesosClient(bed, both[1]);
  return async () => {
    for (const work of both) work.isLaunching = false;
    const areOver = (): boolean => both.every(({ unended }) => unended.length === 0);
    await until("the frameworks' tasks", areOver, STALL_MS).catch(() => {});
    await Promise.all([stopLibrary(), mesos.stop()]);
    return both.map(({ job }) => job);
  };
}

/** Kills the active batch scheduler, and returns its successor's account. */
async function recover(bed: Testbed, api: Api) {
  const before = takeovers(bed.dir, "batch");
  const active = bed.schedulers.find(({ pid }) => pid === before.at(-1)?.pid);
  if (active === undefined) throw new Error("No batch scheduler is active.");
  active.kill();
  await until("a successor", () => takeovers(bed.dir, "batch").length > before.length);
  return recordedJobs(api);
}

async function torment(bed: Testbed, api: Api, faults: number, tasks: number, seed: number) {
  const natsLossSeconds = await timeLosses(bed, api, Math.ceil(faults / FAULTS_PER_LOSS));
  const record = join(bed.dir, "record");
  writeFileSync(record, "");
  const endApplication = await startApplication(bed, api);
  const endFrameworks = await startFrameworks(bed, record);
  const endWitnesses = await startWitnesses(bed, api);
  const injector = new Injector(bed, api, new Random(seed));
  console.error(`Making ${faults} faults in about ${Math.round((faults * PACE_MS) / 1000)} s.`);
  const [acknowledged] = await Promise.all([
    submitWork(api, record, tasks, faults * PACE_MS),
    injector.run(faults),
  ]);
  console.error("Healed. Waiting for all work.");
  const healedMs = performance.now();
  const [ofService, frameworks] = await Promise.all([endApplication(), endFrameworks()]);
  const copies = await endWitnesses();
  await settle(bed, api, record);
  const settleSeconds = Math.round((performance.now() - healedMs) / 1000);
  const recorded = await recordedJobs(api);
  const failovers = {
    master: takeovers(bed.dir, "master").length - 1,
    batch: takeovers(bed.dir, "batch").length - 1,
  };
  const { violations, attemptsStarted } = check({
    acknowledged: [...acknowledged, ...frameworks],
    recorded: [...recorded, ...frameworks.map((job) => job.recorded)],
    recovered: await recover(bed, api),
    record: readFileSync(record, "utf8"),
    hazards: injector.hazards,
    mayHaveMoved: Object.keys(injector.counts).some((kind) =>
      /^(break|fill|flood|hog) /.test(kind),
    ),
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
    frameworkTasks: Object.fromEntries(frameworks.map(({ name, tasks }) => [name, tasks])),
    startsFromSnapshots: logged(bed.dir, "starting from a snapshot").length,
    agentsLost: logged(bed.dir, "an agent is lost").length,
    freezes: logged(bed.dir, "cut off from the leader, so freezing tasks").length,
    witnessesReplaced: copies.replaced,
    ...{ failovers, outcomes, natsLossSeconds, settleSeconds, attemptsStarted },
    violations: [...violations, ...ofService, ...copies.violations, ...checkHogs(recorded)],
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
    const { violations, natsLossSeconds } = found;
    failed = violations.length > 0;
    const text = [
      `${faults} faults over ${tasks} tasks in ${found.jobs} jobs, seed ${seed} (${hardware()})`,
      `faults       ${listed(found.faultsByKind)}`,
      `failovers    ${listed(found.failovers)}; agents lost ${found.agentsLost}`,
      `copies       ${found.freezes} freezes; ${found.witnessesReplaced} watched attempts replaced`,
      `snapshots    ${found.startsFromSnapshots} starts from one`,
      `frameworks   tasks of ${listed(found.frameworkTasks)}`,
      `tasks        ${listed(found.outcomes)}; attempts started ${found.attemptsStarted}`,
      ...LOSSES.filter((way) => natsLossSeconds[way].length > 0).map(
        (way) =>
          `${`${way} nats`.padEnd(13)}a new job had run after ${natsLossSeconds[way].join(", ")} s`,
      ),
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
