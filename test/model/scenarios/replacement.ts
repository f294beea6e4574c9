/** An agent is upgraded, and replaces its executor. */
import { tellExecutor } from "../../../src/actors/agent/state.ts";
import { REAL_ACTORS } from "../../../src/simulator/cluster.ts";
import { type Bug, type Tampering, tampered } from "../broken.ts";
import { restart } from "../events.ts";
import { submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

/** The first executor, of generation 1, is the only one with the old version. */
function upgraded(tampering: Tampering = {}): Scenario["actors"] {
  return {
    agent: (config) => tampered(REAL_ACTORS.agent({ ...config, version: "new" }), tampering),
    executor: (config) =>
      REAL_ACTORS.executor({ ...config, version: config.generation === 1 ? "old" : "new" }),
  };
}

export const replacementAgainstLaunch: Scenario = {
  name: "an old executor is replaced as a launch comes",
  agents: [{ cpus: 2 }],
  actors: upgraded(),
  setUp: [submit("ann"), restart("agent-1")],
  requests: [submit("bob")],
  crash: { "agent-1": "restarts" },
  slow: { executors: true },
  bystanders: ["batch-1"],
  shows: [SUCCEEDED, NEVER_STARTED],
  never: ["SIGTERM"],
  bounds: { drops: 1, total: 1 },
  deepBounds: upTo(2, { crashes: 1 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "an agent that dismisses an old executor while a launch is on its way to it",
    scenario: replacementAgainstLaunch,
    change: {
      actors: upgraded({
        before(state) {
          const attempts = [...state.journal.attempts.values()];
          const hasNoneStarted = attempts.length > 0 && attempts.every(({ update }) => !update);
          if (state.replacement.state === "outdated" && hasNoneStarted)
            tellExecutor(state, { type: "exit" });
        },
      }),
    },
    breaks: "nothing happens without cause",
    says: /SIGTERM/,
  },
];
