import { expect, test } from "vitest";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { cluster } from "./support.ts";

const MINUTE_MS = 60_000;

function adviceFor(c, job) {
  c.runFor(100);
  const { demands } = c.request({ type: "whyJob", user: "user", job });
  const request = { framework: "batch", demands: demands.map(({ demand }) => demand) };
  return c.request({ type: "explain", ...request, advises: true })[0];
}

function startsAfter(c, job, change) {
  expect(c.runsOf(job)).toEqual([]);
  c.change("updateJob", job, change);
  c.runFor(1000);
  return c.runsOf(job).length > 0;
}

test("the longest time limit that fits before a held gang starts the job", () => {
  const c = cluster([2]);
  c.sleep(3000, { timeLimit: "50m" });
  const gang = c.sleep(1, { gang: 2 });
  const job = c.sleep(1, { onPreempt: "requeue" });
  const { inTheWay, changes } = adviceFor(c, job);
  expect(inTheWay).toEqual([gang]);
  expect(changes).toEqual([{ timeLimitMs: 45 * MINUTE_MS, startsInMs: 0 }]);
  expect(startsAfter(c, job, { timeLimitMs: 60 * MINUTE_MS })).toBe(false);
  expect(startsAfter(c, job, { timeLimitMs: 45 * MINUTE_MS })).toBe(true);
});

test("the most CPUs that are free start it, and the job that ends first is in its way", () => {
  const c = cluster([8, 8]);
  c.sleep(9000, { cpus: 5, timeLimit: "3h" });
  c.runFor(100);
  const sooner = c.sleep(3000, { cpus: 6, timeLimit: "1h" });
  c.runFor(100);
  const job = c.sleep(1, { cpus: 8 });
  const { inTheWay, changes } = adviceFor(c, job);
  expect(inTheWay).toEqual([sooner]);
  expect(changes).toEqual([{ resources: fromQuantities({ cpus: 3 }), startsInMs: 0 }]);
  expect(startsAfter(c, job, { resources: fromQuantities({ cpus: 4 }) })).toBe(false);
  expect(startsAfter(c, job, { resources: changes[0].resources })).toBe(true);
});

test.each([
  ["is too large", { cpus: 64 }, { resources: fromQuantities({ cpus: 2 }) }],
  ["lacks memory", { mem: "7G" }, { resources: fromQuantities({ mem: 4096 }) }],
  ["lacks both", { cpus: 4, mem: "8G" }, { resources: fromQuantities({ cpus: 2, mem: 4096 }) }],
  ["is a wide gang", { gang: 4 }, { gang: 2 }],
])("a job that %s is told what would fit", (_, job, change) => {
  const c = cluster([4]);
  c.sleep(3000, { cpus: 2, mem: "4G" });
  c.runFor(100);
  expect(adviceFor(c, c.sleep(1, job)).changes).toEqual([{ ...change, startsInMs: 0 }]);
});

test("where nothing starts it now, it is told what starts it sooner", () => {
  const c = cluster([4]);
  const jobs = ["1h", "5h"].map((timeLimit) => c.sleep(99_999, { cpus: 2, timeLimit }));
  c.runFor(100);
  const { inTheWay, changes } = adviceFor(c, c.sleep(1, { cpus: 4 }));
  expect(inTheWay).toEqual(jobs);
  expect(changes).toMatchObject([{ resources: { cpus: 2000 } }]);
  expect(Math.round(changes[0].startsInMs / MINUTE_MS)).toBe(60);
});

test("at its role's limit, the role's own jobs are in its way, and no change is made up", () => {
  const c = cluster([4]);
  c.setRole("user", { limit: { cpus: 1 } });
  c.sleep(3000, {}, "other");
  const own = c.sleep(3000);
  c.runFor(100);
  expect(adviceFor(c, c.sleep(1))).toMatchObject({ inTheWay: [own], changes: [] });
});
