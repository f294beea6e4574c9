/** A schedule fires once for each time, and a notification is delivered at least once. */
import type { Actor } from "../../../src/actors/actor.ts";
import { createBatch } from "../../../src/frameworks/batch/batch.ts";
import { restoreTable } from "../../../src/frameworks/batch/stored/snapshot.ts";
import { parseJob } from "../../../src/job-file/job.ts";
import { type Bug, broken, tampered, withRecords } from "../broken.ts";
import { exitAll, until } from "../events.ts";
import { ENDLESS } from "../host.ts";
import { BATCH_DISK } from "../model.ts";
import { cancel, expecting, submit } from "../requests.ts";
import { type Scenario, upTo, Violation } from "../scenario.ts";
import { recordsOf } from "../world.ts";

/**
 * The wall clock is at 0 as a schedule is added, and at its first time in every other step. It goes
 * no further, so the timer for the next time is taken away.
 */
function atFirstTime(config): Actor<unknown> {
  const real = createBatch(config);
  return {
    ...real,
    step(state, inputs, { nowMs }) {
      const requests = [...state.held, ...inputs.map((input) => input.frame ?? {})];
      const isAdding = requests.some(({ request }) => request?.type === "addSchedule");
      const effects = real.step(state, inputs, { nowMs, wallMs: isAdding ? 0 : 1000 });
      if (state.scheduler) state.scheduler.fireAtMs = isAdding ? nowMs : Infinity;
      return effects;
    },
  };
}

const tick = { user: "ann", name: "tick" };
const token = {
  ...{ type: "createToken", hash: "a".repeat(64), by: "root" },
  ...{ user: "ann", roles: [], admin: false },
} as const;
const add = {
  ...{ type: "addSchedule", ...tick, key: "add", cron: "* * * * * *", tz: "UTC" },
  ...{ overlap: "allow", spec: parseJob({ command: [ENDLESS] }) },
} as const;

function storedTable({ disks }, model) {
  const disk = disks[BATCH_DISK];
  const { snapshot, records } = disk.value;
  return model.memo("table", disk, () =>
    restoreTable(...structuredClone([snapshot?.value ?? null, recordsOf(records)])),
  );
}

function firesOnce(world, model): void {
  if (storedTable(world, model).nextId > 2)
    throw new Violation("nothing happens without cause", "one time has made two jobs");
}

export const scheduleAcrossFailover: Scenario = {
  name: "a schedule fires as its scheduler is replaced",
  schedulers: 2,
  settings: { frameworkSilenceMs: 1000 },
  actors: { batch: atFirstTime },
  setUp: [token],
  requests: [add, until("its job runs", (running) => running.length > 0), cancel("ann", 1)],
  timeOut: ["master-1"],
  crash: { "batch-1": "stays down" },
  slow: { writes: ["batch-1"] },
  bystanders: ["agent-1"],
  check: firesOnce,
  shows: ["cancelled (cancelled)", "batch fenced"],
  bounds: { crashes: 1, timeouts: 1, total: 1 },
  deepBounds: upTo(2, { crashes: 1, timeouts: 1 }),
};

const noneIsListed = expecting({ type: "listSchedules", limit: 1 }, (page) => page.schedules, []);

export const scheduleRemoval: Scenario = {
  name: "a schedule is removed across a scheduler's restart",
  agents: [],
  settings: { frameworkSilenceMs: 1000 },
  requests: [add, { type: "removeSchedule", ...tick, key: "remove" }, noneIsListed],
  crash: { "batch-1": "restarts" },
  bystanders: ["master-1"],
  shows: ["batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, duplicates: 1, total: 2 },
  deepBounds: upTo(3, { snapshots: 1, crashes: 2 }),
};

export const scheduleOnFullDisk: Scenario = {
  name: "a schedule is added to a scheduler whose disk is full",
  agents: [],
  settings: { frameworkSilenceMs: 1000 },
  requests: [add],
  fill: ["batch-1"],
  slow: { writes: ["batch-1"] },
  bystanders: ["master-1"],
  check(world, model) {
    if (world.refused > 0 && storedTable(world, model).schedules.all.size > 0)
      throw new Violation(
        "what was answered stays true",
        "the schedule was refused, and is stored",
      );
  },
  shows: ["refused (full)"],
  bounds: { fullDisks: 1, total: 1 },
  deepBounds: { fullDisks: 2, total: 2 },
};

const take = (limit: number, ...reports) =>
  ({ type: "takeNotifications", reports, limit }) as const;
const told = (taken) => taken.map(({ id, event, failures }) => `${id} ${event} ${failures}`);

/** Only the last requests take any, as what they get tells what has outlived a restart. */
export const notificationsAcrossRestart: Scenario = {
  name: "notifications across a scheduler's restart",
  settings: { frameworkSilenceMs: 1000 },
  setUp: [submit("ann", { command: [ENDLESS], notify: "begin,end" })],
  requests: [
    take(0, { id: 1, failures: 0, isDelivered: false }),
    take(0, { id: 1, failures: 1, isDelivered: true }),
    exitAll(0),
    { type: "showJob", user: "ann", job: "1", waitMs: 60_000 },
    expecting(take(8), told, ["2 end 0"]),
  ],
  crash: { "batch-1": "restarts" },
  bystanders: ["batch-1"],
  check(world, model) {
    const begin = storedTable(world, model).outbox.pending.get(1);
    if (world.answered === 2 && !world.isAsking && begin?.failures !== 1)
      throw new Violation("what was answered stays true", "a failed try is not stored");
  },
  shows: ["batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

const forgetsTheTime = withRecords((all) => all.filter(({ type }) => type !== "scheduleMoved"));

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler that stores a schedule's job, and not that its time is spent",
    scenario: scheduleAcrossFailover,
    change: { actors: { batch: (config) => tampered(atFirstTime(config), forgetsTheTime) } },
    breaks: "nothing happens without cause",
    says: /one time has made two jobs/,
  },
  {
    name: "a scheduler whose snapshot leaves out the notifications that wait",
    scenario: notificationsAcrossRestart,
    change: {
      actors: broken("batch", {
        beforeSnapshot: ({ scheduler }) => scheduler.table.outbox.pending.clear(),
      }),
    },
    breaks: "what was answered stays true",
    says: /with a snapshot/,
  },
];
