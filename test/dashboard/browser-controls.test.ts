/** GPUs, live use, holds, retries, files, schedules, rollouts, health and usage. */
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Locator, Page } from "playwright-core";
import { expect, test } from "vitest";
import type { Api } from "../../src/client/api.ts";
import { A100, installNvidiaSmi, setLoads, T4, uuidOf } from "../gpus/stand-in.ts";
import { signInLink } from "../support/browser.ts";
import { TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { CHROMIUM, SLEEPS, shareSite } from "./site.ts";

const CARDS = [A100, T4].map((model, minor) => {
  return { ...model, uuid: uuidOf(minor), minor, percent: 40, mib: 1024 };
});

async function start(): Promise<TestCluster> {
  const cluster = new TestCluster();
  cluster.env.PATH = installNvidiaSmi(cluster.root, CARDS);
  setLoads(cluster.root, CARDS);
  await cluster.ok(["up", "--embedded", "--cpus", "4", "--mem", "4G"]);
  return cluster;
}

describeWith("in a browser", CHROMIUM, () => {
  let cluster: TestCluster;
  let api: Api;
  let page: Page;
  const {
    visit,
    shows,
    link,
    button,
    region,
    hasState,
    submit,
    finished,
    untilRunning,
    confirm,
    open,
  } = shareSite(start, async (site) => {
    ({ cluster, api, page } = site);
    await page.goto(await signInLink(site.endpoint));
    await shows("No jobs yet.");
  });

  async function download(from: Locator) {
    const [saved] = await Promise.all([page.waitForEvent("download"), from.press("Enter")]);
    return { name: saved.suggestedFilename(), path: await saved.path() };
  }

  test("each GPU says who has it, and a task's use is plotted beside its request", async () => {
    const share = { ...SLEEPS, gpus: 0.25, gpuType: "a100", role: "vision" };
    const shares = [await submit(share), await submit({ ...share, gpus: 0.5 })];
    const command = "while :; do :; done";
    const whole = await submit({ command, gpus: 1, gpuType: "t4", cpus: 0.5, mem: "64M" });
    await page.getByRole("navigation", { name: "Views" }).getByText("GPUs").click();
    const [first, second] = [page.getByLabel("GPU 0"), page.getByLabel("GPU 1")];
    await first.getByText("25% free").waitFor();
    for (const id of shares)
      await first.getByText(new RegExp(`^job ${id} of \\S+ in vision`)).waitFor();
    await second.getByText(T4.model).waitFor();
    await second.getByRole("link", { name: `job ${whole}` }).click();

    await page.getByRole("navigation", { name: "Details" }).getByText("use").click();
    for (const [plot, used, asked] of [
      ["CPUs", /^used (0\.\d+|1)/, "requested 0.5"],
      ["Memory", /^used [\d.]+ MiB/, "requested 64 MiB"],
      ["GPUs", "used 0.4", "requested 1"],
      ["GPU memory", "used 1 GiB", "requested 15 GiB"],
    ]) {
      for (const text of [used, asked]) await region(plot).getByText(text).waitFor();
      await region(plot).locator("canvas").waitFor();
    }
  });

  test("a job is held and released, retried with more, and its files are downloaded", async () => {
    const command = "sleep 0.3; echo $ALLOT_CPUS > result.txt";
    const id = await submit({ command, timeLimit: "50ms", collect: ["*.txt"], begin: "1h" });
    await visit(`jobs/${id}`);
    await confirm("Hold");
    await region("Summary").getByText("on hold").waitFor();
    await api.updateJob(id, { begin: "now" });
    await confirm("Release");
    await hasState("failed");
    await confirm("Retry", { CPUs: "2", Memory: "128M", "Time limit": "1m" });
    await hasState("succeeded");
    expect((await api.showJob(id)).components).toMatchObject([
      { resources: { cpus: 2, mem: 128 }, timeLimitMs: 60_000 },
    ]);

    await link(/^files$/i).click();
    const { name, path } = await download(page.getByRole("button", { name: /^Download/ }));
    expect(name).toBe(`job-${id}-main-0.tar`);
    expect(`${execFileSync("tar", ["-xOf", path, "./result.txt"])}`).toBe("2\n");
  });

  test("a job that waits names what is in its way, and a change that would start it", async () => {
    const first = await submit({ ...SLEEPS, cpus: 3 });
    await untilRunning(first);
    const id = await submit({ ...SLEEPS, cpus: 2, onPreempt: "requeue" });
    await visit(`jobs/${id}`);
    const rows = region("Why it waits").getByRole("listitem");
    await rows
      .getByText(`with 1 CPU, it would start now: allot job update ${id} --cpus 1`)
      .waitFor();
    await rows
      .filter({ hasText: /^in its way/ })
      .getByRole("link", { name: `job ${first}` })
      .waitFor();
  });

  test("a failed application is retried", async () => {
    const components = { once: { command: "test $ALLOT_ATTEMPT = 2" } };
    const { id } = await api.submit({ type: "big-data", components });
    await visit(`jobs/${id}`);
    await hasState("failed");
    await confirm("Retry");
    await hasState("succeeded");
  });

  test("a rollout shows how far it is, and is rolled back", async () => {
    const gate = join(cluster.cwd, "gate");
    const version = (name: string) => {
      const web = {
        ...{ ...SLEEPS, service: true, count: 2, grace: "0s", env: { VERSION: name } },
        ready: { command: `test $VERSION$ALLOT_TASK_INDEX != new1 || test -e ${gate}` },
        update: { stableFor: "0s" },
      };
      return { type: "transactional", components: { web } };
    };
    const { id } = await api.submit(version("old"));
    await visit(`jobs/${id}`);
    await until(async () => (await api.why(id)).reasons.length === 0, "it to be ready");
    expect(await button("Roll back").count()).toBe(0);
    await api.services.roll(id, version("new"));
    await region("Rollout").getByText("The update to version 2 is under way.").waitFor();
    await region("Rollout").getByText("1 of 2 instances up to date").waitFor();
    writeFileSync(gate, "");
    await region("Rollout").getByText("The update to version 2 is done.").waitFor();
    await confirm("Roll back");
    await region("Rollout").getByText("The rollback to version 1 is done.").waitFor();
  });

  test("a schedule is listed with its last job, and removed", async () => {
    await api.addSchedule(
      "often",
      { cron: "* * * * * *", tz: "UTC" },
      { command: ["echo", "<b>"] },
    );
    await link("Schedules").click();
    await page.getByRole("row", { name: /^often .* UTC .* job \d+ skip echo '<b>'/ }).waitFor();
    await confirm("Remove");
    await shows("No schedules.");
  });

  test("a teammate and a read-only admin are offered only what they may do", async () => {
    const id = await submit({ ...SLEEPS, role: "lab", shared: true });
    await api.addSchedule("yearly", { cron: "0 3 1 1 *" }, SLEEPS);
    for (const [flags, offered] of [
      [["--user", "nobody", "--role", "lab"], ["Cancel job"]],
      [["--user", "nobody", "--admin", "--read-only"], []],
    ]) {
      const guest = await open({}, await cluster.ok(["token", "create", ...flags]));
      const buttons = async (view: string, sign: string | RegExp) => {
        await visit(view, guest);
        await shows(sign, guest);
        return guest.locator("main button").allTextContents();
      };
      expect(await buttons(`jobs/${id}`, /No output yet|The logs are empty/)).toEqual(offered);
      expect(await buttons("schedules", "yearly")).toEqual([]);
      expect(await buttons("agents?agent=agent-1", "Isolation")).toEqual([]);
    }
  });

  test("usage by month is saved as a table, in which a name is no formula", async () => {
    await finished({ command: ["true"], role: "007" });
    await visit("usage?by=role");
    const month = new Date().toISOString().slice(0, 7);
    await page.getByRole("row", { name: `${month} 007` }).waitFor();
    const { name, path } = await download(page.getByRole("button", { name: /as CSV$/ }));
    expect(name).toBe(`usage-${month.slice(0, 4)}-by-role.csv`);
    const [titles, ...rows] = readFileSync(path, "utf8").trimEnd().split("\r\n");
    expect(titles).toMatch(/^\uFEFF"Year","Month","Role","CPU hours",/);
    const cells = new Map(rows.map((row) => [row.split(",")[2], row.split(",")]));
    expect(cells.get(`"'007"`).slice(0, 2).map(Number)).toEqual(month.split("-").map(Number));
    const [{ gpuHours }] = (await api.usage({ by: "role" })).rows.filter(
      (it) => it.name === "vision",
    );
    expect(Number(cells.get('"vision"')[7])).toBeCloseTo(gpuHours.allocated, 5);
  });
});
