import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  addUsage,
  emptyUsage,
  MAX_USAGE_ROWS,
  showUsage,
} from "../../src/frameworks/batch/state/usage.ts";
import { parseDate } from "../../src/job-file/date.ts";
import { spansOf, withPause } from "../../src/protocol/slot.ts";
import { cluster } from "../actors/support.ts";
import { appsCluster, service } from "../apps/support.ts";
import { seed } from "../support/wait.ts";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;

const rowsOf = (c, by = "user") =>
  Object.fromEntries(c.request({ type: "usage", by }).rows.map((row) => [row.name, row]));
const seconds = (hours) => Math.round(hours.allocated * 3600);

describe("in a cluster", () => {
  test("tasks count while they run, by user and by role", () => {
    const c = cluster([{ resources: { cpus: 8, mem: 8192, gpus: 2 } }]);
    const job = c.sleep(20, { cpus: 2, mem: "100M", gpus: 1, count: 2, role: "lab" }, "ann");
    c.sleep(5, { role: "lab" }, "bob");
    c.runFor(10_000);
    expect(seconds(rowsOf(c).ann.cpuHours)).toBe(40);
    expect(rowsOf(c).ann.cpuHours.used).toBeNull();
    c.wait(job);
    const { ann, bob } = rowsOf(c);
    expect([ann.cpuHours, ann.gpuHours, bob.cpuHours].map(seconds)).toEqual([80, 40, 5]);
    expect(seconds(ann.memHours) / 4000).toBeCloseTo(1, 2);
    expect(seconds(rowsOf(c, "role").lab.cpuHours)).toBe(85);
  });

  test("a suspended task holds its memory and no CPU, and its timeline shows when", () => {
    const c = cluster([1]);
    const job = c.sleep(10, { mem: "1M" }, "ann");
    c.runFor(2000);
    c.sleep(5, { interactive: true }, "bob");
    c.runFor(3000);
    const held = () => [rowsOf(c).ann.cpuHours, rowsOf(c).ann.memHours].map(seconds);
    const timeline = (job) => c.request({ type: "timeline", user: "ann", job, limit: 10 }).spans;
    expect(held()).toEqual([2, 5]);
    expect(timeline(job)).toMatchObject([{ end: null, pauses: [[expect.any(String), null]] }]);
    c.wait(job);
    expect(held()).toEqual([10, 15]);
    const [victim, intruder] = timeline(undefined);
    const [[from, to]] = victim.pauses;
    expect([victim.end, intruder.user]).toEqual(["succeeded", "bob"]);
    expect(from <= intruder.startedAt && intruder.endedAt <= to).toBe(true);
  });

  test.each([HOUR, -HOUR])("a step of the clock by %d ms is charged to nobody", (stepMs) => {
    const c = cluster([1]);
    const job = c.sleep(4, { mem: "1M" }, "ann");
    c.runFor(1000);
    c.sleep(5, { interactive: true }, "bob");
    c.runFor(1000);
    for (const name of ["master-1", "batch-1", "agent-1", "agent-1/executor"])
      c.stepWallClock(name, stepMs);
    c.wait(job);
    const { ann, bob } = rowsOf(c);
    expect([ann.cpuHours, ann.memHours, bob.cpuHours].map(seconds)).toEqual([4, 9, 5]);
    const [{ startedAt, endedAt }] = c.change("listTasks", job, { limit: 1 }).tasks;
    expect(Math.round((Date.parse(endedAt) - Date.parse(startedAt)) / 1000)).toBe(9);
  });

  test.each(["batch-1", "master-1"])("restarts of %s count nothing twice", (name) => {
    const c = appsCluster([8]);
    const jobs = [
      c.sleep(2, { array: "1-20%2" }, "ann"),
      c.submit(
        { type: "big-data", components: { a: { command: ["crash", "3"], retries: 3 } } },
        "bob",
      ),
    ];
    const app = c.submit({ type: "big-data", components: { s: service() } }, "cy");
    for (let round = 0; round < 4; round++) {
      c.runFor(2500);
      c.crash(name);
      c.runFor(2500);
      c.restart(name);
    }
    for (const job of jobs) c.wait(job);
    const [run] = c.runsOf("s");
    expect(rowsOf(c).cy.cpuHours.allocated * HOUR - (c.nowMs - run.startedAtMs)).toBeCloseTo(0, -3);
    c.change("cancelJob", app);
    c.wait(app);
    const { ann, bob, cy } = rowsOf(c);
    expect([ann.cpuHours, bob.cpuHours].map(seconds)).toEqual([40, 12]);
    expect(cy.cpuHours.allocated * HOUR - (run.goneAtMs - run.startedAtMs)).toBeCloseTo(0, -2);
  });
});

