/** The batch framework's schedulers take over from each other. */
import { type Bug, broken, sendsBeforeStoring } from "../broken.ts";
import { cutOff, exitAll, reconnect, ring } from "../events.ts";
import { ENDLESS } from "../host.ts";
import { about, cancel, steady, submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo, Violation } from "../scenario.ts";

export const frameworkFailover: Scenario = {
  name: "framework failover with updates in flight",
  schedulers: 2,
  settings: { frameworkSilenceMs: 1000 },
  requests: [submit("ann")],
  timeOut: ["master-1"],
  crash: { "batch-1": "stays down" },
  slow: { writes: ["batch-1", "batch-2"] },
  shows: [SUCCEEDED, NEVER_STARTED, "batch fenced"],
  bounds: upTo(1, { crashes: 1, timeouts: 1 }),
  deepBounds: upTo(2, { crashes: 1, timeouts: 1 }),
};

export const cancelAcrossRestart: Scenario = {
  name: "a cancel across a scheduler's restart",
  settings: { frameworkSilenceMs: 1000 },
  requests: [submit("ann", { command: [ENDLESS] }), cancel("ann", 1)],
  crash: { "batch-1": "restarts" },
  slow: { writes: ["batch-1"] },
  shows: ["cancelled (cancelled)", NEVER_STARTED],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 2 }),
};

/** The second job was cancelled as the first failed, and waits again once that is retried. */
export const changesAcrossRestart: Scenario = {
  name: "changes to jobs across a scheduler's restart",
  settings: { frameworkSilenceMs: 1000 },
  setUp: [
    submit("ann"),
    { ...submit("ann", { after: ["1"] }), key: "second" },
    exitAll(1),
    submit("bob", { command: [ENDLESS] }),
  ],
  requests: [
    { type: "retryJob", ...about("ann", 1), key: "again" },
    { type: "updateJob", ...about("ann", 2), priority: 5 },
    steady({ type: "showJob", ...about("ann", 2) }, (job) => job.priority),
    cancel("bob", 3),
  ],
  crash: { "batch-1": "restarts" },
  bystanders: ["batch-1"],
  shows: [SUCCEEDED, "batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

const isOnHold = steady({ type: "showJob", ...about("ann", 1) }, (job) => job.onHold === true);

export const holdsAcrossRestart: Scenario = {
  name: "a job on hold across a scheduler's restart",
  agents: [],
  settings: { frameworkSilenceMs: 1000 },
  setUp: [submit("ann")],
  requests: [
    { type: "holdJob", ...about("ann", 1) },
    isOnHold,
    { type: "releaseJobs" },
    isOnHold,
    cancel("ann", 1),
  ],
  crash: { "batch-1": "restarts" },
  bystanders: ["batch-1"],
  shows: ["batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

/** The old scheduler missed the submission, and must not deny that the job exists. */
export const deposedScheduler: Scenario = {
  name: "a replaced scheduler is asked about a newer job",
  schedulers: 2,
  settings: { frameworkSilenceMs: 1000 },
  setUp: [cutOff("batch-1"), ring("master-1"), submit("ann"), reconnect("batch-1")],
  requests: [{ type: "showJob", ...about("ann", 1) }],
  shows: [SUCCEEDED, "batch fenced"],
  bounds: upTo(0),
  deepBounds: upTo(2),
};

/** The second scheduler is promoted twice, and hears only then that its first opening is done. */
export const lateOpening: Scenario = {
  name: "a journal that opens after its term is over",
  schedulers: 2,
  agents: [],
  settings: { frameworkSilenceMs: 1000 },
  requests: [ring("master-1"), ring("master-1"), submit("ann"), ring("master-1"), cancel("ann", 1)],
  slow: { openings: true },
  bystanders: ["master-1"],
  shows: [],
  bounds: upTo(0),
  deepBounds: upTo(0),
};

export const fullDisk: Scenario = {
  name: "a submission to a scheduler whose disk is full",
  settings: { frameworkSilenceMs: 1000 },
  requests: [submit("ann")],
  fill: ["batch-1"],
  crash: { "batch-1": "restarts" },
  slow: { writes: ["batch-1"] },
  bystanders: ["master-1"],
  check({ refused, runs }) {
    if (refused > 0 && Object.keys(runs.value).length > 0)
      throw new Violation("what was answered stays true", "the job was refused, and has run");
  },
  shows: [SUCCEEDED, "refused (full)"],
  bounds: { fullDisks: 1, crashes: 1, total: 2 },
  deepBounds: { fullDisks: 2, crashes: 1, total: 3 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a scheduler whose snapshot leaves out who waits for whom",
    scenario: changesAcrossRestart,
    change: {
      actors: broken("batch", {
        beforeSnapshot: ({ scheduler }) => scheduler.table.dependents.clear(),
      }),
    },
    breaks: "what was answered stays true",
    says: /with a snapshot.*batch-1 is killed.*updateJob was refused/s,
  },
  {
    name: "a scheduler that answers before it has stored",
    scenario: frameworkFailover,
    change: { actors: broken("batch", sendsBeforeStoring) },
    breaks: "all work can finish",
    says: /the user is answered.*0 jobs of 1 are stored/s,
  },
];
