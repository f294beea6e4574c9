import { expect, test } from "vitest";
import { appsCluster, service } from "./support.ts";

/** `flaky` fails at its first attempt. */
function conduct({ command: [program, seconds], env }) {
  if (program === "serve") return { runMs: Infinity, readyMs: 0, termMs: 100 };
  const exitCode = program === "flaky" && env.ALLOT_ATTEMPT === "1" ? 1 : 0;
  return { runMs: seconds * 1000, exit: { reason: "exit", exitCode } };
}

const pipeline = (more = {}) => ({
  type: "big-data",
  components: {
    fetch: { command: ["sleep", "1"] },
    map: { command: ["flaky", "1"], count: 2, after: ["fetch"] },
    reduce: { command: ["sleep", "1"], after: ["map"] },
    ...more,
  },
});
const attempts = (c, job) => c.tasks(job).map((task) => task.attempts);

test.each([0, 5000])("a retry %d ms after the end runs what failed, and what waited", (ms) => {
  const c = appsCluster([8], { conduct });
  const job = c.submit(pipeline());
  expect(c.wait(job).state).toBe("failed");
  c.runFor(ms);
  expect(c.change("retryJob", job, { key: "k" }).state).toBe("running");
  expect(c.wait(job, 60_000).state).toBe("succeeded");
  expect(attempts(c, job)).toEqual([1, 2, 2, 1]);
  expect(new Set(c.runs.map(({ process }) => process.task)).size).toBe(6);
  expect(c.change("timeline", job, { limit: 10 }).spans).toHaveLength(6);
  expect(() => c.change("retryJob", job, { key: "again" })).toThrow(/no failed task/);
});

test("two retries with a restart between them each run once", () => {
  const c = appsCluster([8], { conduct });
  const job = c.submit(pipeline({ db: service() }));
  c.until(() => c.counts(job).failed === 2);
  for (const index of [0, 1]) {
    c.change("retryJob", job, { key: `${index}`, indices: [index] });
    c.restart("batch-1");
  }
  c.until(() => c.counts(job).succeeded === 4);
  expect(attempts(c, job)).toEqual([1, 2, 2, 1, 1]);
  expect(() => c.change("retryJob", job, { key: "k", indices: [2] })).toThrow(/has no task 2/);
});

test("a new time limit reaches instances that run, and those to come, and restarts none", () => {
  const c = appsCluster([8], { conduct });
  const slow = { command: ["sleep", "20"], timeLimit: "5s" };
  const job = c.submit({ type: "big-data", components: { a: slow, b: { ...slow, after: ["a"] } } });
  c.runFor(2000);
  c.change("updateJob", job, { timeLimitMs: 30_000 });
  expect(c.wait(job).state).toBe("succeeded");
  expect(c.runs).toHaveLength(2);
});

test("an instance that is scaled away and wanted again starts afresh", () => {
  const c = appsCluster([8]);
  const job = c.up(c.submit({ type: "big-data", ...service({ count: 3 }) }), 3);
  c.scale(job, "main", 1);
  c.up(job, 1);
  c.request({ type: "drainAgent", name: "agent-1" });
  c.scale(job, "main", 2);
  expect(c.tasks(job)[1]).toMatchObject({ state: "pending", attempts: 0, reason: null });
  c.request({ type: "resumeAgent", name: "agent-1" });
  c.up(job, 2);
  expect(attempts(c, job)).toEqual([1, 1]);
});

test("one that has stopped is wanted again while a later one is still stopping", () => {
  const slow = ({ env }) => ({
    runMs: Infinity,
    readyMs: 0,
    termMs: env.ALLOT_TASK_INDEX === "2" ? 5000 : 1,
  });
  const c = appsCluster([8], { conduct: slow });
  const job = c.up(c.submit({ type: "big-data", ...service({ count: 3 }) }), 3);
  c.scale(job, "main", 1);
  c.runFor(3000);
  expect(c.tasks(job).map(({ reason }) => reason)).toEqual([null, "scaled-down", null]);
  c.scale(job, "main", 3);
  c.runFor(10_000);
  c.up(job, 3);
  expect(c.live("main")).toHaveLength(3);
});

test("an update runs each changed component that has ended again, though nothing else runs", () => {
  const c = appsCluster([8], { conduct });
  const file = (seconds, more = {}) => ({
    type: "big-data",
    components: { a: { command: ["sleep", seconds], count: 2 }, ...more },
  });
  const job = c.submit(file("1", { db: service() }));
  c.until(() => c.counts(job).succeeded === 2);
  c.update(job, file("1.5"));
  expect(c.wait(job).state).toBe("succeeded");
  expect(attempts(c, job)).toEqual([2, 2]);
});

test("an application that is cancelled for a job's failure runs once that job is retried", () => {
  const c = appsCluster([8], { conduct });
  const first = c.submit({ command: ["flaky", "1"] });
  const job = c.submit({ type: "big-data", ...service(), after: [first] });
  expect(c.wait(job)).toMatchObject({ state: "cancelled", reason: "dependency-failed" });
  c.change("retryJob", first, { key: "k" });
  c.up(job, 1);
});
