/** A user signals, requeues and cancels single tasks. */
import { type Bug, broken } from "../broken.ts";
import { until } from "../events.ts";
import { ENDLESS, SERVER } from "../host.ts";
import { about, cancel, submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

const order = { key: "once", signal: "SIGUSR2", to: "first" } as const;

export const signalAcrossRestart: Scenario = {
  name: "a signal across an agent's restart",
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [
    { type: "signalJob", ...about("ann", 1), order },
    until("the task has had the signal", ([run]) => run?.isSignalled === true),
    cancel("ann", 1),
  ],
  crash: { "agent-1": "restarts" },
  shows: ["its user's SIGUSR2"],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 2 }),
};

/** Only a second attempt of the first task can end by itself, and none of the other. */
export const ordersAcrossRestart: Scenario = {
  name: "a requeue and a task's cancel across a scheduler's restart",
  agents: [{ cpus: 2 }],
  settings: { frameworkSilenceMs: 1000 },
  setUp: [submit("ann", { command: [ENDLESS] }), submit("bob", { command: [SERVER], retries: 1 })],
  requests: [
    { type: "requeueJob", ...about("ann", 1), key: "again" },
    { type: "cancelTasks", ...about("bob", 2), indices: [0] },
  ],
  crash: { "batch-1": "restarts" },
  bystanders: ["agent-1", "batch-1"],
  shows: [SUCCEEDED, "cancelled (cancelled)", "batch read a snapshot"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "an executor that forgets which signals it has sent",
    scenario: signalAcrossRestart,
    change: {
      actors: broken("executor", {
        before({ attempts }) {
          for (const attempt of attempts.values()) attempt.signalKeys = undefined;
        },
      }),
    },
    breaks: "nothing happens without cause",
    says: /signalled twice/,
  },
  {
    name: "a scheduler whose snapshot leaves out which tasks are to stop",
    scenario: ordersAcrossRestart,
    change: {
      bystanders: [],
      actors: broken("batch", {
        beforeSnapshot({ scheduler }) {
          for (const { components } of scheduler.table.jobs.values()) components[0].tries.clear();
        },
      }),
    },
    breaks: "all work can finish",
    says: /with a snapshot.*batch-1 is killed/s,
  },
];
