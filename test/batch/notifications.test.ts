import { expect, test } from "vitest";
import { MAX_OUTBOX_BYTES } from "../../src/frameworks/batch/state/outbox.ts";
import { MAX_NOTIFY_TRIES } from "../../src/statecharts/notification.ts";
import { cluster } from "../actors/support.ts";

const ALL = ["begin", "end", "fail"];

function notifying(options = {}) {
  const c = cluster([2], options);
  const take = (reports = []) => c.request({ type: "takeNotifications", reports, limit: 8 });
  const report = (taken, isDelivered) =>
    take(taken.map(({ id, failures }) => ({ id, failures, isDelivered })));
  /** Delivers all that waits. */
  function drain() {
    const told = [];
    for (let taken = take(); taken.length > 0; taken = report(taken, true))
      told.push(...taken.map(({ event, job }) => `${event} ${job.state}`));
    return told;
  }
  return Object.assign(c, { take, report, drain });
}

test.for([
  [ALL, "true", ["begin running", "end succeeded"]],
  [ALL, "false", ["begin running", "fail failed"]],
  [["end"], "false", ["end failed"]],
  [["fail"], "true", []],
  [[], "false", []],
])("a job that asks for %j and runs %s tells %j", ([notify, last, told]) => {
  const c = notifying();
  const components = {
    a: { command: ["sleep", "5"], count: 2 },
    b: { command: [last], after: "a" },
  };
  c.wait(c.submit({ notify, components }));
  expect(c.drain()).toEqual(told);
});

test("a job that is over at once tells both, and one that never ran tells no beginning", () => {
  const c = notifying();
  const failed = c.submit({ command: ["false"], notify: ALL });
  c.wait(failed);
  expect(c.drain().map((told) => told.split(" ")[0])).toEqual(["begin", "fail"]);
  c.sleep(1, { notify: ALL, after: failed });
  expect(c.drain()).toEqual(["fail cancelled"]);
  c.change("cancelJob", c.sleep(1, { notify: ALL, hold: true }));
  expect(c.drain()).toEqual(["end cancelled"]);
});

test("an application tells its beginning and its end", () => {
  const c = notifying();
  const job = c.sleep(1000, { type: "transactional", service: true, notify: ALL });
  c.runFor(5000);
  c.change("cancelJob", job);
  c.wait(job);
  expect(c.drain()).toEqual(["begin running", "end cancelled"]);
});

test.for([0, 1])("a restart loses none and repeats none delivered (snapshots: %d)", (chance) => {
  const c = notifying({ snapshotChance: chance });
  const job = c.sleep(60, { notify: ALL });
  c.runFor(5000);
  const first = c.take();
  c.restart("batch-1");
  expect(c.take()).toEqual(first);
  c.report(first, true);
  c.restart("batch-1");
  c.wait(job);
  c.restart("batch-1");
  expect(c.drain()).toEqual(["end succeeded"]);
});

test("one whose notifier falls silent is handed out again", () => {
  const c = notifying();
  c.wait(c.sleep(1, { notify: "end" }));
  const first = c.take();
  c.runFor(30_000);
  expect(c.take()).toEqual([]);
  c.runFor(20_000);
  expect([first.length, c.take()]).toEqual([1, first]);
});

test("one that fails waits, holds up no other job's, and is given up at the limit", () => {
  const c = notifying();
  c.wait(c.sleep(1, { notify: "end" }));
  for (let tries = 0; tries < MAX_NOTIFY_TRIES; tries++) {
    const taken = c.take();
    expect(taken).toMatchObject([{ failures: tries }]);
    for (const _ of ["a report", "its repeat"]) expect(c.report(taken, false)).toEqual([]);
    if (tries === 5) {
      c.wait(c.sleep(1, { notify: "end" }));
      expect(c.drain()).toEqual(["end succeeded"]);
    }
    // A new scheduler keeps the count, and does not wait out the pause.
    c.restart("batch-1");
  }
  expect(c.take()).toEqual([]);
});

test("a user with too many that wait can ask for no more, and others still can", () => {
  const c = notifying();
  const { outbox } = c.process("batch-1").actor.state.scheduler.table;
  outbox.bytesByUser.set("user", MAX_OUTBOX_BYTES.perUser);
  expect(() => c.sleep(1, { notify: "end" })).toThrow(/too many notifications/);
  expect([c.sleep(1), c.sleep(1, { notify: "end" }, "other")]).toEqual(["1", "2"]);
});
