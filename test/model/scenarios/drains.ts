/** A drain at a set time. The model's wall clock stands at 0, so each leader waits the whole of `at`. */
import { type Bug, broken } from "../broken.ts";
import { pass } from "../events.ts";
import { cancel, expecting, submit } from "../requests.ts";
import type { Scenario } from "../scenario.ts";

const isPlanned = (expected: boolean) =>
  expecting({ type: "listAgents", limit: 1 }, ([{ drainAt }]) => drainAt !== undefined, expected);
const isActive = (expected: boolean) =>
  expecting({ type: "listAgents", limit: 1 }, ([{ state }]) => state === "active", expected);

export const plannedDrain: Scenario = {
  name: "a drain at a set time across a master's restart",
  requests: [
    { type: "drainAgent", name: "agent-1", at: 1000 },
    submit("ann"),
    isPlanned(true),
    { ...pass("master-1", 1000), when: ({ lives }) => lives.some((one) => one?.epoch) },
    isPlanned(false),
    isActive(false),
    cancel("ann", 1),
    { type: "resumeAgent", name: "agent-1" },
    isActive(true),
  ],
  crash: { "master-1": "restarts" },
  bystanders: ["master-1"],
  shows: ["master read a snapshot"],
  never: ["started"],
  bounds: { snapshots: 1, crashes: 1, total: 2 },
  deepBounds: { snapshots: 1, crashes: 2, total: 3 },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a master that stores an agent without its planned drain",
    scenario: plannedDrain,
    change: {
      actors: broken("master", {
        effect(effect) {
          if (effect.type !== "store" || effect.record.table !== "agents") return effect;
          const { plannedDrain: _, ...value } = effect.record.value;
          return { ...effect, record: { ...effect.record, value } };
        },
      }),
      // It is the task that shows the bug here, and not an answer.
      requests: plannedDrain.requests.slice(0, 2).concat(cancel("ann", 1)),
    },
    breaks: "nothing happens without cause",
    says: /master-1 is killed.*started/s,
  },
];
