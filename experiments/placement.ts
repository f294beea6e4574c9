/** A request chain and a word count, each under both placement rules, on real agents and links. */
import { fileURLToPath } from "node:url";
import type { JobFile } from "../src/job-file/job.ts";
import { APP_TYPES, type AppType } from "../src/protocol/applications.ts";
import { barChart } from "../src/simulator/charts.ts";
import { addressOf, HUB, type Link, until } from "./placement/network.ts";
import { AGENTS, type Testbed, withTestbed } from "./placement/testbed.ts";
import { type Experiment, wholeFlag } from "./support/experiment.ts";
import { figure, tableOf } from "./support/table.ts";

/** Light enough that the links set the time, and not the few CPUs that all agents share. */
const REQUESTS_PER_SECOND = 15;
const STORE_PORT = 8000;
/** The agents share one machine. Their readings of it must agree, or one would look busier. */
const SAME_LOAD = 0.15;

const RULES: Record<AppType, string> = {
  transactional: "transactional (SAL)",
  "big-data": "big-data (SAF)",
  auto: "auto (first run)",
};

interface Options {
  readonly delay: number;
  readonly rate: number;
  readonly seconds: number;
}

interface Run {
  readonly type: AppType;
  /** How many agents it was placed on. */
  readonly agents: number;
  /** What `auto` found. */
  readonly inferred: string | null;
}

interface Result {
  readonly link: Link;
  readonly chain: (Run & { meanMs: number; medianMs: number; p99Ms: number })[];
  readonly wordCount: (Run & { mibPerSecond: number })[];
  /** How many times better the matching rule does: by mean response time, and by throughput. */
  readonly gains: { readonly chain: number; readonly wordCount: number };
}

function program(name: string, ...args: (string | number)[]): string[] {
  const path = fileURLToPath(new URL(`placement/${name}.mjs`, import.meta.url));
  return [process.execPath, path, ...args.map(String)];
}

async function submitWhenCalm(testbed: Testbed, file: JobFile): Promise<string> {
  await until("the agents to measure the same load", async () => {
    const loads = (await testbed.agents()).map(({ measured }) => measured?.cpus ?? 0);
    return Math.max(...loads) - Math.min(...loads) <= SAME_LOAD;
  });
  return testbed.submit(file);
}

async function conclude(testbed: Testbed, id: string, type: AppType): Promise<Run> {
  const agents = new Set((await testbed.tasks(id)).map(({ agent }) => agent)).size;
  const { inferred } = await testbed.job(id);
  await testbed.finish(id);
  return { type, agents, inferred: inferred?.type ?? null };
}

async function runChain(testbed: Testbed, type: AppType, { seconds }: Options) {
  const tier = (name: string, calls: string[]) => ({
    ...{ command: program("shop", name), calls },
    ...{ service: true, ports: ["http"], ready: { tcp: "http" } },
  });
  const components = { web: tier("web", ["app"]), app: tier("app", ["db"]), db: tier("db", []) };
  const id = await submitWhenCalm(testbed, { type, components });
  const web = await until("the shop", async () => {
    const [task] = await testbed.tasks(id);
    return task?.state === "running" && task.reason === null && task.addresses.http;
  });
  const load = program("shop", "load", `http://${web}`, REQUESTS_PER_SECOND, seconds);
  const times: number[] = JSON.parse(await testbed.run(...load));
  times.sort((a, b) => a - b);
  const at = (part: number): number => times[Math.floor(part * times.length)] as number;
  const meanMs = times.reduce((sum, ms) => sum + ms) / times.length;
  return { ...(await conclude(testbed, id, type)), meanMs, medianMs: at(0.5), p99Ms: at(0.99) };
}

async function runWordCount(testbed: Testbed, type: AppType, { rate, seconds }: Options) {
  const mib = Math.ceil((seconds * rate) / 8);
  const command = program("words", "count", `http://${addressOf(HUB)}:${STORE_PORT}`, mib);
  const id = await submitWhenCalm(testbed, { type, command, count: AGENTS });
  await testbed.allot("wait", id);
  const lines = (await testbed.allot("logs", id)).match(/\{.*\}/g) ?? [];
  const workers: { bytes: number; startedAt: number; endedAt: number }[] = lines.map((line) =>
    JSON.parse(line),
  );
  if (workers.length !== AGENTS) throw new Error(`only ${workers.length} workers have reported`);
  const tookMs =
    Math.max(...workers.map(({ endedAt }) => endedAt)) -
    Math.min(...workers.map(({ startedAt }) => startedAt));
  const allMib = workers.reduce((sum, { bytes }) => sum + bytes, 0) / 2 ** 20;
  return { ...(await conclude(testbed, id, type)), mibPerSecond: (1000 * allMib) / tookMs };
}

async function run(options: Options): Promise<Result> {
  const link = { delayMs: options.delay, megabits: options.rate };
  const chain: Result["chain"] = [];
  const wordCount: Result["wordCount"] = [];
  await withTestbed(link, async (testbed) => {
    testbed.network.start(HUB, "store", program("words", "store", addressOf(HUB), STORE_PORT));
    for (const type of APP_TYPES) chain.push(await runChain(testbed, type, options));
    for (const type of APP_TYPES) wordCount.push(await runWordCount(testbed, type, options));
  });
  const of = <Row extends Run>(rows: Row[], type: AppType): Row =>
    rows.find((row) => row.type === type) as Row;
  const gains = {
    chain: of(chain, "big-data").meanMs / of(chain, "transactional").meanMs,
    wordCount: of(wordCount, "big-data").mibPerSecond / of(wordCount, "transactional").mibPerSecond,
  };
  return { link, chain, wordCount, gains };
}

export const placement: Experiment<Options, Result> = {
  name: "placement",
  about: "SAL against SAF, with real programs on agents in network namespaces (needs root)",
  flags: [
    wholeFlag("--delay <ms>", "of each agent's link, each way", 5),
    wholeFlag("--rate <mbit>", "of each agent's link, each way, in Mbit/s", 16),
    wholeFlag("--seconds <n>", "of load, and of data for each worker at the full rate", 10),
  ],
  run,
  tables: ({ link, chain, wordCount, gains }) => [
    tableOf(chain, {
      "Request chain": ({ type }) => RULES[type],
      Agents: ({ agents }) => figure(agents),
      "Mean, ms": ({ meanMs }) => figure(meanMs, 1),
      "Median, ms": ({ medianMs }) => figure(medianMs, 1),
      "p99, ms": ({ p99Ms }) => figure(p99Ms, 1),
      Inferred: ({ inferred }) => inferred ?? "",
    }),
    tableOf(wordCount, {
      "Word count": ({ type }) => RULES[type],
      Agents: ({ agents }) => figure(agents),
      "MiB/s": ({ mibPerSecond }) => figure(mibPerSecond, 2),
      Inferred: ({ inferred }) => inferred ?? "",
    }),
    [
      ["Each link, each way", "Chain: SAL's gain", "Word count: SAF's gain"],
      [
        `${link.delayMs} ms, ${link.megabits} Mbit/s`,
        `${figure(gains.chain, 1)} times`,
        `${figure(gains.wordCount, 1)} times`,
      ],
    ],
  ],
  plot: ({ gains }) =>
    barChart({
      title: "Placing by type",
      xLabel: "Application",
      yLabel: "Speed, relative to the other rule",
      categories: ["Request chain", "Word count"],
      bars: [
        { name: RULES.transactional, values: [gains.chain, 1] },
        { name: RULES["big-data"], values: [1, gains.wordCount] },
      ],
    }),
};
