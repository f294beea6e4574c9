import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { expect, test } from "vitest";
import type { Api } from "../../src/client/api.ts";
import type { Endpoint } from "../../src/client/locate.ts";
import { TokenApi } from "../../src/client/tokens.ts";
import { connect } from "../../src/library/cluster.ts";
import { signedInPage, signInLink } from "../support/browser.ts";
import { allotBin, startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { CHROMIUM, shareSite } from "./site.ts";

const MARKUP = "<img src=x onerror=alert(1)>";

describeWith("in a browser", ["script", ...CHROMIUM], () => {
  let cluster: TestCluster;
  let endpoint: Endpoint;
  let api: Api;
  let browser: Browser;
  let page: Page;
  const { watch, visit, shows, link, button, hasState, submit, untilRunning, confirm } = shareSite(
    () => startTestCluster({ bus: "embedded", agents: 2, cpus: 1 }),
    (site) => ({ cluster, endpoint, api, browser, page } = site),
  );

  async function tabTo(text: string) {
    for (let presses = 0; presses < 40; presses++) {
      await page.keyboard.press("Tab");
      const focused = await page.evaluate(() => {
        const element = document.activeElement;
        return element.getAttribute("aria-label") ?? element.textContent;
      });
      if (focused.startsWith(text)) return;
    }
    throw new Error(`Tab never reaches ${text}`);
  }

  test("`status` on a terminal prints a link that signs in, once", async () => {
    const command = `${process.execPath} ${allotBin()} status`;
    const shown = execFileSync("script", ["-qec", command, "/dev/null"], { env: cluster.env });
    const [address, code] = /http\S+#sign-in=([\w-]+)/.exec(shown.toString());
    expect(await cluster.ok(["status"])).not.toContain("sign-in");

    await page.goto(address);
    await shows("No jobs yet.");
    expect(page.url()).toBe(`${cluster.url}/#/`);
    expect(cluster.logs(Infinity)).not.toContain(code);

    const second = watch(await browser.newPage());
    await second.goto(address);
    await shows("That link has been used already", second);
    await second.close();
  });

  test("its files need no token, come under a strict policy, and are sent once", async () => {
    const { headers } = await fetch(`${cluster.url}/?from=chat`);
    expect(headers.get("content-security-policy")).toMatch(
      /^default-src 'none'; script-src 'self';/,
    );
    expect(headers.get("content-encoding")).toBe("gzip");
    const status = async (path, headers = {}) =>
      (await fetch(cluster.url + path, { headers })).status;
    expect(await status("/", { "if-none-match": headers.get("etag") })).toBe(304);
    expect(await status("/assets/..%2Fallot.js")).toBe(404);
    expect(await status("/v1/dashboard/overview")).toBe(401);
  });

  test("a user watches a job run, reads its log, sees why another waits, and cancels it", async () => {
    await link("Jobs").click();
    const gate = join(cluster.cwd, "gate");
    const command = `echo '<b>first</b>'; until [ -e ${gate} ]; do sleep 0.05; done; printf '1%%\\r\\033[1msecond\\033[0m\\n' >&2; sleep 600`;
    await submit({ name: MARKUP, command });
    const row = page.getByRole("row").filter({ hasText: MARKUP });
    await row.getByText("running").waitFor();
    await link(MARKUP).click();
    await page.getByRole("heading", { name: MARKUP }).waitFor();
    await shows("Following");
    writeFileSync(gate, "");
    await page.locator(".log .stderr").waitFor();
    expect(await page.locator(".log span").allTextContents()).toEqual(["<b>first</b>", "second"]);
    expect(await page.locator("main img, main b").count()).toBe(0);

    const gang = await submit({ name: "pair", command: ["true"], gang: 2 });
    await link("Sharing").click();
    await page.getByRole("region", { name: "Holds" }).getByText(`job ${gang}`).click();
    const { reasons } = await api.why(gang);
    await page
      .getByRole("region", { name: "Why it waits" })
      .getByText(reasons[0].message)
      .waitFor();
    await confirm("Cancel job");
    await hasState("cancelled");
    expect((await api.showJob(gang)).state).toBe("cancelled");
  });

  test("a failed job is retried, and its new output follows, apart from the old", async () => {
    const id = await submit({ command: 'echo "try $ALLOT_ATTEMPT"; test $ALLOT_ATTEMPT = 2' });
    await api.waitJob(id);
    await visit(`jobs/${id}`);
    await shows("End of output");
    await confirm("Retry");
    await hasState("succeeded");
    await page.getByRole("log").getByText("try 2").waitFor();
    const rows = await page.locator(".log > *").allTextContents();
    expect(rows).toEqual(["Attempt 1", "try 1", "Attempt 2", "try 2"]);
  });

  test("a log keeps its last lines, however many were written", async () => {
    const gate = join(cluster.cwd, "flood");
    const command = `echo ready; until [ -e ${gate} ]; do sleep 0.05; done; seq 2000000`;
    await visit(`jobs/${await submit({ command })}`);
    await page.getByRole("log").waitFor();
    writeFileSync(gate, "");
    await shows("End of output");
    const lines = await page.locator(".log span").allTextContents();
    expect(lines).toEqual(Array.from({ length: 2000 }, (_, at) => `${1_998_001 + at}`));
    expect(await page.locator(".log > *").first().textContent()).toMatch(
      /earlier lines .* left out/i,
    );
  });

  test("filters are in the address, and the back button works", async () => {
    await visit("jobs");
    await page.getByRole("navigation", { name: "State" }).getByText("cancelled").click();
    await page.getByLabel("Name or id").fill("PAIR");
    await link(MARKUP).waitFor({ state: "detached" });
    expect(page.url()).toContain("#/jobs?state=cancelled&q=PAIR");
    await page.reload();
    await link(/^pair/).click();
    await hasState("cancelled");
    await page.goBack();
    await link(/^pair/).waitFor();
    expect(await page.getByLabel("Name or id").inputValue()).toBe("PAIR");
    await page.goBack();
    await link(MARKUP).waitFor();
    await visit("jobs/999");
    await shows(/no job 999/i);
  });

  test("the keyboard alone finds a job, cancels it, and opens an agent on the map", async () => {
    await submit({ name: "by-keys", command: ["sleep", "600"] });
    await visit("jobs");
    await link("by-keys").waitFor();
    await page.keyboard.type("/by-k");
    await link(MARKUP).waitFor({ state: "detached" });
    for (const [next, sign] of [
      ["by-keys", button("Cancel job")],
      ["Cancel job", page.getByRole("dialog")],
      ["Cancel job", page.locator("dd [data-state=cancelled]")],
    ]) {
      await tabTo(next);
      await page.keyboard.press("Enter");
      await sign.waitFor();
    }
    await visit("agents");
    await page.getByLabel("Map of 2 agents").waitFor();
    await tabTo("Map of 2 agents");
    for (const agent of ["agent-1", "agent-2"]) {
      await page.keyboard.press("ArrowRight");
      await page.getByRole("status").getByText(agent).waitFor();
    }
    await page.keyboard.press("Enter");
    await page.getByRole("region", { name: "agent-2" }).getByText("Isolation").waitFor();
  });

  test("a job's timeline shows a requeue and a suspension, and an agent's what runs there", async () => {
    const sleep = { command: ["sleep", "600"] };
    const victims = [];
    for (const onPreempt of ["requeue", "suspend"]) {
      victims.push(await submit({ ...sleep, onPreempt }));
      await untilRunning(victims.at(-1));
    }
    await untilRunning(await submit({ ...sleep, name: "urgent", interactive: true, gang: 2 }));
    for (const [victim, state] of [
      [victims[0], "preempted"],
      [victims[1], "suspended"],
    ]) {
      await visit(`jobs/${victim}?tab=timeline`);
      await shows(`Job ${victim}`);
      await page.getByLabel("Timeline of 1 attempt, 1 preempted").press("End");
      await page.locator(`.tip [data-state=${state}]`).waitFor();
    }
    for (const agent of ["agent-1", "agent-2"]) {
      await visit(`agents?agent=${agent}`);
      await page.getByRole("heading", { name: agent }).waitFor();
      await page.getByLabel(/^Timeline of/).press("End");
      await page.locator(".tip", { hasText: "urgent" }).getByText(`on ${agent}`).waitFor();
    }
    await link("Overview").click();
    await page.getByRole("img", { name: "uses 100%, and is entitled to 100%" }).waitFor();
    await page
      .getByRole("img", { name: /CPUs in use over time/ })
      .locator("canvas")
      .waitFor();
  });

  test("an offer shows for as long as its framework does not answer", async () => {
    const library = await connect({ url: cluster.url, token: endpoint.token });
    const driver = await library.framework({ name: "ponderer" }, { offers() {} });
    driver.demand({ id: "one", resources: { cpus: 1 }, count: 1 });
    await visit("sharing");
    const offers = page.getByRole("region", { name: "Outstanding offers" });
    await offers.getByRole("row", { name: /ponderer.*agent-\d 1 CPU/ }).waitFor();
    await driver.stop();
    await shows("No offer is outstanding.");
    await library.close();
  });

  test("an application has a graph and a placement, and every view fits a dark phone", async () => {
    const tier = { command: ["sleep", "600"], service: true, cpus: 0.25, grace: "0s" };
    const components = {
      db: { ...tier, ports: ["sql"] },
      web: { ...tier, count: 2, calls: ["db"] },
    };
    const { id } = await api.submit({ name: "w".repeat(100), type: "transactional", components });
    const look = { viewport: { width: 360, height: 740 }, colorScheme: "dark" };
    const phone = watch(await signedInPage(browser, endpoint, look));
    await visit(`jobs/${id}`, phone);
    await phone.getByRole("img", { name: "web calls db" }).waitFor();
    await phone
      .getByLabel("Placement")
      .getByText(/^agent-/)
      .first()
      .waitFor();
    expect(await phone.locator(".instance a").allTextContents()).toEqual([
      "db.0",
      "web.0",
      "web.1",
    ]);
    for (const address of ["", `jobs/${id}`, "jobs", "agents", "sharing", "timeline"]) {
      const title = await phone.title();
      await visit(address, phone);
      await until(async () => (await phone.title()) !== title, `the view ${address}`);
      await until(async () => (await phone.locator(".loading").count()) === 0, "its data");
      const width = await phone.evaluate(() => document.documentElement.scrollWidth);
      expect(width, address).toBeLessThanOrEqual(360);
    }
    const ground = await phone.evaluate(
      () => getComputedStyle(document.documentElement).backgroundColor,
    );
    expect(Math.max(...ground.match(/\d+/g).map(Number))).toBeLessThan(50);
    await phone.close();
  });

  test("another user signs in with a token, may only look, and is out once it is revoked", async () => {
    const id = await submit({ name: "private", command: ["sleep", "612"] });
    const tokens = new TokenApi(endpoint);
    const made = await tokens.create({ user: "nobody" });
    const guest = watch(await browser.newPage());
    await visit(`jobs/${id}?tab=logs`, guest);
    for (const [typed, answer] of [
      ["wrong", "The cluster does not know this token."],
      [made.token, /and admins may read the output/],
    ]) {
      await guest.getByLabel("Or paste a token").fill(typed);
      await button("Sign in", guest).click();
      await shows(answer, guest);
    }
    expect(await guest.locator("main button").count()).toBe(0);
    expect(await guest.content()).not.toContain("sleep 612");
    expect(await guest.evaluate(() => JSON.stringify(localStorage))).not.toContain(made.token);
    await visit("agents?agent=agent-1", guest);
    await shows("Isolation", guest);
    expect(await guest.locator("main button").count()).toBe(0);
    await tokens.revoke(made.id);
    await shows("Your session has ended", guest);
    tokens.close();
    await guest.close();
  });

  test("a hidden tab asks for nothing", async () => {
    const tab = watch(await browser.newPage());
    await tab.clock.install();
    await tab.goto(await signInLink(endpoint));
    await shows("Newest jobs", tab);
    const hide = (value) =>
      tab.evaluate((value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
      }, value);
    await hide(true);
    await tab.clock.runFor(1000);
    await tab.evaluate(() => {
      const { fetch } = window;
      window.asked = 0;
      window.fetch = (...args) => ++window.asked && fetch(...args);
    });
    await tab.clock.runFor(60_000);
    expect(await tab.evaluate("asked")).toBe(0);
    await hide(false);
    await until(() => tab.evaluate("asked"), "the tab to wake");
    await tab.close();
  });

  test("it says when it has lost the cluster, and recovers with its history; signing out ends the session", async () => {
    const history = async () => {
      const headers = { authorization: `Bearer ${cluster.token}` };
      return (await fetch(`${cluster.url}/v1/dashboard/use`, { headers })).json();
    };
    const before = await until(async () => {
      const { times } = await history();
      return times.length > 1 && times.slice(0, -1);
    }, "a sample of use");
    await visit("jobs");
    await link(MARKUP).waitFor();
    await cluster.ok(["down"]);
    await page.getByRole("alert").getByText("Lost the cluster.").waitFor();
    expect(await link(MARKUP).count()).toBe(1);
    await cluster.ok(["up"]);
    await submit({ name: "afterwards", command: ["true"] });
    await link("afterwards").waitFor();
    await page.getByRole("alert").waitFor({ state: "detached" });
    const after = await until(async () => {
      const { times, isWhole } = await history();
      return isWhole && times;
    }, "the stored history");
    expect(after.slice(0, before.length)).toEqual(before);

    const session = await page.evaluate(() => Object.values(localStorage)[0]);
    const ask = () =>
      fetch(`${cluster.url}/v1/status`, { headers: { authorization: `Bearer ${session}` } });
    expect((await ask()).status).toBe(200);
    await button("Sign out").click();
    await page.getByLabel("Or paste a token").waitFor();
    await until(async () => (await ask()).status === 401, "the session to end");
  });
});
