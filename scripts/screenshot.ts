/**
 * Usage: npx tsx scripts/screenshot.ts [DIR]
 *
 * Puts work on a real local cluster for two minutes, and writes docs/images/dashboard.png. With DIR, it
 * also writes every view there: on a desktop and on a phone, light and dark.
 */
import { spawn } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Page } from "playwright-core";
import { allotBin, type Local, withCluster } from "../bench/support/cluster.ts";
import type { Api } from "../src/client/api.ts";
import { launchBrowser, signedInPage } from "../test/support/browser.ts";

const BEAT_MS = 10_000;
const SETTLE_MS = 2500;
const DESKTOP = { viewport: { width: 1280, height: 915 } };
const PHONE = { viewport: { width: 390, height: 1300 }, isMobile: true, hasTouch: true };

/** Tasks that only sleep, each for a time of its own. */
function sleepers(name: string, role: string, seconds: number, more: object): object {
  const command = `echo "shard $ALLOT_TASK_INDEX"; sleep $((${seconds} + ALLOT_TASK_INDEX * 7 % ${seconds}))`;
  return { name, role, command, cpus: 2, mem: "4G", timeLimit: "10m", grace: "1s", ...more };
}

function service(count: number, calls: string[]): object {
  return { command: "sleep 900", service: true, ports: ["http"], mem: "2G", count, calls };
}

/** Returns the addresses of the views that show it best. */
async function work(api: Api): Promise<Record<string, string>> {
  const submit = async (job: object): Promise<string> => (await api.submit(job)).id;
  await api.setRole("genomics", { weight: 2 });
  await api.setRole("vision", { weight: 2, guarantee: { cpus: 32 } });
  const components = {
    front: service(3, ["cart", "search"]),
    cart: service(2, ["db"]),
    search: service(2, ["db", "cache"]),
    db: { ...service(1, []), cpus: 4 },
    cache: service(1, []),
  };
  const shop = await submit({ name: "shop", role: "web", type: "transactional", components });
  await sleep(BEAT_MS);
  await submit(sleepers("index-reference", "genomics", 12, { array: "1-12" }));
  const check = 'echo "checking $ALLOT_TASK_INDEX"; sleep 3; test $ALLOT_TASK_INDEX != 5';
  const checks = await submit({
    name: "nightly-checks",
    role: "web",
    command: check,
    array: "1-8",
  });
  await sleep(2 * BEAT_MS);
  const align = await submit(sleepers("align-reads", "genomics", 24, { array: "1-200" }));
  await sleep(2 * BEAT_MS);
  await submit(sleepers("ocean-ensemble", "climate", 20, { array: "1-90", onPreempt: "requeue" }));
  await sleep(3 * BEAT_MS);
  await submit(sleepers("augment-images", "vision", 40, { array: "1-64", mem: "8G" }));
  await sleep(2 * BEAT_MS);
  const epochs = 'for i in $(seq 900); do echo "epoch $i"; echo "slow batch" >&2; sleep 1; done';
  const notebook = await submit({
    ...{ name: "notebook", role: "vision", command: epochs },
    ...{ cpus: 6, mem: "8G", interactive: true },
  });
  const gang = await submit(sleepers("coupled-model", "physics", 60, { gang: 4, cpus: 8 }));
  await sleep(2 * BEAT_MS);
  return {
    overview: "",
    failed: `jobs/${checks}`,
    usage: "usage?by=role",
    jobs: "jobs",
    agents: "agents?agent=agent-3",
    sharing: "sharing",
    timeline: "timeline",
    application: `jobs/${shop}`,
    gang: `jobs/${gang}`,
    logs: `jobs/${notebook}`,
    tasks: `jobs/${align}?tab=tasks`,
    preemptions: `jobs/${align}?tab=timeline`,
  };
}

