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

test("retries that the apps framework hears of together, after a restart, each run once", () => {
  const c = appsCluster([8], { conduct });
  const job = c.submit(pipeline({ db: service() }));
  c.until(() => c.counts(job).failed === 2);
  c.crash("apps-1");
  for (const index of [0, 1]) c.change("retryJob", job, { key: `${index}`, indices: [index] });
  c.restart("apps-1");
  c.until(() => c.counts(job).succeeded === 4);
  expect(attempts(c, job)).toEqual([1, 2, 2, 1, 1]);
  expect(() => c.change("retryJob", job, { key: "k", indices: [2] })).toThrow(/has no task 2/);
});

test("a retry whose receipt for the end comes late is not forgotten", () => {
  const c = appsCluster([8], { conduct });
  const { actor } = c.process("apps-1");
  const { step } = actor;
  const isLastReceipt = ({ frame }) => frame?.answer?.result?.hasEnded === true;
  let held = [];
  actor.step = (state, inputs, time) => {
    if (held === null) return step(state, inputs, time);
    held.push(...inputs.filter(isLastReceipt));
    const rest = inputs.filter((input) => !isLastReceipt(input));
    if (rest.some(({ frame }) => frame?.answer?.result?.[0]?.retries.length > 0)) {
      rest.push(...held);
      held = null;
    }
    return step(state, rest, time);
  };
  const job = c.submit(pipeline());
  c.wait(job);
  c.runFor(100);
  expect(held).toHaveLength(1);
  c.change("retryJob", job, { key: "k" });
  expect(c.wait(job, 60_000).state).toBe("succeeded");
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
