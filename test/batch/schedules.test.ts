import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { MAX_SCHEDULES_PER_USER } from "../../src/frameworks/batch/schedules/requests.ts";
import { spend, timeAfter } from "../../src/frameworks/batch/schedules/times.ts";
import { hashOf } from "../../src/gateway/access/auth.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { cluster } from "../actors/support.ts";
import { seed } from "../support/wait.ts";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const EVERY_SECOND = "* * * * * *";

/** Its clock starts at the first second of 2030, and `user` has a token. */
function scheduling(options = {}) {
  const c = cluster([4], options);
  let keys = 0;
  const grant = (roles = [], more = {}) => {
    const rights = { user: "user", roles, admin: false, by: "root", ...more };
    return c.request({ type: "createToken", hash: hashOf(`${++keys}`), ...rights }).id;
  };
  const adding = (cron, { job = {}, ...more } = {}) => ({
    ...{ type: "addSchedule", user: "user", name: "tick", key: `add-${++keys}`, cron, tz: "UTC" },
    ...{ overlap: "skip", spec: parseJob({ command: ["true"], ...job }), ...more },
  });
  return Object.assign(c, {
    token: grant(),
    grant,
    adding,
    add: (cron, more) => c.request(adding(cron, more)),
    shown: () => c.request({ type: "listSchedules", limit: 10 }).schedules[0],
    times: () => c.runs.map(({ process }) => process.sharedEnv.ALLOT_SCHEDULED_AT),
    /** Moves the scheduler's wall clock, and gives it time to notice. */
    leap(ms) {
      c.stepWallClock("batch-1", ms);
      c.runFor(2000);
    },
  });
}

describe("the times of a pattern", () => {
  function times(cron, from, count) {
    let time = Date.parse(from);
    return Array.from({ length: count }, () => {
      time = timeAfter({ cron, tz: "Europe/Berlin" }, time);
      return new Date(time).toISOString().slice(8, 16);
    });
  }

  test.for([
    ["30 2 * * *", "2030-03-30T12:00Z", ["31T01:00", "01T00:30"]],
    ["30 2 * * *", "2030-10-26T12:00Z", ["27T00:30", "28T01:30"]],
    ["30 2,14 * * *", "2030-10-26T23:00Z", ["27T00:30", "27T13:30"]],
    // Asked from within the second pass of the hour, as after a failover.
    ["30 2 * * *", "2030-10-27T01:10Z", ["28T01:30"]],
    ["30 * * * *", "2030-03-31T00:00Z", ["31T00:30", "31T01:30"]],
    ["30 * * * *", "2030-10-27T00:00Z", ["27T00:30", "27T01:30", "27T02:30"]],
  ])("%s from %s keeps to daylight saving", ([cron, from, expected]) => {
    expect(times(cron, from, expected.length)).toEqual(expected);
  });

  test("always lie ahead, around every kind of change of the clocks", () => {
    const changes = fc.constantFrom(
      ["Europe/Berlin", "2030-10-27T01:00Z"],
      ["America/New_York", "2030-03-10T07:00Z"],
      ["Australia/Lord_Howe", "2030-04-06T15:00Z"],
      ["America/Havana", "2030-11-03T05:00Z"],
    );
    const crons = fc.constantFrom(EVERY_SECOND, "*/7 * * * *", "45 0,1,2 * * *", "@daily");
    const offsets = fc.integer({ min: -2 * HOUR, max: 2 * HOUR });
    const property = fc.property(changes, crons, offsets, ([tz, at], cron, offset) => {
      const from = Date.parse(at) + offset;
      const first = timeAfter({ cron, tz }, from);
      return first > from && timeAfter({ cron, tz }, first) > first;
    });
    fc.assert(property, { seed: seed() });
  });

  test("stay spent, however many spans there are", () => {
    const spans = fc.array(fc.tuple(fc.nat(1000), fc.nat(20)), { maxLength: 40, size: "max" });
    const property = fc.property(spans, (drawn) => {
      const all = drawn.map(([from, length]) => [from, from + length]);
      const spent = all.reduce((sofar, span) => spend(sofar, span), []);
      return spent.length <= 8 && all.every(([a, b]) => spent.some(([x, y]) => x <= a && b <= y));
    });
    fc.assert(property, { seed: seed() });
  });
});

test("a schedule submits a job of its name at each time, until it is removed", () => {
  const c = scheduling();
  expect(c.add("*/10 * * * * *").nextAt).toBe("2030-01-01T00:00:10.000Z");
  const own = c.sleep(100, { hold: true });
  c.runFor(30_000);
  expect(c.times()).toEqual([10, 20, 30].map((second) => `2030-01-01T00:00:${second}.000Z`));
  expect(c.job(c.shown().lastJob)).toMatchObject({ id: "4", name: "tick", user: "user" });
  expect(c.job("last").id).toBe(own);
  const removal = { type: "removeSchedule", user: "user", name: "tick", key: "gone" };
  for (const _ of [1, 2]) c.request(removal);
  expect(() => c.request({ ...removal, key: "again" })).toThrow(/has no schedule tick/);
  c.runFor(30_000);
  expect(c.runs).toHaveLength(3);
});

