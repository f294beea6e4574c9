/** Agents and executors die, fall silent and return. */
import { type Bug, broken, ignoring, neverStoring, rewriting } from "../broken.ts";
import { cancel, submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

export const killAgainstFinish: Scenario = {
  name: "kill against finish",
  requests: [submit("ann"), cancel("ann", 1)],
  timeOut: ["executor-1"],
  slow: { executors: true, exits: true },
  shows: [SUCCEEDED, "cancelled (cancelled)", "SIGTERM too late", "SIGKILL"],
  bounds: upTo(1, { timeouts: 1 }),
  deepBounds: upTo(3, { timeouts: 1 }),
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

export const machineRestart: Scenario = {
  name: "an agent and its executor both die",
  setUp: [submit("ann")],
  crash: { "agent-1": "restarts", "executor-1": "restarts" },
  slow: { executors: true },
  bystanders: ["master-1"],
  mayLose: true,
  shows: [SUCCEEDED, "lost (executor-lost)"],
  bounds: { crashes: 2, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "an agent that does not journal its launches",
    scenario: machineRestart,
    change: { actors: broken("agent", neverStoring("launched")) },
    breaks: "one true outcome per task",
    says: /agent-1 is killed.*stored as dropped, but it had started/s,
  },
  {
    name: "an executor that takes a repeated frame for a new one",
    scenario: killAgainstFinish,
    change: {
      actors: broken("executor", {
        input: (input, { dialer }) =>
          input.type === "frame" && input.frame.type === "data" && dialer.channel !== null
            ? { ...input, frame: { ...input.frame, seq: dialer.channel.received } }
            : input,
      }),
    },
    bounds: { duplicates: 1, total: 1 },
    breaks: "an attempt starts at most once",
    says: /a copy will come later.*batch 1.1 started twice/s,
  },
  {
    name: "an agent that takes a dead executor's tasks for never started",
    scenario: executorDeath,
    change: {
      actors: broken("agent", {
        input: (input) => (input.type === "executorGone" ? { ...input, started: [] } : input),
      }),
    },
    breaks: "one true outcome per task",
    says: /stored as dropped, but it had started/,
  },
  {
    name: "an executor that reports a killed task's status as 0",
    scenario: killAgainstFinish,
    change: {
      actors: broken("executor", {
        input: (input) =>
          input.type === "exited" ? { ...input, exit: { reason: "exit", exitCode: 0 } } : input,
      }),
    },
    breaks: "one true outcome per task",
    says: /exited with 143, not 0/,
  },
  {
    name: "a scheduler that stores an outcome twice",
    scenario: killAgainstFinish,
    change: {
      actors: broken("batch", {
        effect(effect) {
          if (effect.type !== "store") return effect;
          const { records } = effect.record;
          const again = records.filter(({ type }) => type === "ended");
          return { ...effect, record: { ...effect.record, records: [...records, ...again] } };
        },
      }),
    },
    breaks: "one true outcome per task",
    says: /was succeeded, and is now succeeded/,
  },
  {
    name: "a master that never frees a slot",
    scenario: killAgainstFinish,
    change: { actors: broken("master", ignoring("closed")) },
    breaks: "nothing is held once all is quiet",
    says: /master-1 holds slot batch 1.1/,
  },
  {
    name: "an executor that cannot bear a kill",
    scenario: killAgainstFinish,
    change: {
      actors: broken(
        "executor",
        rewriting("kill", () => {
          throw new Error("no such order");
        }),
      ),
    },
    breaks: "no actor fails",
    says: /kill\(1.1\).*threw Error: no such order/s,
  },
];
