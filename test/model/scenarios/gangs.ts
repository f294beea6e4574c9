/** Tasks that start, fail and are saved together. */
import { type Bug, broken } from "../broken.ts";
import { ENDLESS } from "../host.ts";
import { submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, TWO_AGENTS, upTo } from "../scenario.ts";
import { pair } from "../schedulers.ts";

export const competingGangs: Scenario = {
  name: "two competing gangs",
  agents: TWO_AGENTS,
  setUp: [submit("ann", { count: 2 }), submit("bob", { gang: 2 }), submit("cat", { gang: 2 })],
  shows: [SUCCEEDED, "a hold"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

export const gangsOfFrameworks: Scenario = {
  name: "the gangs of two frameworks",
  agents: [{ cpus: 2 }],
  setUp: [submit("ann")],
  frameworks: { left: pair(false), right: pair(false) },
  bystanders: ["batch-1"],
  shows: [SUCCEEDED, "a hold"],
  bounds: upTo(0),
  deepBounds: upTo(1),
};

export const gangLosesMember: Scenario = {
  name: "a gang that loses a member",
  agents: TWO_AGENTS,
  requests: [submit("ann", { gang: 2, retries: 1 })],
  crash: { "executor-1": "restarts" },
  timeOut: ["agent-1"],
  mayLose: true,
  shows: [SUCCEEDED, NEVER_STARTED, "lost (executor-lost)", "cancelled (cancelled)"],
  bounds: { crashes: 1, timeouts: 1, total: 2 },
  deepBounds: { crashes: 1, timeouts: 1, drops: 1, total: 2 },
};

/** A drain starts the checkpoint. Each member saves, or dies of the signal. */
export const gangCheckpoint: Scenario = {
  name: "a gang's checkpoint",
  agents: [...TWO_AGENTS, { cpus: 1 }],
  setUp: [submit("ann", { command: [ENDLESS], gang: 2, onPreempt: "checkpoint" })],
  requests: [{ type: "drainAgent", name: "agent-1" }],
  timeOut: ["executor-2"],
  bystanders: ["agent-3"],
  shows: [SUCCEEDED, "freeze", "SIGUSR1", "resumed from a checkpoint", "started afresh"],
  bounds: { total: 0 },
  deepBounds: { timeouts: 1, total: 1 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "an executor that saves a gang's member without waiting for the rest",
    scenario: gangCheckpoint,
    change: {
      actors: broken("executor", {
        before(state) {
          for (const runner of state.runners.values())
            runner.slot = { ...runner.slot, gang: undefined };
        },
      }),
    },
    breaks: "a gang's checkpoint is consistent",
    says: /is told to save while/,
  },
  {
    name: "a scheduler that commits a checkpoint that only one member saved",
    scenario: gangCheckpoint,
    change: {
      actors: broken("batch", {
        before({ scheduler }) {
          const round = scheduler?.table.jobs.get(1)?.components[0].round;
          if (round?.state === "aborted") Object.assign(round, { state: "saving", saved: 1 });
        },
      }),
    },
    breaks: "a gang's checkpoint is consistent",
    says: /go on from different generations/,
  },
  {
    name: "gangs that each gather their own resources",
    scenario: gangsOfFrameworks,
    change: { frameworks: { left: pair(true), right: pair(true) } },
    breaks: "all work can finish",
    says: /left has work; right has work.*holds slot left left-0.*holds slot right right-0/,
  },
];