test.for([
  ["skip", 1, 1],
  ["queue", 3, 1],
  ["allow", 3, 3],
])("with overlap %s, three times make %d jobs, and %d run", ([overlap, jobs, running]) => {
  const c = scheduling();
  c.add("*/10 * * * * *", { overlap, job: { command: ["sleep", "35"] } });
  c.runFor(32_000);
  expect([c.shown().lastJob, c.runs.length]).toEqual([`${jobs}`, running]);
  expect(c.shown().lastSkip?.reason).toBe(jobs === 1 ? "job 1 had not ended" : undefined);
  c.runFor(20_000);
  expect(c.runs.length).toBeGreaterThan(running);
  expect(c.shown()).toMatchObject({ skipped: 3 - jobs + Number(jobs === 1), lastSkip: null });
});

test("a queue of runs has a limit", () => {
  const c = scheduling();
  c.add(EVERY_SECOND, { overlap: "queue", job: { hold: true } });
  c.runFor(105_000);
  expect(c.shown()).toMatchObject({ lastJob: "100", skipped: 5 });
});

test("after an outage it fires once", () => {
  const c = scheduling();
  c.add("* * * * *");
  c.crash("batch-1");
  c.runFor(5.5 * MINUTE);
  c.restart("batch-1");
  c.runFor(20_000);
  expect(c.times()).toEqual(["2030-01-01T00:01:00.000Z"]);
  expect(c.shown().nextAt).toBe("2030-01-01T00:06:00.000Z");
});

test("a clock that goes back repeats no time, and one that was a year ahead stops none", () => {
  const c = scheduling();
  c.add("0 * * * *");
  for (const ms of [HOUR, -HOUR, HOUR]) c.leap(ms);
  expect(c.times()).toEqual(["2030-01-01T01:00:00.000Z"]);
  for (const ms of [365 * DAY, -365 * DAY, HOUR, HOUR]) c.leap(ms);
  expect(c.times().map((time) => time.slice(8, 13))).toEqual(["01T01", "01T02", "01T03"]);
});

test("it submits only while its user has a token for its role, whoever leads", () => {
  const c = scheduling({ masters: 2 });
  const forLab = c.grant(["lab"]);
  c.add(EVERY_SECOND, { job: { role: "lab" } });
  c.runFor(2000);
  c.request({ type: "revokeToken", id: forLab });
  const { lastJob } = c.shown();
  c.runFor(2000);
  expect(c.shown().lastSkip.reason).toMatch(/may not use the role lab/);
  c.request({ type: "revokeToken", id: c.token });
  c.crash(c.leader());
  c.restart("batch-1");
  c.runFor(10_000);
  expect(c.shown()).toMatchObject({
    lastJob,
    lastSkip: { reason: "user has no token that works" },
  });
  c.grant(["lab"]);
  c.runFor(2000);
  expect(Number(c.shown().lastJob)).toBeGreaterThan(Number(lastJob));
});

test("it stops when its user's token for the role expires, under a new leader too", () => {
  const c = scheduling({ masters: 2 });
  c.grant(["lab"], { expiresInMs: 30_000 });
  c.add(EVERY_SECOND, { job: { role: "lab" } });
  c.crash(c.leader());
  c.runFor(25_000);
  const early = c.shown().lastJob;
  c.runFor(10_000);
  const { lastJob, lastSkip } = c.shown();
  expect(Number(lastJob)).toBeGreaterThan(Number(early));
  expect(lastSkip.reason).toMatch(/may not use the role lab/);
  c.runFor(5000);
  expect(c.shown().lastJob).toBe(lastJob);
});

test("a full disk refuses a new schedule for good, and only delays an old one", () => {
  const c = scheduling();
  c.add("*/10 * * * * *");
  c.runFor(5000);
  c.disk("batch").full = true;
  expect(() => c.add(EVERY_SECOND, { name: "refused" })).toThrow(/has room/);
  c.runFor(30_000);
  c.disk("batch").full = false;
  c.runFor(3000);
  expect(c.times()).toEqual(["2030-01-01T00:00:10.000Z"]);
  expect(c.shown().name).toBe("tick");
});

test.for([
  ["* * * *", {}, /five fields/],
  ["2030-01-02T00:00:00", {}, /five fields/],
  ["61 * * * *", {}, /cron: .*61/],
  ["0 0 30 2 *", {}, /never comes/],
  ["@daily", { tz: "Mars/Olympus" }, /no time zone/],
  ["@daily", { name: "a b" }, /name is up to/],
  ["@daily", { job: { after: "last" } }, /other jobs/],
  ["@daily", { job: { image: "none" } }, /no image/],
])("%s with %j is refused", ([cron, more, problem]) => {
  expect(() => scheduling().add(cron, more)).toThrow(problem);
});

test("names are each user's own, a repeat adds nothing, and there is a limit", () => {
  const c = scheduling();
  const request = c.adding("@yearly");
  expect(c.request(request)).toEqual(c.request(request));
  expect(() => c.add("@daily")).toThrow(/remove it first/);
  c.add("@yearly", { user: "other" });
  for (let n = 1; n < MAX_SCHEDULES_PER_USER.count; n++) c.add("@yearly", { name: `n${n}` });
  expect(() => c.add("@yearly", { name: "more" })).toThrow(/at most 1000 schedules/);
  const names = new Set();
  for (let cursor = ""; cursor !== null; ) {
    const page = c.request({ type: "listSchedules", ofUser: "user", cursor, limit: 5000 });
    for (const { name } of page.schedules) names.add(name);
    cursor = page.cursor;
  }
  expect(names.size).toBe(1000);
});
