import { expect, test } from "vitest";
import { unarchive } from "../../src/frameworks/batch/archive.ts";
import { emptyBook } from "../../src/frameworks/batch/book.ts";
import { MAX_DETAILED_ATTEMPTS, MAX_FINISHED_BYTES } from "../../src/frameworks/batch/history.ts";
import { MAX_PER_USER, whyFull } from "../../src/frameworks/batch/load.ts";
import { applyRecord } from "../../src/frameworks/batch/records.ts";
import { searchJobs } from "../../src/frameworks/batch/search.ts";
import { countBehind, MAX_JOBS_UNPACKED } from "../../src/frameworks/batch/settling.ts";
import {
  readOn,
  restoreBook,
  snapshotBook,
  startReading,
} from "../../src/frameworks/batch/snapshot.ts";
import { showUsage } from "../../src/frameworks/batch/usage.ts";
import { listAttempts, listTasks } from "../../src/frameworks/batch/views.ts";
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

function submit(book, file = {}, more = {}) {
  const id = book.nextId;
  const spec = { role: "lab", ...parseJob({ command: ["true"], ...file }) };
  spec.role ??= "lab";
  applyRecord(book, {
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

function run(book, job, endings) {
  const ordinals = endings.map((_, ordinal) => ordinal);
  applyRecord(book, { type: "launched", job, at: 0, component: 0, agent, ordinals });
  for (const [ordinal, ending] of endings.entries())
    applyRecord(book, {
      type: "ended",
      job,
      at: 3600,
      attempt: ordinal + 1,
      ended: { ...SUCCESS, ...ending },
    });
}

const stored = (book) => unpack(pack(snapshotBook(book)));
const cpuHours = (book) => showUsage(book.usage, [], { by: "user" }, 0).rows[0].cpuHours.allocated;

test("old plain successes lose their details, and failures and output do not", () => {
  let book = emptyBook();
  const endings = Array(300).fill({});
  endings[1] = { state: "failed", exitCode: 3 };
  endings[299] = { stdoutBytes: 5 };
  const id = submit(book, { count: 300 });
  run(book, id, endings);
  book = restoreBook(stored(book), []);
  const read = () => unarchive(book.finished.get(id));
  const tasks = () => listTasks(read(), { limit: 300 }, () => false).tasks;
  const [before, bytesBefore] = [tasks(), book.finishedBytes];
  expect(before[0].agent).toBe("agent-1");

  // As if so many others had ended.
  book.detailedRows += MAX_DETAILED_ATTEMPTS;
  run(book, submit(book, { count: 16 }), Array(16).fill({}));
  const after = tasks();
  expect(book.finishedBytes).toBeLessThan(bytesBefore / 2);
  expect(after[0]).toEqual({ ...before[0], agent: null, startedAt: null, endedAt: null });
  expect([after[1], after[299]]).toEqual([before[1], before[299]]);
  const { ended, more } = listAttempts(read(), { cursor: 0, limit: 10 });
  expect([ended.map(({ index }) => index), more]).toEqual([[299], false]);
  expect(restoreBook(stored(book), []).finishedBytes).toBe(book.finishedBytes);
});

test("usage outlives its job, and a snapshot", () => {
  const book = emptyBook();
  const first = submit(book);
  run(book, first, [{}]);
  book.finishedBytes += MAX_FINISHED_BYTES;
  run(book, submit(book), [{}]);
  expect(book.finished.has(first)).toBe(false);
  expect(cpuHours(restoreBook(stored(book), []))).toBeCloseTo(0.002, 6);
});

test("a book that is read in slices is the book that was stored", () => {
  const book = emptyBook();
  const first = submit(book);
  const [ended, running] = [submit(book), submit(book, { count: 40 })];
  run(book, ended, [{}]);
  run(book, running, Array(30).fill({}));
  submit(book, { after: [`${first}`, `${ended}`] });
  const records = [{ type: "cancelled", job: running, at: 1, reason: "cancelled" }];
  const reading = startReading(stored(book), [{ records }]);
  let slices = 1;
  while (!readOn(reading, 1)) slices++;
  applyRecord(book, records[0]);
  const comparable = (one) =>
    unpack(pack([stored(one), one.ids, [...one.keys].sort(), one.loads.all]));
  expect(slices).toBeGreaterThan(4);
  expect(reading.book.jobs.get(4).after).toEqual([first]);
  expect(comparable(reading.book)).toEqual(comparable(book));
});

test("a failure and its retry reach dependent jobs a few at a time, across snapshots", () => {
  let book = emptyBook();
  const root = submit(book);
  const size = MAX_JOBS_UNPACKED + 200;
  // Each but the first also depends on the one before, which must be revived before it is judged.
  for (let id = root + 1; id <= root + size; id++)
    submit(book, { after: [...new Set([`${id - 1}`, `${root}`])] });
  const catchUp = () => {
    for (; countBehind(book) > 0; book = restoreBook(stored(book), [])) {
      book.touched.clear();
      applyRecord(book, { type: "followed", count: 400, at: 1 });
      expect(book.touched.size).toBeLessThanOrEqual(400);
    }
  };
  run(book, root, [{ state: "failed", exitCode: 1 }]);
  expect(book.jobs.size).toBe(size);
  catchUp();
  expect(book.endings).toEqual({ succeeded: 0, failed: 1, cancelled: size });

  applyRecord(book, { type: "retried", job: root, at: 2, key: "again" });
  catchUp();
  expect([book.jobs.size, book.finished.size]).toEqual([size + 1, 0]);
  expect(snapshotBook(book).jobs.filter((job) => job instanceof Uint8Array)).toHaveLength(size);

  applyRecord(book, { type: "launched", job: root, at: 3, component: 0, agent, ordinals: [0] });
  book = restoreBook(stored(book), []);
  applyRecord(book, { type: "ended", job: root, at: 4, attempt: 2, ended: SUCCESS });
  catchUp();
  expect([book.jobs.get(root + 1).after, book.jobs.get(root + 2).after]).toEqual([[], [root + 1]]);
});

test("a job does not expire before those that depend on it have seen it succeed", () => {
  const book = emptyBook();
  const [first, other] = [submit(book), submit(book)];
  const second = submit(book, { after: [`${first}`] });
  book.finishedBytes += MAX_FINISHED_BYTES;
  run(book, first, [{}]);
  run(book, other, [{}]);
  applyRecord(book, { type: "followed", count: 10, at: 1 });
  expect([book.finished.has(first), book.jobs.get(second).after]).toEqual([false, []]);
});

test("a user whose part of the queue is full leaves room for others, until a job ends", () => {
  const book = emptyBook();
  const job = submit(book, {}, { bytes: MAX_PER_USER.bytes });
  const more = { jobs: 1, apps: 0, bytes: 1 };
  expect(whyFull(book.loads, "ann", more)).toMatch(/one user may have at most 128 MiB/);
  expect(whyFull(book.loads, "bob", more)).toBeUndefined();
  expect(whyFull(book.loads, "bob", { ...more, jobs: MAX_PER_USER.jobs + 1 })).toMatch(
    /125000 jobs/,
  );
  run(book, job, [{}]);
  expect(whyFull(book.loads, "ann", more)).toBeUndefined();
});

test("a search looks at so many jobs, and its cursor leads to the rest", () => {
  const book = emptyBook();
  for (let job = 1; job <= 30; job++)
    submit(book, { name: job % 10 === 3 ? "Needle" : "hay", role: `r${job % 4}` });
  run(book, 13, [{}]);
  const pages = (filter) => {
    const found = [];
    for (let before = "99"; before !== null; ) {
      const page = searchJobs(book, { ...filter, before, limit: 5 }, 8);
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
