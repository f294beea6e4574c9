/** Elections, and what a new leader takes over. */
import { NONE } from "../../../src/protocol/resources.ts";
import { type Bug, broken, ignoring, rewriting } from "../broken.ts";
import { submit } from "../requests.ts";
import { NEVER_STARTED, type Scenario, SUCCEEDED, upTo } from "../scenario.ts";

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

export const failoverDuringHold: Scenario = {
  name: "master failover during a hold",
  agents: [{ cpus: 2 }],
  setUp: [submit("ann"), submit("bob", { gang: 2 })],
  crash: { "master-1": "restarts" },
  shows: [SUCCEEDED, "a hold by a new leader"],
  bounds: { crashes: 1, total: 1 },
  deepBounds: upTo(1, { crashes: 1 }),
};

export const BUGS: readonly Bug[] = [
  {
    name: "a new leader that overlooks running tasks, with an agent that trusts it",
    scenario: failoverDuringHold,
    change: {
      actors: {
        ...broken(
          "master",
          rewriting("register", (message) => ({ ...message, slots: [] })),
        ),
        ...broken("agent", {
          before(state) {
            state.slots.clear();
            state.used = NONE;
          },
        }),
      },
    },
    breaks: "no resource is lent twice",
    says: /master-1 is killed.*agent-1 runs 3 CPUs, but has 2 CPUs/s,
  },
  {
    name: "a master that takes a lost election for a won one",
    scenario: twoLeaders,
    change: {
      masters: 3,
      timeOut: ["master-2", "master-3"],
      actors: broken("master", {
        input: (input, { state }) =>
          input.type === "lease" && state === "claiming" ? { ...input, won: true } : input,
      }),
    },
    bounds: { timeouts: 2, total: 2 },
    breaks: "one leader per epoch",
    says: /both lead epoch 2/,
  },
  {
    name: "an agent that does not answer reconciliation",
    scenario: masterFailover,
    change: { actors: broken("agent", ignoring("reconcile")) },
    breaks: "all work can finish",
    says: /master-1 is killed.*job 1 has not ended/s,
  },
  {
    name: "a new leader whose welcome is garbled, so that its callers try for ever",
    scenario: masterFailover,
    change: {
      actors: broken("master", {
        effect: (effect) =>
          effect.type === "send" && effect.frame.type === "welcome" && effect.frame.epoch > 1
            ? { ...effect, frame: { ...effect.frame, nonce: "wrong" } }
            : effect,
      }),
    },
    bounds: { crashes: 1, total: 1 },
    breaks: "all work can finish",
    says: /master-1 is killed.*no path without faults finishes/s,
  },
];
