/** One real master and its standby over NATS, under a very large cluster that is emulated. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../src/client/api.ts";
import { localProcesses } from "../src/services/local/local.ts";
import { TASK_MS } from "./scale/agent.ts";
import { bundle } from "./scale/bundle.ts";
import { type Emulator, FRAMEWORKS } from "./scale/emulator.ts";
import { MIN_AGENTS } from "./scale/mix.ts";
import type { Launch } from "./scale/tally.ts";
import { type Benchmark, median, until } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { compare, type Figures, percentiles, sample } from "./support/compare.ts";
import { logged, takeovers } from "./support/logs.ts";

const AGENTS = 100_000;
const SECONDS = 30;
/** Without `--rate`: 2,000 launches a second on 50,000 agents, and 3,000 on 75,000 or more. */
const AGENTS_PER_LAUNCH = 25;
const RATE = 3000;
/** Once all is measured, the tasks that are left end so many times sooner. */
const FINAL_SPEED = 5;
const TIMEOUT_MS = 120_000;
const STATUS_SAMPLES = 5;
const CLOCK_TICKS_PER_SECOND = 100;

interface Run {
  readonly api: Api;
  readonly dir: string;
  readonly emulator: Emulator;
  readonly agents: number;
  readonly rate: number;
}

function cpuSeconds(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ")[1]?.split(" ") ?? [];
  return (Number(fields[11]) + Number(fields[12])) / CLOCK_TICKS_PER_SECOND;
}

function peakMiB(pid: number): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "latin1"))?.[1]) / 1024;
}

function leaderPid(dir: string): number {
  const pid = takeovers(dir, "master").at(-1)?.pid;
  if (pid === undefined) throw new Error("No master has logged that it leads.");
  return pid;
}

/** Returns the seconds that it took. */
async function waitFor({ emulator }: Run, what: string, isDone: () => boolean): Promise<number> {
  const startMs = performance.now();
  await until(what, () => emulator.problem !== undefined || isDone(), TIMEOUT_MS);
  if (emulator.problem !== undefined) throw emulator.problem;
  const seconds = (performance.now() - startMs) / 1000;
  console.error(`${what}: ${seconds.toFixed(1)} s`);
  return seconds;
}

function delaysMs(launches: readonly Launch[], fromMs: number, toMs: number): number[] {
  return launches
    .filter(({ askedMs }) => askedMs >= fromMs && askedMs < toMs)
    .map(({ askedMs, launchedMs }) => launchedMs - askedMs);
}

async function register(run: Run): Promise<Figures> {
  const { api, emulator, agents } = run;
  emulator.addFrameworks();
  emulator.addAgents(agents);
  const registerSeconds = await waitFor(
    run,
    "every agent's registration",
    () => emulator.tally.agents.size === agents && emulator.areFrameworksActive,
  );
  const { readyAgents } = await api.status();
  if (readyAgents !== agents) throw new Error(`The master has ${readyAgents} agents ready.`);
  return { registerSeconds };
}

/** Counts from when tasks have begun to end as fast as they start. */
async function sustain(run: Run, seconds: number): Promise<Figures> {
  const { emulator, dir } = run;
  const { tally } = emulator;
  await waitFor(run, "the first task's end", () => tally.succeeded > 0);
  const nats = localProcesses(dir).find(({ kind }) => kind === "nats")?.pid as number;
  const pids = Object.entries({ master: leaderPid(dir), nats, emulator: process.pid });
  const cpuBefore = pids.map(([, pid]) => cpuSeconds(pid));
  const [fromMs, framesBefore, launchesBefore] = [
    performance.now(),
    emulator.frames,
    tally.launches.length,
  ];
  await sleep(seconds * 1000);
  const toMs = performance.now();
  const perSecond = (count: number): number => (1000 * count) / (toMs - fromMs);
  const figures = {
    launchesPerSecond: perSecond(tally.launches.length - launchesBefore),
    framesPerSecond: perSecond(emulator.frames - framesBefore),
    running: tally.launches.length - tally.succeeded,
    ...Object.fromEntries(
      pids.map(([name, pid], at) => [
        `${name}Cores`,
        perSecond(cpuSeconds(pid) - (cpuBefore[at] ?? NaN)),
      ]),
    ),
  };
  await waitFor(run, "the last of those launches", () => emulator.oldestWaitingMs >= toMs);
  return { ...figures, ...percentiles(delaysMs(tally.launches, fromMs, toMs)) };
}

async function look({ api, agents }: Run): Promise<Figures> {
  const statusMs = median(await sample(STATUS_SAMPLES, () => api.status()));
  const startMs = performance.now();
  let listed = 0;
  for await (const _ of api.listAgents()) listed += 1;
  if (listed !== agents) throw new Error(`${listed} agents were listed.`);
  return { statusMs, listSeconds: (performance.now() - startMs) / 1000 };
}

