import { expect, test } from "vitest";
import { identifyTask } from "../../src/frameworks/batch/placing/tokens.ts";
import { measure, showUsed, suggest } from "../../src/frameworks/batch/state/measurements.ts";
import { restoreTable, snapshotTable } from "../../src/frameworks/batch/stored/snapshot.ts";
import { cluster } from "../actors/support.ts";

const MINUTE = 60_000;
const asked = (cpus, mib, minutes) => ({
  resources: { cpus: 1000 * cpus, mem: mib && 1000 * mib },
  timeLimitMs: minutes && minutes * MINUTE,
});
const ran = (minutes, cpus, mib, reason = "exit") => ({
  state: reason === "exit" ? "succeeded" : "failed",
  reason,
  ranMs: minutes * MINUTE,
  cpuMs: cpus * minutes * MINUTE,
  peakMemBytes: mib * 2 ** 20,
});

test.for([
  ["the largest of several tasks", [ran(10, 1.05, 300), ran(12, 0.5, 200)], [1, 384, 20]],
  ["more CPUs than it asked for", [ran(100, 9.5, 5000)], [10, 7168, 150]],
  ["a task that ran out of memory", [ran(1, 1, 8192, "out-of-memory")], [null, 16_384, null]],
  ["a task that ran out of time", [ran(120, 1, 9, "time-limit")], [null, null, 240]],
  ["a task that failed at once", [ran(0.1, 1, 9, "signal")], [null, null, null]],
  ["one of two out of memory", [ran(1, 1, 8192, "out-of-memory"), ran(2, 1, 9)], [1, 16_384, 3]],
])("the request that is suggested for %s", ([, ends, [cpus, mem, minutes]]) => {
  const spec = asked(8, 8192, 120);
  const most = ends.reduce((before, end) => measure(before, spec, end), undefined);
  const isWhole = ends.some(({ state }) => state === "succeeded");
  expect(suggest(most, spec, isWhole)).toEqual({ cpus, mem, timeMs: minutes && minutes * MINUTE });
});

test("a retry that had enough replaces the guess", () => {
  const first = measure(undefined, asked(1, 100), ran(1, 1, 100, "out-of-memory"));
  const most = measure(first, asked(1, 1000), ran(1, 1, 120));
  expect(suggest(most, asked(1, 1000), true).mem).toBe(160);
  expect(showUsed(most)).toEqual({ cpus: 1, mem: 120, timeMs: MINUTE });
});

test("what was used, and each task's token, outlast the scheduler", () => {
  const c = cluster([2]);
  const schedulerOf = () => c.process("batch-1").actor.state.scheduler;
  c.runFor(1000);
  schedulerOf().seed = "random";
  const job = c.sleep(100, { array: "5-7" });
  c.runFor(150_000);
  const tokens = c.runsOf(job).map(({ process }) => process.env.ALLOT_JOB_TOKEN);
  const indices = (table) => tokens.map((token) => identifyTask(table, token).result?.index);
  const expected = [undefined, undefined, 7];
  expect(indices(restoreTable(snapshotTable(schedulerOf().table), []))).toEqual(expected);
  expect(c.job(job).components[0].used).toBeUndefined();
  c.crash("batch-1");
  c.restart("batch-1");
  c.runFor(5000);
  expect(indices(schedulerOf().table)).toEqual(expected);
  c.change("cancelJob", job);
  const [{ used, suggested }] = c.wait(job).components;
  expect([Math.round(used.timeMs / 1000), suggested.timeMs]).toEqual([100, 3 * MINUTE]);
});
