/** To add a scenario, add it here: the tests and `npm run model` search all that this exports. */
import { type JobFile, parseJob } from "../../src/job-file/job.ts";
import type { Request } from "../../src/protocol/requests.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { ENDLESS } from "./host.ts";
import type { Bounds, Scenario } from "./scenario.ts";
import { hoarder, pair } from "./schedulers.ts";

/** Jobs are numbered from 1, in the order of their submission. Each is in its user's role. */
function submit(user: string, job: JobFile = {}): Request {
  return { type: "submit", user, key: user, spec: parseJob({ command: ["run"], ...job }) };
}

function cancel(user: string, job: number): Request {
  return { type: "cancelJob", user, job: `${job}` };
}

function guarantee(name: string, cpus: number): Request {
  return { type: "setRole", name, change: { guarantee: fromQuantities({ cpus }) } };
}

/** At most `total` faults: any of the bus, and of other kinds as many as are given. */
function upTo(total: number, others: Partial<Bounds> = {}): Bounds {
  return { drops: total, duplicates: total, delays: total, ...others, total };
}

const SUCCEEDED = "succeeded (exit)";
const NEVER_STARTED = "dropped (never-started)";
const TWO_AGENTS = [{ cpus: 1 }, { cpus: 1 }];

export const acceptAgainstRescind: Scenario = {
  name: "accept against rescind",
  settings: { offerTimeoutMs: 1000 },
  requests: [submit("ann"), submit("bob")],
  timeOut: ["master-1"],
  shows: [SUCCEEDED, "dropped (offer-rescinded)"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(2, { timeouts: 2 }),
};

export const unansweredOffer: Scenario = {
  name: "an offer that is never answered",
  settings: { offerTimeoutMs: 1000 },
  frameworks: { hoarder },
  requests: [submit("ann")],
  timeOut: ["master-1"],
  shows: [SUCCEEDED],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(2, { timeouts: 2 }),
};

export const killAgainstFinish: Scenario = {
  name: "kill against finish",
  requests: [submit("ann"), cancel("ann", 1)],
  timeOut: ["executor-1"],
  slow: { executors: true, exits: true },
  shows: [SUCCEEDED, "cancelled (cancelled)", "SIGTERM too late", "SIGKILL"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(3, { timeouts: 1 }),
};

export const masterFailover: Scenario = {
  name: "master failover during a launch",
  masters: 2,
  settings: { leaderSilenceMs: 1000 },
  requests: [submit("ann")],
  crash: { "master-1": "stays down" },
  slow: { writes: ["master-1", "agent-1"] },
  shows: [SUCCEEDED, NEVER_STARTED, "elected"],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 1 }),
};

export const twoLeaders: Scenario = {
  name: "two masters that both believe they lead",
  masters: 2,
  settings: { leaderSilenceMs: 1000 },
  requests: [submit("ann")],
  timeOut: ["master-1", "master-2"],
  shows: [SUCCEEDED, NEVER_STARTED, "two masters in office", "master fenced"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: { timeouts: 1, drops: 1, total: 2 },
};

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

export const lostAgentReturns: Scenario = {
  name: "an agent returns after it was declared lost",
  settings: { agentSilenceMs: 1000, agentLostAfterMs: 2000 },
  requests: [submit("ann", { retries: 1 })],
  timeOut: ["master-1"],
  mayLose: true,
  shows: [SUCCEEDED, "lost (agent-lost)", "SIGTERM"],
  bounds: { timeouts: 2, total: 2 },
  deepBounds: { timeouts: 2, drops: 1, total: 3 },
};

export const agentRestart: Scenario = {
  name: "agent restart during a launch",
  requests: [submit("ann")],
  crash: { "agent-1": "restarts" },
  slow: { executors: true, writes: ["agent-1"] },
  shows: [SUCCEEDED, NEVER_STARTED],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 2 }),
};

export const executorDeath: Scenario = {
  name: "executor death during a launch",
  requests: [submit("ann", { retries: 1 })],
  crash: { "agent-1": "restarts", "executor-1": "restarts" },
  slow: { executors: true, writes: ["agent-1"] },
  mayLose: true,
  shows: [SUCCEEDED, NEVER_STARTED, "lost (executor-lost)"],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 1 }),
};

export const queueAgainstRecall: Scenario = {
  name: "short tasks in a slot against a recall",
  setUp: [submit("ann", { count: 4 })],
  requests: [submit("bob")],
  timeOut: ["executor-1"],
  shows: [SUCCEEDED, "started from a slot's queue", "dropped (recalled)"],
  bounds: { timeouts: 1, total: 1 },
  deepBounds: upTo(1, { timeouts: 1 }),
};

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

export const revocationAgainstFinish: Scenario = {
  name: "revocation against finish",
  setUp: [guarantee("bob", 1), submit("ann", { onPreempt: "requeue" })],
  requests: [submit("bob")],
  timeOut: ["executor-1"],
  slow: { exits: true },
  shows: [SUCCEEDED, "preempted (preempted)", "SIGTERM too late", "SIGKILL"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(3, { timeouts: 1 }),
};

export const failoverDuringHold: Scenario = {
  name: "master failover during a hold",
  agents: [{ cpus: 2 }],
  setUp: [submit("ann"), submit("bob", { gang: 2 })],
  crash: { "master-1": "restarts" },
  shows: [SUCCEEDED, "a hold by a new leader"],
  bounds: { crashes: 1, total: 1 },
  deepBounds: upTo(1, { crashes: 1 }),
};

export const suspensionAgainstFinish: Scenario = {
  name: "interactive preemption against finish",
  setUp: [submit("ann")],
  requests: [submit("bob", { interactive: true })],
  slow: { exits: true },
  shows: [SUCCEEDED, "freeze", "freeze too late", "thaw"],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const suspensionAgainstCancel: Scenario = {
  name: "interactive preemption against cancel",
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [submit("bob", { interactive: true }), cancel("ann", 1)],
  shows: [SUCCEEDED, "cancelled (cancelled)", "freeze", "thaw"],
  bounds: upTo(1),
  deepBounds: { drops: 2, delays: 1, total: 2 },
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

export const lateAcknowledgements: Scenario = {
  name: "acknowledgements as frames of their own",
  requests: [submit("ann")],
  slow: { acknowledgements: true },
  shows: [SUCCEEDED],
  bounds: upTo(1),
  deepBounds: upTo(3),
};
