/** What a scheduler decides about a job by itself, or is told to do, its successor must know. */
import type { Actor } from "../../../src/actors/actor.ts";
import { createBatch } from "../../../src/frameworks/batch/batch.ts";
import { pass } from "../events.ts";
import { ENDLESS, MISSING, SERVER } from "../host.ts";
import { about, cancel, expecting, submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, TWO_AGENTS } from "../scenario.ts";

const show = (user: string, job: number) => ({ type: "showJob", ...about(user, job) }) as const;
const stateOf = ({ state }) => state;

const tasksOf = ({ counts }) => Object.values<number>(counts).reduce((sum, count) => sum + count);

const RESTARTS = {
  settings: { frameworkSilenceMs: 1000 },
  crash: { "batch-1": "restarts" },
  bystanders: ["agent-1", "batch-1"],
  shows: ["batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
} as const;
const WAITING = { ...RESTARTS, agents: [], bystanders: ["batch-1"] };

export const ordersToWaitingJobs: Scenario = {
  name: "waiting jobs are released and cancelled across a scheduler's restart",
  ...WAITING,
  setUp: [submit("ann", { hold: true }), submit("bob")],
  requests: [
    { type: "releaseJob", ...about("ann", 1) },
    expecting(show("ann", 1), (job) => job.onHold === true, false),
    { type: "cancelTasks", ...about("bob", 2), indices: [0] },
    expecting(show("bob", 2), stateOf, "cancelled"),
    { type: "cancelJobs", user: "ann", ofUser: "ann" },
    expecting(show("ann", 1), stateOf, "cancelled"),
  ],
};

/** Only a second attempt ends, so a requeue whose kill was lost must be ordered again. */
export const lostRequeue: Scenario = {
  name: "a requeue whose kill is lost as the scheduler dies",
  ...RESTARTS,
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [{ type: "requeueJob", ...about("ann", 1), key: "again" }],
  bystanders: ["agent-1"],
  shows: [SUCCEEDED],
  bounds: { drops: 1, crashes: 1, total: 2 },
  deepBounds: { drops: 1, duplicates: 1, crashes: 1, total: 2 },
};

/** The wall clock reaches the begin time for one step, and is then set back. */
function setBack(config): Actor<unknown> {
  const real = createBatch(config);
  return {
    ...real,
    step(state, inputs, { nowMs }) {
      const isDue = nowMs >= (state.scheduler?.deferred.checkAtMs ?? Infinity);
      return real.step(state, inputs, { nowMs, wallMs: isDue ? 1000 : 0 });
    },
  };
}

export const begunForGood: Scenario = {
  name: "a begin time has passed, and the clock is set back across a scheduler's restart",
  ...WAITING,
  actors: { batch: setBack },
  setUp: [submit("ann", { begin: "1s" }), pass("batch-1", 1000)],
  requests: [expecting(show("ann", 1), (job) => "beginAt" in job, false), cancel("ann", 1)],
};

export const spreadRanks: Scenario = {
  name: "ranks are settled on two agents across a scheduler's restart",
  ...RESTARTS,
  agents: TWO_AGENTS,
  bystanders: ["agent-1", "agent-2", "batch-1"],
  setUp: [submit("ann", { command: [SERVER], slurm: true, gang: 2, spread: {} })],
  requests: [expecting(show("ann", 1), tasksOf, 2), cancel("ann", 1)],
};

const web = { command: [MISSING], service: true, ready: { command: "true" } };

export const hopelessService: Scenario = {
  name: "a service that can start nowhere is given up across a scheduler's restart",
  ...RESTARTS,
  setUp: [submit("ann", { command: undefined, type: "transactional", components: { web } })],
  requests: [expecting(show("ann", 1), stateOf, "failed")],
};
