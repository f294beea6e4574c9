/** An agent whose machine can start nothing. */
import { type Bug, broken, rewriting } from "../broken.ts";
import { setBroken } from "../events.ts";
import { submit } from "../requests.ts";
import { type Scenario, SUCCEEDED, TWO_AGENTS, upTo } from "../scenario.ts";

const TURNED_AWAY = "dropped (agent-unhealthy)";

export const brokenAgent: Scenario = {
  name: "a broken agent beside a sound one",
  agents: TWO_AGENTS,
  setUp: [setBroken(0, true)],
  requests: [submit("ann")],
  crash: { "master-1": "restarts", "agent-1": "restarts" },
  bystanders: ["agent-2"],
  shows: [SUCCEEDED, TURNED_AWAY],
  never: ["failed (spawn-failed)"],
  bounds: upTo(1),
  deepBounds: upTo(2, { crashes: 1 }),
};

export const mendedAgent: Scenario = {
  name: "the only agent breaks, and is mended",
  setUp: [setBroken(0, true), submit("ann"), setBroken(0, false)],
  requests: [submit("bob")],
  timeOut: ["executor-1"],
  crash: { "master-1": "restarts", "agent-1": "restarts" },
  shows: [SUCCEEDED],
  never: ["failed (spawn-failed)"],
  bounds: { timeouts: 1, crashes: 1, total: 1 },
  deepBounds: upTo(2, { timeouts: 1, crashes: 1 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "an executor that blames tasks for its broken machine",
    // With a second agent, the scheduler would make up for it by moving the task.
    scenario: mendedAgent,
    change: {
      setUp: [setBroken(0, true)],
      actors: broken("executor", {
        input: (input) => (input.type === "probed" ? { ...input, problem: null } : input),
      }),
    },
    breaks: "nothing happens without cause",
    says: /spawn-failed/,
  },
  {
    name: "a master that never hears of a recovery",
    scenario: mendedAgent,
    change: {
      actors: broken(
        "master",
        rewriting("health", (message) => ({ ...message, problem: "it is broken" })),
      ),
    },
    breaks: "all work can finish",
    says: /job 1 has not ended/,
  },
];
