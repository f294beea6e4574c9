/** No view says what is false, or cuts anything without saying so. */
import { userInfo } from "node:os";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import type { Api } from "../../src/client/api.ts";
import { pidOf } from "../cluster/support.ts";
import { signInLink } from "../support/browser.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { describeWith, until } from "../support/wait.ts";
import { CHROMIUM, SLEEPS, shareSite } from "./site.ts";

/** The text of whatever is hidden, clipped, or beyond the edge of the screen. */
function cutTexts(page: Page): Promise<string[]> {
  return page.evaluate(() => {
    const isCut = (element) => {
      const { right, width } = element.getBoundingClientRect();
      const isHidden = width === 0 && element.matches("td:not([data-none])");
      const isClipped = element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1;
      return isHidden || isClipped || right > innerWidth;
    };
    const all = [...document.querySelectorAll("body *:not(.unseen, .skip, svg *, option)")];
    return all
      .filter((one) => one.textContent && isCut(one))
      .map((one) => one.outerHTML.slice(0, 200));
  });
}

describeWith("in a browser", ["nats-server", ...CHROMIUM], () => {
  let cluster: TestCluster;
  let api: Api;
  let page: Page;
  const { visit, shows, link, button, region, submit, finished, untilRunning, confirm, open } =
    shareSite(
      () => startTestCluster({ agents: 1, cpus: 4 }),
      async (site) => {
        ({ cluster, api, page } = site);
        await page.goto(await signInLink(site.endpoint));
        await shows("No jobs yet.");
      },
    );
  const lines = () => page.locator(".log span").allTextContents();
  const marks = () => page.locator(".log .mark").allTextContents();

  test("the errors of a large array are shown, with which tasks wrote them", async () => {
    const command =
      'i=$ALLOT_TASK_INDEX; echo "out $i"; case $i in 7|42|150) echo "error $i" >&2; exit 3; esac';
    await visit(`jobs/${await finished({ array: "1-200", command })}`);
    await shows("All 200 tasks are shown.");
    await region("Why it failed").getByText("exit code 3").waitFor();
    expect(await region("Why it failed").getByRole("link").allTextContents()).toEqual([
      "7",
      "42",
      "150",
    ]);
    await link("stderr").click();
    await shows("Shown: 3 of 200 tasks (7, 42, 150). The others have nothing here.");
    expect((await lines()).sort()).toEqual(["error 150", "error 42", "error 7"]);

    for (const [typed, answer] of [
      ["seven", "“seven” is not a task's index"],
      ["201", "has no task 201"],
      ["8", "Nothing was written to stderr."],
    ]) {
      await page.getByLabel("Task index").fill(typed);
      await shows(answer);
      expect(await lines()).toEqual([]);
    }

    await visit(`jobs/${await finished({ array: "1-260", command: ["echo", "hello"] })}`);
    await shows("Of 260 tasks, only the first 250 that wrote are shown.");
  });

  test("one talkative task among quiet ones is shown whole, or marked where it is cut", async () => {
    const array = (count: number) => {
      return {
        array: "1-20",
        command: `if [ $ALLOT_TASK_INDEX = 1 ]; then seq ${count}; else echo one; fi`,
      };
    };
    await visit(`jobs/${await finished(array(300))}`);
    await shows(/^319 lines\./);
    expect([(await lines()).length, await marks()]).toEqual([319, []]);

    await visit(`jobs/${await finished(array(1990))}`);
    await shows(/^2,000 lines, cut where marked\./);
    await shows("End of output");
    expect((await lines()).filter((line) => line === "one")).toHaveLength(19);
    expect(await marks()).toEqual(["9 earlier lines of the stdout of task 1 left out"]);
  });

  test("a job whose output goes to a file says which", async () => {
    const id = await finished({ command: ["echo", "hi"], stdout: join(cluster.cwd, "{job}.out") });
    await visit(`jobs/${id}`);
    await shows(`The stdout of this job goes to the file ${cluster.cwd}/${id}.out`);
    expect(await page.getByText("There was no output").count()).toBe(0);
  });

  test("the cause of a failure is in the first view", async () => {
    const [missing, late] = await Promise.all([
      finished({ command: ["no-such-program"] }),
      finished({ ...SLEEPS, timeLimit: "100ms" }),
    ]);
    for (const [id, cause] of [
      [missing, /^no-such-program: command not found/],
      [late, "it reached its time limit"],
    ]) {
      await visit(`jobs/${id}`);
      await region("Why it failed").getByText(cause).waitFor();
    }
  });

  test("the User filter takes part of a name, or all of it in quotes", async () => {
    const { username } = userInfo();
    const part = username.slice(1).toUpperCase();
    await visit("jobs");
    for (const [typed, answer] of [
      [`"${part}"`, "No job matches."],
      [part, "no-such-program"],
      [`${username}x`, "No job matches."],
      [`"${username}"`, "no-such-program"],
    ]) {
      await page.getByLabel("User").fill(typed);
      await shows(answer);
    }
  });

  test("on a phone, nothing of any view is cut, hidden or off the screen", async () => {
    const tier = { ...SLEEPS, service: true, grace: "0s", ports: ["http", "admin", "metrics"] };
    const components = { web: tier, db: tier };
    const { id: app } = await api.submit({
      name: "w".repeat(100),
      type: "transactional",
      components,
    });
    const program = `/opt/${"a-long-folder/".repeat(6)}program`;
    const failed = await finished({ command: [program], role: "r".repeat(60) });
    await api.addSchedule("n".repeat(60), { cron: "0 3 1 1 *" }, { command: [program] });
    const address = await until(async () => {
      for await (const { addresses } of api.listTasks(app)) return addresses.metrics;
    }, "an address");
    const phone = await open({ viewport: { width: 390, height: 800 } });
    for (const [view, sign] of [
      [`jobs/${app}`, address],
      [`jobs/${app}?tab=tasks`, phone.locator("td", { hasText: address })],
      [`jobs/${failed}?tab=tasks`, phone.locator("td.grow:not(:has(code))", { hasText: program })],
      ["jobs", "Submitted"],
      ["schedules", program],
      ["agents?agent=agent-1", "Running here"],
      ["sharing", "Outstanding offers"],
      ["usage", "Hours count"],
      ["health", "Services"],
      ["", "Newest jobs"],
    ]) {
      await visit(view, phone);
      const found = typeof sign === "string" ? phone.getByText(sign) : sign;
      await found.first().waitFor({ state: "attached" });
      await until(async () => (await phone.locator(".loading").count()) === 0, "its data");
      expect(await cutTexts(phone), view).toEqual([]);
    }
  });

  test("a question stays the same when someone else acts first", async () => {
    await visit("agents?agent=agent-1");
    await button("Drain").click();
    const dialog = page.getByRole("dialog", { name: "Drain agent-1?" });
    const yes = dialog.getByRole("button", { name: "Drain" });
    const place = await yes.boundingBox();
    await api.drainAgent("agent-1");
    await dialog.getByText("This has changed meanwhile.").waitFor();
    expect([await yes.isDisabled(), await yes.boundingBox()]).toEqual([true, place]);
    await page.keyboard.press("Escape");
    await confirm("Resume");
    await button("Drain").waitFor();
  });

  test("a drain says what it waits for, and takes a deadline", async () => {
    const id = await submit({ ...SLEEPS, timeLimit: "1h" });
    await untilRunning(id);
    onTestFinished(async () => void (await api.resumeAgent("agent-1")));
    await visit("agents?agent=agent-1");
    await confirm("Drain", { Deadline: "soon" });
    await page
      .getByRole("dialog")
      .getByText(/is not a duration/)
      .waitFor();
    await page.getByLabel("Deadline").fill("30m");
    await page.keyboard.press("Enter");
    await region("The drain waits for").getByText(`job ${id}`).waitFor();
    await shows(/ends within 59m/);
    await shows(/What still runs at .* is stopped/);
    await confirm("Set deadline", { Deadline: "0s" });
    await region("Agents that take no work").getByText("drained").waitFor();
  });

  test("a drain's start is picked in the browser's time zone", async () => {
    onTestFinished(async () => void (await api.resumeAgent("agent-1")));
    const abroad = await open({ timezoneId: "Asia/Tokyo" });
    const year = new Date().getFullYear() + 1;
    await visit("agents?agent=agent-1", abroad);
    await button("Drain", abroad).click();
    await abroad.getByLabel("Begin at").fill(`${year}-01-31T22:00`);
    await button("Drain", abroad).last().click();
    await shows(/It drains at .*22:00:00/, abroad);
    const { value } = await api.listAgents().next();
    expect(value.drainAt).toBe(`${year}-01-31T13:00:00.000Z`);
  });

  test("an unhealthy agent is warned of, with its reason", async () => {
    const check = ["--health-check", "echo '<b>scratch</b> is full'; exit 1"];
    const { child, done } = cluster.start(["agent", "start", "--name", "sick", ...check]);
    onTestFinished(async () => void (child.kill() && (await done)));
    await visit("health");
    await region("Warnings").getByText("agents-unhealthy").waitFor();
    await page.getByRole("row", { name: /^sick unhealthy .*<b>scratch<\/b> is full/ }).waitFor();
    await link("sick").click();
    await region("sick").getByText("<b>scratch</b> is full").waitFor();
  });

  test("a dead scheduler gets a plain warning, which goes when it is back", async () => {
    const id = await finished({ command: ["true"] });
    const pid = pidOf(cluster, "framework", "batch");
    process.kill(pid, "SIGSTOP");
    try {
      await visit(`jobs/${id}`);
      await page.getByRole("alert").getByText("The scheduler does not answer.").waitFor();
      expect(await page.locator(".top-bar [role=status]").textContent()).toBe("no scheduler");
      await page.getByRole("main").getByText("The scheduler does not answer.").waitFor();
      await page.getByRole("link", { name: /^Health \d+ warning/ }).click();
      await region("Warnings").getByText("no-scheduler").waitFor();
    } finally {
      process.kill(pid, "SIGCONT");
    }
    await page.getByRole("alert").waitFor({ state: "detached" });
  });

  test("signing out while the cluster is down says so, and ends the session once it is back", async () => {
    const session = await page.evaluate(() => Object.values(localStorage)[0]);
    const headers = { authorization: `Bearer ${session}` };
    const ask = async () => (await fetch(`${cluster.url}/v1/jobs`, { headers })).status;
    expect(await ask()).toBe(200);
    await cluster.ok(["down"]);
    await button("Sign out").click();
    await shows("could not end it");
    expect(await page.evaluate(() => localStorage.length)).toBe(0);
    await cluster.ok(["up"]);
    await shows("your session has ended");
    await until(async () => (await ask()) === 401, "the session to be refused");
  });
});
