/**
 * Usage: npx tsx scripts/screenshot.ts [DIR]
 *
 * Puts work on a real local cluster for two minutes, and writes docs/images/dashboard.png. With DIR, it
 * also writes every view there: light, dark, and as on a phone.
 */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { BrowserContextOptions } from "playwright-core";
import { withCluster } from "../bench/support/cluster.ts";
import type { Api } from "../src/client/api.ts";
import type { Endpoint } from "../src/client/locate.ts";
import { launchBrowser, signedInPage } from "../test/support/browser.ts";

const BEAT_MS = 10_000;
const SETTLE_MS = 2500;
const LIGHT = { viewport: { width: 1280, height: 915 } };
const LOOKS: Record<string, BrowserContextOptions> = {
  light: LIGHT,
  dark: { ...LIGHT, colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 1300 }, isMobile: true, hasTouch: true },
};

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
  await submit({ name: "nightly-checks", role: "web", command: check, array: "1-8" });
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

async function shoot(endpoint: Endpoint, look: BrowserContextOptions, files: [string, string][]) {
  const browser = await launchBrowser();
  try {
    const page = await signedInPage(browser, endpoint, look);
    for (const [path, address] of files) {
      await page.goto(`${endpoint.urls[0]}/#/${address}`);
      await page.reload();
      await page.locator("main:has(h1):not(:has(.loading))").waitFor();
      // The first answers come one after another, and the later ones together.
      await sleep(SETTLE_MS);
      await page.screenshot({ path });
      console.log(path);
    }
  } finally {
    await browser.close();
  }
}

const [dir] = process.argv.slice(2);
await withCluster(["--agents", "12", "--cpus", "12", "--mem", "64G"], async (api, endpoint) => {
  const views = Object.entries(await work(api));
  const readme = fileURLToPath(new URL("../docs/images/dashboard.png", import.meta.url));
  await shoot(endpoint, { ...LIGHT, deviceScaleFactor: 1.5 }, [[readme, ""]]);
  if (dir === undefined) return;
  mkdirSync(dir, { recursive: true });
  for (const [name, look] of Object.entries(LOOKS)) {
    const files = views.map(([view, to]): [string, string] => [
      join(dir, `${view}-${name}.png`),
      to,
    ]);
    await shoot(endpoint, look, files);
  }
});
