/** The dashboard in Chromium, on a small cluster and on one of 100,000 jobs and 5,000 agents. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Page } from "playwright-core";
import type { Api } from "../src/client/api.ts";
import { launchBrowser, signedInPage } from "../test/support/browser.ts";
import { Emulator } from "./scale/emulator.ts";
import { type Benchmark, median, until } from "./support/benchmark.ts";
import { withCluster } from "./support/cluster.ts";
import { compare, type Figures } from "./support/compare.ts";

const JOBS = 100_000;
const AGENTS = 5000;
/** The last of every twenty agents has GPUs. */
const SMALL = { jobs: 200, agents: 20 };
const SCHEDULES = 20;
const SAMPLES = 5;
const SUBMITTERS = 32;
/** As many as it shows. */
const TIMELINE_ATTEMPTS = 1000;
const WATCH_MS = 4000;
const MAX_DRAW_MS = 60_000;

/** Each view's address, and what is there only once it has drawn its data. */
function viewsOf(agents: number): Record<string, [address: string, selector: string]> {
  const map = `canvas[aria-label^="Map of ${(agents + 1).toLocaleString("en")} agents"]`;
  return {
    overviewMs: ["", `main:has(.uplot):has(tbody tr) ${map}`],
    jobsMs: ["jobs", "tbody tr:nth-child(50)"],
    searchMs: ["jobs?q=needle", 'tbody a[href="#/jobs/1"]'],
    mapMs: ["agents?by=zone", map],
    timelineMs: ["timeline", 'canvas[aria-label^="Timeline of"]'],
    agentMs: [`agents?agent=node-19`, `main:has(.devices) ${map}`],
    gpusMs: ["gpus", ".devices li"],
    logsMs: ["jobs/1", ".log span"],
    schedulesMs: ["schedules", "tbody tr:nth-child(20)"],
    usageMs: ["usage", "tbody tr"],
    healthMs: ["health", 'main:has([aria-label="Services"]) [aria-label^="Agents that"] tbody tr'],
  };
}

/**
 * The oldest job is the one that is searched for, and fills the timeline. It runs on the one real
 * agent, which then drains. The rest wait for a zone that no agent is in.
 */
async function fill(api: Api, jobs: number): Promise<void> {
  const ran = {
    name: "needle",
    command: ["echo", "found"],
    count: Math.min(jobs, TIMELINE_ATTEMPTS),
  };
  await api.waitJob((await api.submit(ran)).id, { timeoutMs: 120_000 });
  await api.drainAgent("agent-1");
  for (let at = 0; at < SCHEDULES; at++)
    await api.addSchedule(`leap-day-${at}`, { cron: "0 3 29 2 *" }, { command: ["true"] });
  let next = 1;
  const submit = async (): Promise<void> => {
    for (let job = next++; job < jobs; job = next++) {
      await api.submit({ name: `sweep-${job}`, command: ["true"], require: { zone: "none" } });
    }
  };
  await Promise.all(Array.from({ length: SUBMITTERS }, submit));
}

/** The part of one core that the page's own thread takes, in percent, while a view stays open. */
async function busyPercent(page: Page): Promise<number> {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  const busySeconds = async (): Promise<number> => {
    const { metrics } = await session.send("Performance.getMetrics");
    return metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN;
  };
  const before = await busySeconds();
  await sleep(WATCH_MS);
  const seconds = (await busySeconds()) - before;
  await session.detach();
  return (100 * seconds) / (WATCH_MS / 1000);
}

/** By the page's own clock, from the start of its loading until the first frame with `selector`. */
async function reloadMs(page: Page, selector: string): Promise<number> {
  await page.reload({ waitUntil: "commit" });
  return page.evaluate<number>(`new Promise(function look(resolve, reject) {
    if (document.querySelector(${JSON.stringify(selector)})) resolve(performance.now());
    else if (performance.now() > ${MAX_DRAW_MS}) reject(new Error("Not drawn: " + document.body.innerText));
    else requestAnimationFrame(() => look(resolve, reject));
  })`);
}

async function browse(page: Page, agents: number): Promise<Figures> {
  const { origin } = new URL(page.url());
  const figures: Record<string, number> = { busyPercent: 0 };
  for (const [name, [address, selector]] of Object.entries(viewsOf(agents))) {
    await page.goto(`${origin}/#/${address}`);
    const timesMs: number[] = [];
    while (timesMs.length < SAMPLES) timesMs.push(await reloadMs(page, selector));
    figures[name] = median(timesMs);
    figures.busyPercent = Math.max(figures.busyPercent ?? 0, await busyPercent(page));
  }
  return figures;
}

function measure({ jobs, agents }: typeof SMALL): Promise<Figures> {
  return withCluster(["--agents", "1"], async (api, endpoint, { dir }) => {
    await fill(api, jobs);
    const emulator = await Emulator.join(dir);
    const browser = await launchBrowser();
    try {
      emulator.addFrameworks();
      emulator.addAgents(agents);
      await until("the agents", async () => (await api.status()).readyAgents === agents, 120_000);
      emulator.setLoad(agents / 25);
      const page = await signedInPage(browser, endpoint, {
        viewport: { width: 1440, height: 900 },
      });
      const figures = await browse(page, agents);
      if (emulator.problem !== undefined) throw emulator.problem;
      return figures;
    } finally {
      await Promise.all([browser.close(), emulator.close()]);
    }
  });
}

export const run: Benchmark = ({ tasks: jobs = JOBS, agents = AGENTS }) =>
  compare({
    title: `The dashboard with ${SMALL.jobs} jobs on ${SMALL.agents} agents, and ${jobs} on ${agents}`,
    columns: {
      overviewMs: "overview ms",
      jobsMs: "jobs ms",
      searchMs: "search ms",
      mapMs: "map ms",
      timelineMs: "timeline ms",
      agentMs: "agent ms",
      gpusMs: "GPUs ms",
      logsMs: "logs ms",
      schedulesMs: "schedules ms",
      usageMs: "usage ms",
      healthMs: "health ms",
      busyPercent: "busiest view % CPU",
    },
    contenders: {
      small: () => measure(SMALL),
      large: () => measure({ jobs, agents }),
    },
    targets: Object.keys(viewsOf(agents)).map((figure) => ({
      figure,
      of: "large",
      times: ["small"],
      atMost: 3,
    })),
    rounds: 1,
    settings: { jobs, agents },
  });
