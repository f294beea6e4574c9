/** A cluster, a browser and a page, which the tests of one file share. */
import type { Browser, BrowserContextOptions, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from "vitest";
import { Api } from "../../src/client/api.ts";
import { type Endpoint, locate } from "../../src/client/locate.ts";
import { findChromium, launchBrowser, signedInPage } from "../support/browser.ts";
import type { TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

export const CHROMIUM = findChromium() ? [] : ["chromium"];
export const SLEEPS = { command: ["sleep", "600"] };

export interface Site {
  cluster: TestCluster;
  endpoint: Endpoint;
  api: Api;
  browser: Browser;
  page: Page;
}

/** `ready` is given the parts once they are up. */
export function shareSite(start: () => Promise<TestCluster>, ready: (site: Site) => unknown) {
  const site = {} as Site;
  const mishaps: string[] = [];

  /** Notes what no page of the dashboard may ever do. */
  function watch(watched: Page): Page {
    watched.setDefaultTimeout(60_000);
    watched.on("dialog", (dialog) => mishaps.push(`alert ${dialog.message()}`));
    watched.on("pageerror", (error) => mishaps.push(`threw ${error.stack}`));
    watched.on("console", (message) => {
      const isRefusal = message.text().startsWith("Failed to load resource");
      if (message.type() === "error" && !isRefusal) mishaps.push(message.text());
    });
    watched.on("request", (request) => {
      const { origin } = new URL(request.url());
      if (origin !== site.cluster.url) mishaps.push(`asked ${request.url()}`);
    });
    return watched;
  }

  beforeAll(async () => {
    [site.cluster, site.browser] = await Promise.all([start(), launchBrowser()]);
    site.endpoint = await locate({ env: site.cluster.env });
    site.api = new Api(site.endpoint);
    site.page = watch(await site.browser.newPage());
    await ready(site);
  });

  afterEach(async ({ task }) => {
    if (task.result?.state === "fail") console.error(await site.page.innerText("body"));
    for await (const { id, endedAt } of site.api.listJobs())
      if (!endedAt) await site.api.cancelJob(id);
    expect([...new Set(mishaps.splice(0))]).toEqual([]);
  });

  afterAll(async () => {
    site.api?.close();
    await Promise.all([site.browser?.close(), site.cluster?.close()]);
  });

  const button = (name: string, on = site.page) => on.getByRole("button", { name, exact: true });
  const submit = async (job: object) => (await site.api.submit({ grace: "0s", ...job })).id;
  return {
    watch,
    button,
    submit,
    visit: (address: string, on = site.page) => on.goto(`${site.cluster.url}/#/${address}`),
    shows: (text: string | RegExp, on = site.page) => on.getByText(text).first().waitFor(),
    link: (name: string | RegExp) => site.page.getByRole("link", { name, exact: true }),
    region: (name: string, on = site.page) => on.getByRole("region", { name, exact: true }),
    hasState: (state: string) =>
      site.page.locator(`[aria-label=Summary] dd [data-state=${state}]`).waitFor(),
    untilRunning: (id: string) =>
      until(async () => (await site.api.showJob(id)).state === "running", `job ${id} to run`),
    finished: async (job: object) => (await site.api.waitJob(await submit(job))).id,

    /** By the keyboard, with these fields filled in. */
    async confirm(action: string, fields: Record<string, string> = {}) {
      await button(action).press("Enter");
      const dialog = site.page.getByRole("dialog");
      for (const [label, text] of Object.entries(fields)) await dialog.getByLabel(label).fill(text);
      await dialog.getByRole("button", { name: action }).press("Enter");
    },

    /** Another page, with a session of its own, for the length of a test. */
    async open(options: BrowserContextOptions = {}, token = site.endpoint.token) {
      const page = watch(await signedInPage(site.browser, { ...site.endpoint, token }, options));
      onTestFinished(() => page.close());
      return page;
    },
  };
}