/** Tasks go on arriving all the while. */
async function failOver(run: Run): Promise<Figures> {
  const { emulator, dir, agents } = run;
  const { tally } = emulator;
  const [{ epoch }, before, victim] = [tally, tally.launches.length, leaderPid(dir)];
  const firstPeakMiB = peakMiB(victim);
  const killedMs = performance.now();
  process.kill(victim, "SIGKILL");
  await waitFor(
    run,
    "every agent's return",
    () => tally.epoch > epoch && tally.agents.size === agents,
  );
  const returnedMs = performance.now();
  await waitFor(
    run,
    "the launches asked for meanwhile",
    () => emulator.oldestWaitingMs >= returnedMs,
  );
  const since = tally.launches.slice(before);
  const meanwhile = percentiles(delaysMs(since, killedMs, returnedMs));
  return {
    failoverSeconds:
      ((since.find((launch) => launch.epoch > epoch)?.launchedMs ?? NaN) - killedMs) / 1000,
    returnSeconds: (returnedMs - killedMs) / 1000,
    recoveryP50Ms: meanwhile.p50Ms,
    recoveryP99Ms: meanwhile.p99Ms,
    longestWaitSeconds: delaysMs(since, 0, returnedMs).reduce((a, b) => Math.max(a, b), 0) / 1000,
    masterMiB: Math.max(firstPeakMiB, peakMiB(leaderPid(dir))),
  };
}

async function measure(run: Run, seconds: number): Promise<Figures> {
  const { emulator, dir, rate } = run;
  const { tally } = emulator;
  const figures = { ...(await register(run)) };
  emulator.setLoad(rate);
  Object.assign(figures, await sustain(run, seconds), await look(run));
  // So that these are not lost if the agents never return.
  console.error(`before the failover: ${JSON.stringify(figures)}`);
  Object.assign(figures, await failOver(run));
  emulator.setLoad(0);
  await waitFor(run, "the last launch", () => tally.waiting.size === 0);
  emulator.hurry(FINAL_SPEED);
  await waitFor(run, "every task's success", () => tally.succeeded === emulator.asked);
  return {
    ...figures,
    tasks: emulator.asked,
    agentsUsed: tally.usedAgents.size,
    // Beyond the first election, and the one that the kill called for.
    falseElections: takeovers(dir, "master").length - 2,
    falseSilences: logged(dir, "an agent is unreachable").length + tally.redials,
    frameworkDisconnections: tally.disconnections,
  };
}

const COLUMNS = {
  registerSeconds: "s to register all",
  launchesPerSecond: "launches/s",
  p50Ms: "p50 ms",
  p99Ms: "p99 ms",
  masterCores: "master's cores",
  masterMiB: "master's MiB",
  failoverSeconds: "s from kill to launch",
  returnSeconds: "s until all are back",
};

function details(figures: Figures): string[] {
  const show = (name: string, digits = 0): string =>
    (figures[name] ?? NaN).toLocaleString("en-US", { maximumFractionDigits: digits });
  return [
    `${show("tasks")} tasks ran once each, on ${show("agentsUsed")} agents, ${show("running")} at a time.`,
    `The master handled ${show("framesPerSecond")} frames a second. NATS used ${show("natsCores", 2)} cores, the emulator ${show("emulatorCores", 2)}.`,
    `Under that load, status took ${show("statusMs")} ms, and the list of all agents ${show("listSeconds", 1)} s.`,
    `Tasks asked for between the kill and the last agent's return waited ${show("recoveryP50Ms")} ms at p50, ${show("recoveryP99Ms")} ms at p99.`,
    `A launch that the kill cut off waits for its agent. The longest wait of all was ${show("longestWaitSeconds", 1)} s.`,
    `Needless elections: ${show("falseElections")}. Live peers taken for silent: ${show("falseSilences")}.`,
  ];
}

export const run: Benchmark = async ({ agents = AGENTS, seconds = SECONDS, rate }) => {
  const askedPerSecond = rate ?? Math.min(RATE, agents / AGENTS_PER_LAUNCH);
  if (agents < MIN_AGENTS) throw new Error(`--agents must be at least ${MIN_AGENTS}.`);
  const built: { Emulator: typeof Emulator } = await import(bundle("emulator"));
  const figures = await withCluster(
    ["--masters", "2", "--agents", "0"],
    async (api, _, { dir }) => {
      const emulator = await built.Emulator.join(dir);
      const run = { api, dir, emulator, agents, rate: askedPerSecond };
      return measure(run, seconds).finally(() => emulator.close());
    },
  );
  const report = await compare({
    title: `${agents.toLocaleString("en-US")} agents, ${FRAMEWORKS} frameworks, ${askedPerSecond} tasks a second of ${TASK_MS / 1000} s each`,
    columns: COLUMNS,
    contenders: { allot: () => figures },
    targets: [
      { figure: "registerSeconds", atMost: 60 },
      // Tasks arrive at random, so the count in one run is a little off the rate.
      { figure: "launchesPerSecond", atLeast: 0.99 * askedPerSecond },
      { figure: "p99Ms", atMost: 1000 },
      { figure: "masterMiB", atMost: 2048 },
      { figure: "failoverSeconds", atMost: 10 },
      ...(agents <= 50_000 ? [{ figure: "returnSeconds", atMost: 10 }] : []),
    ],
    rounds: 1,
    settings: { agents, frameworks: FRAMEWORKS, seconds, askedPerSecond },
  });
  return { ...report, text: [report.text, "", ...details(figures)].join("\n") };
};
