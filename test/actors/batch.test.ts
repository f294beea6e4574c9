import { describe, expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";
import { conductOfCommand } from "../../src/simulator/conduct.ts";
import { cluster } from "./support.ts";

const indicesOf = (runs) => runs.map(({ process }) => Number(process.env.ALLOT_TASK_INDEX));

function mostAtOnce(runs) {
  return Math.max(
    ...runs.map(
      ({ startedAtMs: at }) =>
        runs.filter((run) => run.startedAtMs <= at && run.goneAtMs > at).length,
    ),
  );
}

/** `flaky N` fails until its Nth attempt, and `odd` fails once at odd indices. */
function conduct(process) {
  const { command, env } = process;
  const attempt = Number(env.ALLOT_ATTEMPT);
  if (command[0] === "flaky")
    return conductOfCommand({ command: [`${attempt >= Number(command[1])}`] });
  if (command[0] === "odd")
    return conductOfCommand({ command: [`${attempt > 1 || env.ALLOT_TASK_INDEX % 2 === 0}`] });
  if (command[0] === "stubborn") return { runMs: Infinity, termMs: Infinity };
  if (command[0] === "parent") return { runMs: 10, lingerMs: Infinity, termMs: 2000 };
  return conductOfCommand(process);
}

describe("arrays", () => {
  test("each index runs once, and short tasks queue in their slots", () => {
    const c = cluster([2, 2]);
    const job = c.submit({ command: ["true"], array: "1-1999:2,5000" });
    expect(c.wait(job).counts.succeeded).toBe(1001);
    expect(indicesOf(c.runs).sort((a, b) => a - b)).toEqual(c.tasks(job).map(({ index }) => index));
    expect(new Set(c.runs.map(({ process }) => process.slot)).size).toBeLessThan(100);
  });

  test.each([0.001, 1])("a throttle bounds how many tasks of %d s run at once", (seconds) => {
    const c = cluster([8]);
    c.wait(c.sleep(seconds, { array: "1-300%3" }));
    expect(mostAtOnce(c.runs)).toBe(3);
  });

  test("tasks queued behind one that turns out long go elsewhere, and spend no attempt", () => {
    const slow = ({ env }) => ({ runMs: env.ALLOT_TASK_INDEX === "200" ? 60_000 : 1 });
    const c = cluster([2], { conduct: slow });
    const job = c.submit({ command: ["true"], array: "1-400" });
    c.runFor(3000);
    expect(c.counts(job)).toMatchObject({ succeeded: 399, running: 1 });
    expect(new Set(c.tasks(job).map(({ attempts }) => attempts))).toEqual(new Set([1]));
  });

  test("a second role gets its share of a flood without waiting for the queues' next refill", () => {
    const c = cluster([4], {
      conduct: ({ command }) => ({ runMs: command[0] === "true" ? 3 : Infinity }),
    });
    c.submit({ command: ["true"], array: "1-1000000", role: "flood" });
    const waitsMs = Array.from({ length: 8 }, (_, round) => {
      c.runFor(150 + 5 * round);
      const job = c.submit({ command: ["rival"], count: 2, role: "second" });
      let waitMs = 0;
      for (; c.runsOf(job).length < 2 && waitMs < 1000; waitMs += 1) c.runFor(1);
      c.change("cancelJob", job);
      return waitMs;
    });
    // The messages take about 25 ms here, and a wait for the refill would add about 20.
    expect(waitsMs.reduce((sum, ms) => sum + ms) / waitsMs.length).toBeLessThan(36);
  });

  test("a page of tasks in one state skips the others", () => {
    const c = cluster([4], { conduct });
    const job = c.submit({ command: ["odd"], array: "1-1000" });
    c.wait(job);
    const page = c.change("listTasks", job, { state: "failed", limit: 300 });
    const rest = c.change("listTasks", job, { state: "failed", limit: 300, cursor: page.cursor });
    expect([...page.tasks, ...rest.tasks].map(({ index, exitCode }) => [index, exitCode])).toEqual(
      Array.from({ length: 500 }, (_, i) => [2 * i + 1, 1]),
    );
    expect(rest.cursor).toBeNull();
  });

  test("entries reach their tasks as they are", () => {
    const c = cluster([1]);
    c.wait(c.submit({ command: ["true", "<{}>"], entries: ["$& a", "b"], replace: "{}" }));
    expect(c.runs.map(({ process }) => [process.command[1], process.env.ALLOT_ENTRY])).toEqual([
      ["<$& a>", "$& a"],
      ["<b>", "b"],
    ]);
  });
});

describe("failures", () => {
  test("a task runs again as often as its retries allow", () => {
    const c = cluster([2], { conduct });
    const [enough, tooFew] = [2, 1].map((retries) =>
      c.submit({ command: ["flaky", "3"], retries }),
    );
    expect([c.wait(enough).state, c.wait(tooFew).state]).toEqual(["succeeded", "failed"]);
    expect([...c.tasks(enough), ...c.tasks(tooFew)].map(({ attempts }) => attempts)).toEqual([
      3, 2,
    ]);
  });

  test("a time limit sends SIGTERM, and SIGKILL after the grace period", () => {
    const c = cluster([1], { conduct });
    const job = c.submit({ command: ["stubborn"], timeLimit: "5s", grace: "2s" });
    c.wait(job);
    expect(c.tasks(job)[0]).toMatchObject({ state: "failed", reason: "time-limit", exitCode: 137 });
    expect(c.runs[0].exitedAtMs - c.runs[0].startedAtMs).toBeCloseTo(7000, -1);
  });

  test("resources are free only once what a task left behind is gone", () => {
    const c = cluster([1], { conduct });
    const job = c.submit({ command: ["parent"], count: 2 });
    expect(c.wait(job).state).toBe("succeeded");
    expect(c.runs[1].startedAtMs).toBeGreaterThanOrEqual(c.runs[0].goneAtMs);
  });

  test("cancelling stops what runs, and what waits never starts", () => {
    const c = cluster([2]);
    const job = c.sleep(100, { array: "1-1000000" });
    c.runFor(1000);
    c.change("cancelJob", job);
    expect(c.wait(job, 1000)).toMatchObject({
      state: "cancelled",
      counts: { cancelled: 1_000_000 },
    });
    expect(c.runs).toHaveLength(2);
  });

  test("a new time limit reaches a task that runs", () => {
    const c = cluster([1]);
    const job = c.sleep(20, { timeLimit: "5s" });
    c.runFor(1000);
    c.change("updateJob", job, { timeLimitMs: 30_000 });
    expect(c.wait(job).state).toBe("succeeded");
  });
});

describe("dependencies", () => {
  test("after needs success, and afterAny only an end", () => {
    const c = cluster([4]);
    const first = c.submit({
      components: {
        wait: { command: ["sleep", "2"] },
        fail: { command: ["false"], after: ["wait"] },
      },
    });
    const [after, afterAny] = [c.sleep(1, { after: [first] }), c.sleep(1, { afterAny: [first] })];
    expect(c.why(after).codes).toEqual(["dependency"]);
    expect(c.wait(after)).toMatchObject({ state: "cancelled", reason: "dependency-failed" });
    expect(c.tasks(after)[0].reason).toBe("dependency-failed");
    expect(c.wait(afterAny).state).toBe("succeeded");
    expect(c.runsOf(afterAny)[0].startedAtMs).toBeGreaterThan(c.runsOf(first)[1].goneAtMs);
  });

  test("a retry runs the failed tasks, and then what was cancelled for their sake", () => {
    const c = cluster([4], { conduct });
    const first = c.submit({
      components: { a: { command: ["odd"], array: "1-4" }, b: { command: ["true"], after: ["a"] } },
    });
    const second = c.sleep(1, { after: [first] });
    const third = c.sleep(1, { after: [second] });
    expect(c.wait(third).state).toBe("cancelled");
    c.change("retryJob", first, { key: "once" });
    expect([first, second, third].map((job) => c.wait(job).state)).toEqual(
      Array(3).fill("succeeded"),
    );
    expect(c.tasks(first).map(({ attempts }) => attempts)).toEqual([2, 1, 2, 1, 1]);
    expect(c.change("retryJob", first, { key: "once" }).state).toBe("succeeded");
    expect(() => c.change("retryJob", first, { key: "twice" })).toThrow(/no failed task/);
  });

  test("an unknown job is refused, and nothing is submitted", () => {
    const c = cluster([1]);
    expect(() => c.sleep(1, { after: ["7"] })).toThrow(/invalid: after: there is no job 7/);
    expect(c.request({ type: "listJobs", limit: 10 })).toEqual([]);
  });
});

test("one key makes one job, for each user", () => {
  const c = cluster([1]);
  const submit = (user) =>
    c.request({ type: "submit", user, key: "k", spec: parseJob({ command: ["true"] }) }).id;
  expect([submit("ann"), submit("ann"), submit("bob")]).toEqual(["1", "1", "2"]);
});

test("a role's defaults fill in what a job leaves out, and its maximum refuses more", () => {
  const c = cluster([1]);
  c.setRole("user", { defaultMem: 512_000, defaultTimeLimitMs: 60_000, maxTimeLimitMs: 120_000 });
  expect(c.job(c.sleep(1)).components[0]).toMatchObject({
    resources: { mem: 512 },
    timeLimitMs: 60_000,
  });
  expect(() => c.sleep(1, { timeLimit: "1h" })).toThrow(/above the maximum of role user/);
});

test("tasks that run at once get different GPUs", () => {
  const c = cluster([{ resources: { cpus: 8, gpus: 4 } }]);
  c.wait(c.sleep(1, { count: 2, gpus: 2 }));
  expect(c.runs.map(({ process }) => process.gpus)).toEqual([
    [0, 1],
    [2, 3],
  ]);
});
