import { expect, test } from "vitest";
import { searchJobs } from "../../src/frameworks/batch/answering/search.ts";
import { listAttempts, listTasks } from "../../src/frameworks/batch/answering/views.ts";
import { countBehind, MAX_JOBS_UNPACKED } from "../../src/frameworks/batch/settling/endings.ts";
import { applyRecord } from "../../src/frameworks/batch/settling/records.ts";
import {
  MAX_DETAILED_ATTEMPTS,
  MAX_FINISHED_BYTES,
} from "../../src/frameworks/batch/state/history.ts";
import { MAX_PER_USER, whyFull } from "../../src/frameworks/batch/state/load.ts";
import { emptyTable } from "../../src/frameworks/batch/state/table.ts";
import { showUsage } from "../../src/frameworks/batch/state/usage.ts";
import { unarchive } from "../../src/frameworks/batch/stored/archive.ts";
import {
  readOn,
  restoreTable,
  snapshotTable,
  startReading,
} from "../../src/frameworks/batch/stored/snapshot.ts";
import { parseJob } from "../../src/job-file/job.ts";
import { pack, unpack } from "../../src/protocol/codec.ts";

const agent = { id: "a", name: "agent-1", host: "h" };
const SUCCESS = {
  state: "succeeded",
  reason: "exit",
  exitCode: 0,
  startedAt: 0,
  endedAt: 3600,
  stdoutBytes: 0,
  stderrBytes: 0,
};

function submit(table, file = {}, more = {}) {
  const id = table.nextId;
  const spec = { role: "lab", ...parseJob({ command: ["true"], ...file }) };
  spec.role ??= "lab";
  applyRecord(table, {
    type: "submitted",
    id,
    user: "ann",
    key: `${id}`,
    submittedAt: 0,
    bytes: 1,
    spec,
    ...more,
  });
  return id;
}

function run(table, job, endings) {
  const ordinals = endings.map((_, ordinal) => ordinal);
  applyRecord(table, { type: "launched", job, at: 0, component: 0, agent, ordinals });
  for (const [ordinal, ending] of endings.entries())
    applyRecord(table, {
      type: "ended",
      job,
      at: 3600,
      attempt: ordinal + 1,
      ended: { ...SUCCESS, ...ending },
    });
}

const stored = (table) => unpack(pack(snapshotTable(table)));
const cpuHours = (table) =>
  showUsage(table.usage, [], { by: "user" }, 0).rows[0].cpuHours.allocated;

test("old plain successes lose their details, and failures and output do not", () => {
  let table = emptyTable();
  const endings = Array(300).fill({});
  endings[1] = { state: "failed", exitCode: 3 };
  endings[299] = { stdoutBytes: 5 };
  const id = submit(table, { count: 300 });
  run(table, id, endings);
  table = restoreTable(stored(table), []);
  const read = () => unarchive(table.finished.get(id));
  const tasks = () => listTasks(read(), { limit: 300 }, () => false).tasks;
  const [before, bytesBefore] = [tasks(), table.finishedBytes];
  expect(before[0].agent).toBe("agent-1");

  // As if so many others had ended.
  table.detailedRows += MAX_DETAILED_ATTEMPTS;
  run(table, submit(table, { count: 16 }), Array(16).fill({}));
  const after = tasks();
  expect(table.finishedBytes).toBeLessThan(bytesBefore / 2);
  expect(after[0]).toEqual({ ...before[0], agent: null, startedAt: null, endedAt: null });
  expect([after[1], after[299]]).toEqual([before[1], before[299]]);
  const { ended, more } = listAttempts(read(), { cursor: 0, limit: 10 });
  expect([ended.map(({ index }) => index), more]).toEqual([[299], false]);
  expect(restoreTable(stored(table), []).finishedBytes).toBe(table.finishedBytes);
});

test("usage outlives its job, and a snapshot", () => {
  const table = emptyTable();
  const first = submit(table);
  run(table, first, [{}]);
  table.finishedBytes += MAX_FINISHED_BYTES;
  run(table, submit(table), [{}]);
  expect(table.finished.has(first)).toBe(false);
  expect(cpuHours(restoreTable(stored(table), []))).toBeCloseTo(0.002, 6);
});

test("a table that is read in slices is the table that was stored", () => {
  const table = emptyTable();
  const first = submit(table);
  const [ended, running] = [submit(table), submit(table, { count: 40 })];
  run(table, ended, [{}]);
  run(table, running, Array(30).fill({}));
  submit(table, { after: [`${first}`, `${ended}`] });
  const records = [{ type: "cancelled", job: running, at: 1, reason: "cancelled" }];
  const reading = startReading(stored(table), [{ version: 2, records }]);
  let slices = 1;
  while (!readOn(reading, 1)) slices++;
  applyRecord(table, records[0]);
  const comparable = (one) =>
    unpack(pack([stored(one), one.ids, [...one.keys].sort(), one.loads.all]));
  expect(slices).toBeGreaterThan(4);
  expect(reading.table.jobs.get(4).after).toEqual([first]);
  expect(comparable(reading.table)).toEqual(comparable(table));
});

