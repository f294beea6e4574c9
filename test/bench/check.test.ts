import { expect, test } from "vitest";
import { checkService } from "../../bench/faults/application.ts";
import { check } from "../../bench/faults/check.ts";
import { checkCopies } from "../../bench/faults/copies.ts";
import { checkHogs } from "../../bench/faults/hogs.ts";

const job = { id: "1", name: "work", tasks: 1, napSeconds: 0.5, retries: 1, gang: false };
const task = { index: 0, state: "succeeded", attempts: 1, exitCode: 0, reason: "exit", agent: "a" };
const lost = { state: "lost", exitCode: null, reason: "agent-lost" };
const hazard = { agent: "a", fromSeconds: 101, toSeconds: 102 };

const start = (attempt = 1) => `1 0 ${attempt} a 100.00 start\n`;
const run = (attempt = 1, code = 0) => `${start(attempt)}1 0 ${attempt} a 100.50 ${code}\n`;
const recordedAs = (change) => ({ recorded: [{ ...job, tasks: [{ ...task, ...change }] }] });

const ofMesos = (change, record) => ({
  acknowledged: [{ ...job, id: "mesos" }],
  recorded: [{ ...job, id: "mesos", tasks: [{ ...task, ...change }] }],
  record: record.replaceAll(/^1/gm, "mesos"),
});

function kinds(change) {
  const sound = { acknowledged: [job], record: run(), hazards: [], strays: [], crashes: [] };
  const evidence = { ...sound, ...recordedAs({}), ...change };
  return check({ recovered: evidence.recorded, ...evidence }).violations.map(({ kind }) => kind);
}

test.each([
  ["one run", {}],
  ["a retry after a failure", { record: run(1, 3) + run(2), ...recordedAs({ attempts: 2 }) }],
  ["a task lost with its executor", { record: start(), hazards: [hazard], ...recordedAs(lost) }],
  ["an attempt lost before it started", { record: run(2), ...recordedAs({ attempts: 2 }) }],
  [
    "attempts that a broken agent could not start",
    { record: run(4), mayHaveMoved: true, ...recordedAs({ attempts: 4 }) },
  ],
])("accepts %s", (_, change) => {
  expect(kinds(change)).toEqual([]);
});

test.each([
  ["job-lost", "a job that is gone", { recorded: [], record: "" }],
  ["job-lost", "a job that lacks a task", { acknowledged: [{ ...job, tasks: 2 }] }],
  ["job-lost", "an id given to another job", { acknowledged: [{ ...job, name: "x" }], record: "" }],
  [
    "job-repeated",
    "two jobs from one key",
    { recorded: [...recordedAs({}).recorded, { ...job, id: "2", tasks: [] }] },
  ],
  ["unfinished", "a task that never ends", recordedAs({ state: "running" })],
  ["started-twice", "an attempt that ran twice", { record: run() + run() }],
  ["unknown-attempt", "an attempt beyond the last", { record: run() + run(2, 3) }],
  ["unknown-attempt", "a task of no job", { record: `${run()}9 0 1 a 100.00 start\n` }],
  ["outcome-differs", "a success that never ran", { record: "" }],
  ["outcome-differs", "a success that never ended", { record: start() }],
  ["outcome-differs", "a success that failed", { record: run(1, 3) }],
  ["outcome-differs", "a failure with code 0", recordedAs({ state: "failed" })],
  ["outcome-differs", "another agent", recordedAs({ agent: "b" })],
  ["needless-retry", "too many attempts", { record: run(3), ...recordedAs({ attempts: 3 }) }],
  ["disturbed", "a success run again", { record: run() + run(2), ...recordedAs({ attempts: 2 }) }],
  ...[{ agent: "b" }, { fromSeconds: 90, toSeconds: 95 }, { fromSeconds: 200, toSeconds: 201 }].map(
    (elsewhere) => [
      "disturbed",
      `a loss whose only hazard has ${JSON.stringify(elsewhere)}`,
      { record: start(), hazards: [{ ...hazard, ...elsewhere }], ...recordedAs(lost) },
    ],
  ),
  ["recovery-differs", "a job that a snapshot lost", { recovered: [] }],
  [
    "recovery-differs",
    "an outcome that a snapshot changed",
    { recovered: recordedAs(lost).recorded },
  ],
  ["started-twice", "a framework's task that ran twice", ofMesos({}, run() + run())],
  ["unfinished", "a framework's task with no outcome", ofMesos({ state: "pending" }, run())],
  ["disturbed", "a framework's task called lost for no reason", ofMesos(lost, run())],
  ["left-over", "a stray process", { strays: ["a: 7 sleep 3600"] }],
  ["crashed", "a service that ended", { crashes: ["master-1 ended by itself"] }],
])("finds %s in %s", (kind, _, change) => {
  expect(kinds(change)).toEqual([kind]);
});

const instance = { index: 0, state: "running", attempts: 2, agent: "a" };
const service = { shown: [instance], record: "0 1\n0 2\n", processes: ["a: 7 sleep 86400 0 2"] };

test.each([
  [[], "a service that is up", {}],
  [["started-twice"], "an instance that started twice", { record: "0 1\n0 2\n0 2\n" }],
  [["dead-but-running", "wrong-count"], "a dead instance", { processes: [] }],
  [
    ["dead-but-running"],
    "an instance that runs elsewhere",
    { shown: [{ ...instance, agent: "b" }] },
  ],
  [["wrong-count"], "an instance that waits", { shown: [{ ...instance, state: "pending" }] }],
  [["wrong-count"], "a second copy", { processes: [...service.processes, "b: 8 sleep 86400 0 1"] }],
])("finds %j in %s", (expected, _, change) => {
  expect(checkService({ ...service, ...change }, 1).map(({ kind }) => kind)).toEqual(expected);
});

test("a hog must end for its own shortage", () => {
  const hog = (name, reason) => ({ id: "1", name, tasks: [{ state: "failed", reason }] });
  const told = [hog("flood-1", "out-of-disk"), hog("hog-2", "out-of-memory")];
  expect(checkHogs(told)).toEqual([]);
  expect(checkHogs([hog("flood-1", "time-limit"), hog("hog-2", "signal")])).toHaveLength(2);
});

test("an attempt must not work after the next has begun, unless its agent had no voters", () => {
  const inTurn = "1 1 a 10.0\n2 1 a 12.5\n1 2 b 12.0\n";
  expect(checkCopies(inTurn, [])).toEqual({ violations: [], replaced: 1 });
  const atOnce = `${inTurn}1 1 a 13.0\n1 1 a 14.0\n`;
  expect(checkCopies(atOnce, ["b"]).violations).toMatchObject([{ kind: "two-copies" }]);
  expect(checkCopies(atOnce, ["a"]).violations).toEqual([]);
});