describe("the store", () => {
  const job = { user: "ann", role: "lab", submittedAt: 10 * DAY };
  const ran = (startedAt, at, more = {}) => ({
    resources: { cpus: 2000, mem: 4000 },
    startedAt,
    end: { at, cpuMs: null, peakMemBytes: null, ...more },
  });
  const show = (usage, sinceMs = undefined) => showUsage(usage, [], { by: "user", sinceMs }, 0);

  test("divides an attempt among its days, and tells what was measured from what was not", () => {
    const usage = emptyUsage();
    const measured = { cpuMs: 4 * HOUR, peakMemBytes: 2 ** 20 };
    addUsage(usage, job, ran(11 * DAY - HOUR, 11 * DAY + 3 * HOUR, measured), 12 * DAY);
    addUsage(usage, job, ran(11 * DAY, 11 * DAY + HOUR), 12 * DAY);
    expect(show(usage).rows[0].cpuHours).toEqual({ allocated: 10, measured: 8, used: 4 });
    expect(show(usage, 11 * DAY)).toEqual({
      by: "user",
      from: "1970-01-12T00:00:00.000Z",
      rows: [
        {
          name: "ann",
          cpuHours: { allocated: 8, measured: 6, used: 3 },
          memHours: { allocated: 16, measured: 12, used: 3 },
          gpuHours: { allocated: 0, measured: 0, used: null },
        },
      ],
    });
  });

  test.each([-9 * DAY, 900 * DAY])("is not misled by a clock that is off by %d ms", (offMs) => {
    const usage = emptyUsage();
    const from = job.submittedAt + offMs;
    addUsage(usage, job, ran(from, from + HOUR), job.submittedAt + 2 * HOUR);
    expect([...usage.days.keys()]).toEqual([10]);
    expect(show(usage).rows[0].cpuHours.allocated).toBe(2);
  });

  test("drops its oldest days when it is full", () => {
    const usage = emptyUsage();
    for (let row = 0; row <= MAX_USAGE_ROWS; row++) {
      const at = (10 + Math.floor(row / 100)) * DAY + HOUR;
      addUsage(usage, { ...job, user: `${row % 100}` }, ran(at, at + HOUR), at + HOUR);
    }
    expect(usage.rows).toBe(MAX_USAGE_ROWS - 99);
    expect(show(usage).from).toBe("1970-01-12T00:00:00.000Z");
  });
});

test("however often a task is suspended, its pauses stay few and add up", () => {
  const lengths = fc.array(fc.tuple(fc.nat(100), fc.nat(100)), { maxLength: 100, size: "max" });
  const property = fc.property(lengths, (turns) => {
    let [pauses, now] = [undefined, 0];
    for (const [awake, asleep] of turns) {
      pauses = withPause(withPause(pauses, true, now + awake), false, now + awake + asleep);
      now += awake + asleep;
    }
    const spans = spansOf(pauses);
    expect(spans.length).toBeLessThanOrEqual(32);
    expect(spans.reduce((sum, [from, to]) => sum + to - from, 0)).toBe(
      turns.reduce((sum, [, asleep]) => sum + asleep, 0),
    );
  });
  fc.assert(property, { seed: seed() });
});

test.each(["2025-02-30", "2025-3-1", "yesterday", "2025-03-01T10:00"])("%s is no date", (text) => {
  expect(() => parseDate(text)).toThrow(/like 2025-03-01/);
});