test("a failure and its retry reach dependent jobs a few at a time, across snapshots", () => {
  let table = emptyTable();
  const root = submit(table);
  const size = MAX_JOBS_UNPACKED + 200;
  // Each but the first also depends on the one before, which must be revived before it is judged.
  for (let id = root + 1; id <= root + size; id++)
    submit(table, { after: [...new Set([`${id - 1}`, `${root}`])] });
  const catchUp = () => {
    for (; countBehind(table) > 0; table = restoreTable(stored(table), [])) {
      table.touched.clear();
      applyRecord(table, { type: "followed", count: 400, at: 1 });
      expect(table.touched.size).toBeLessThanOrEqual(400);
    }
  };
  run(table, root, [{ state: "failed", exitCode: 1 }]);
  expect(table.jobs.size).toBe(size);
  catchUp();
  expect(table.endings).toEqual({ succeeded: 0, failed: 1, cancelled: size });

  applyRecord(table, { type: "retried", job: root, at: 2, key: "again" });
  catchUp();
  expect([table.jobs.size, table.finished.size]).toEqual([size + 1, 0]);
  expect(snapshotTable(table).jobs.filter((job) => job instanceof Uint8Array)).toHaveLength(size);

  applyRecord(table, { type: "launched", job: root, at: 3, component: 0, agent, ordinals: [0] });
  table = restoreTable(stored(table), []);
  applyRecord(table, { type: "ended", job: root, at: 4, attempt: 2, ended: SUCCESS });
  catchUp();
  expect([table.jobs.get(root + 1).after, table.jobs.get(root + 2).after]).toEqual([
    [],
    [root + 1],
  ]);
});

test("a job does not expire before those that depend on it have seen it succeed", () => {
  const table = emptyTable();
  const [first, other] = [submit(table), submit(table)];
  const second = submit(table, { after: [`${first}`] });
  table.finishedBytes += MAX_FINISHED_BYTES;
  run(table, first, [{}]);
  run(table, other, [{}]);
  applyRecord(table, { type: "followed", count: 10, at: 1 });
  expect([table.finished.has(first), table.jobs.get(second).after]).toEqual([false, []]);
});

test("a user whose part of the queue is full leaves room for others, until a job ends", () => {
  const table = emptyTable();
  const job = submit(table, {}, { bytes: MAX_PER_USER.bytes });
  const more = { jobs: 1, apps: 0, bytes: 1 };
  expect(whyFull(table.loads, "ann", more)).toMatch(/one user may have at most 128 MiB/);
  expect(whyFull(table.loads, "bob", more)).toBeUndefined();
  expect(whyFull(table.loads, "bob", { ...more, jobs: MAX_PER_USER.jobs + 1 })).toMatch(
    /125000 jobs/,
  );
  run(table, job, [{}]);
  expect(whyFull(table.loads, "ann", more)).toBeUndefined();
});

test("a search looks at so many jobs, and its cursor leads to the rest", () => {
  const table = emptyTable();
  for (let job = 1; job <= 30; job++)
    submit(table, { name: job % 10 === 3 ? "Needle" : "hay", role: `r${job % 4}` });
  run(table, 13, [{}]);
  const pages = (filter) => {
    const found = [];
    for (let before = "99"; before !== null; ) {
      const page = searchJobs(table, { ...filter, before, limit: 5 }, 8);
      found.push(page.jobs.map(({ id }) => id));
      before = page.cursor;
    }
    return found;
  };
  expect(pages({ text: "nEED" })).toEqual([["23"], [], ["13"], ["3"]]);
  expect(pages({ text: "need", role: "r1" }).flat()).toEqual(["13"]);
  expect(pages({ text: "30" }).flat()).toEqual(["30"]);
  expect(pages({ isApplication: true }).flat()).toEqual([]);
  expect(pages({ state: "pending" }).flat()).toHaveLength(29);
});

test("an application forgets old restarts, but not how each of its instances last ended", () => {
  const table = emptyTable();
  const components = {
    once: { command: ["false"] },
    crashing: { command: ["false"], service: true },
  };
  const spec = { ...parseJob({ type: "big-data", components }), role: "lab" };
  const job = submit(table, {}, { spec });
  const ended = { ...SUCCESS, state: "failed", exitCode: 3, stderrBytes: 1 };
  for (let attempt = 1; attempt <= 6000; attempt++) {
    const component = attempt === 1 ? 0 : 1;
    applyRecord(table, { type: "launched", job, at: 0, component, agent, ordinals: [0] });
    applyRecord(table, { type: "ended", job, at: 3600, attempt, ended });
  }
  const kept = listAttempts(table.jobs.get(job), { cursor: 0, limit: 6000 }).ended;
  expect(kept.length).toBeGreaterThan(5000);
  expect(kept.length).toBeLessThan(5600);
  expect(kept[0].component).toBe("once");
  expect(listTasks(table.jobs.get(job), { limit: 2 }, () => false).tasks).toMatchObject([
    { state: "failed", exitCode: 3 },
    { state: "pending", attempts: 5999 },
  ]);
});