/** What is no everyday sight, and so comes after the picture for the README. */
async function rareWork(api: Api, local: Local): Promise<Record<string, string>> {
  const submit = async (job: object): Promise<string> => (await api.submit(job)).id;
  await api.cancelJobs({ name: "ocean-ensemble" });
  const machine = ["--cpus", "1", "--mem", "8G", "--gpus", "4", "--gpu-type", "A100"];
  const agent = spawn(
    process.execPath,
    [allotBin(), "agent", "start", "--name", "gpu-1", ...machine],
    {
      stdio: "ignore",
      env: { PATH: process.env.PATH, ALLOT_DIR: local.dir },
    },
  );
  process.once("exit", () => agent.kill());
  agent.unref();
  const small = { command: "sleep 900", cpus: 0.1, mem: "64M", grace: "1s" };
  const learn = [process.execPath, "-e", "setInterval(() => Buffer.alloc(4e6, 1), 100)"];
  const train = await submit({
    ...small,
    name: "train",
    role: "vision",
    gpus: 2,
    command: learn,
    mem: "128M",
  });
  await submit({ ...small, name: "serve", role: "web", gpus: 0.25, count: 3 });
  const command = "seq 3000; echo $ALLOT_TASK_INDEX > part.txt; test $ALLOT_ATTEMPT = 2";
  const parts = await submit({ ...small, command, count: 3, collect: ["*.txt"], retries: 1 });
  const web = (env: object) => {
    const instances = { ...small, service: true, count: 3, env, update: { stableFor: "1h" } };
    return { name: "site", role: "web", type: "transactional", components: { web: instances } };
  };
  const site = await submit(web({}));
  await api.addSchedule("nightly-backup", { cron: "0 3 * * *" }, { command: ["make", "backup"] });
  await api.addSchedule("poll", { cron: "*/5 * * * * *" }, { ...small, role: "web" });
  await sleep(BEAT_MS);
  await api.services.roll(site, web({ RELEASE: "2" }));
  await api.drainAgent("agent-3", "2h");
  return {
    use: `jobs/${train}?tab=use`,
    gpus: "gpus",
    "gpu-agent": "agents?agent=gpu-1",
    schedules: "schedules",
    health: "health",
    rollout: `jobs/${site}`,
    attempts: `jobs/${parts}?task=1`,
    files: `jobs/${parts}?tab=files`,
  };
}

async function show(page: Page, address: string): Promise<void> {
  await page.goto(`${new URL(page.url()).origin}/#/${address}`);
  // The first answers come one after another, and the later ones together.
  await sleep(SETTLE_MS);
  await page.locator("main:has(h1):not(:has(.loading))").waitFor();
}

async function shootAll(page: Page, views: Record<string, string>, prefix: string): Promise<void> {
  for (const [view, address] of Object.entries(views)) {
    await show(page, address);
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      const path = `${prefix}-${view}-${colorScheme}.png`;
      await page.screenshot({ path });
      console.log(path);
    }
  }
}

const [dir] = process.argv.slice(2);
const MACHINES = ["--agents", "12", "--cpus", "12", "--mem", "64G"];
await withCluster(MACHINES, async (api, endpoint, local) => {
  const views = await work(api);
  const browser = await launchBrowser();
  try {
    const sharp = await signedInPage(browser, endpoint, { ...DESKTOP, deviceScaleFactor: 1.5 });
    const path = fileURLToPath(new URL("../docs/images/dashboard.png", import.meta.url));
    await show(sharp, "");
    await sharp.screenshot({ path });
    await sharp.close();
    if (dir === undefined) return;
    mkdirSync(dir, { recursive: true });
    Object.assign(views, await rareWork(api, local));
    const shooting = Object.entries({ desktop: DESKTOP, phone: PHONE }).map(async ([name, look]) =>
      shootAll(await signedInPage(browser, endpoint, look), views, join(dir, name)),
    );
    await Promise.all(shooting);
  } finally {
    await browser.close();
  }
});
