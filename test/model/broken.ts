/** Actors with one bug each. They wrap the real ones, and tamper with their state, inputs or effects. */
import type { Actor, Effect, Input } from "../../src/actors/actor.ts";
import { release } from "../../src/allocator/grants.ts";
import { NONE } from "../../src/protocol/resources.ts";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import type { Bounds, Invariant, Scenario } from "./scenario.ts";
import * as scenarios from "./scenarios.ts";
import { pair } from "./schedulers.ts";

interface Tampering {
  before?(state): void;
  input?(input: Input, state): Input;
  effect?(effect: Effect): Effect;
}

function broken(kind: keyof typeof REAL_ACTORS, { before, input, effect }: Tampering) {
  const create = (config): Actor<unknown> => {
    const real = REAL_ACTORS[kind](config);
    return {
      ...real,
      step(state, inputs, time) {
        before?.(state);
        const effects = real.step(
          state,
          input ? inputs.map((one) => input(one, state)) : inputs,
          time,
        );
        return effect ? effects.map(effect) : effects;
      },
    };
  };
  return { [kind]: create };
}

/** Replaces each message of that type that reaches the actor. */
function rewriting(type: string, rewrite: (message) => unknown): Tampering {
  return {
    input(input) {
      if (input.type !== "frame" || input.frame.type !== "data") return input;
      const messages = input.frame.messages.map((one) => (one.type === type ? rewrite(one) : one));
      return { ...input, frame: { ...input.frame, messages } };
    },
  };
}

/** It logs and drops a message that it cannot read. */
function ignoring(type: string): Tampering {
  return rewriting(type, () => ({ type: "unreadable" }));
}

const sendsBeforeStoring: Tampering = {
  effect: (effect) => (effect.type === "send" ? { ...effect, urgent: true } : effect),
};

export interface Bug {
  readonly name: string;
  readonly scenario: Scenario;
  readonly change: Partial<Scenario>;
  /** By default, those of the scenario. */
  readonly bounds?: Bounds;
  readonly breaks: Invariant;
  /** What the trace must say, so that it is this bug that was found. */
  readonly says: RegExp;
}

export const BUGS: readonly Bug[] = [
  {
    name: "a master that does not count its offers",
    scenario: scenarios.acceptAgainstRescind,
    change: {
      actors: broken("master", {
        before({ lead }) {
          for (const { grant } of lead?.offers.values() ?? []) {
            release(lead.allocator, grant, 0);
          }
        },
      }),
    },
    breaks: "no resource is lent twice",
    says: /lends 2 CPUs on agent-1, which has 1 CPU/,
  },
  {
    name: "a new leader that overlooks running tasks, with an agent that trusts it",
    scenario: scenarios.failoverDuringHold,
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
    scenario: scenarios.twoLeaders,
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
    name: "an executor that takes a repeated frame for a new one",
    scenario: scenarios.killAgainstFinish,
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
    name: "a scheduler that answers before it has stored",
    scenario: scenarios.frameworkFailover,
    change: { actors: broken("batch", sendsBeforeStoring) },
    breaks: "all work can finish",
    says: /the user is answered.*0 jobs of 1 are stored/s,
  },
  {
    name: "an agent that takes a dead executor's tasks for never started",
    scenario: scenarios.executorDeath,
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
    scenario: scenarios.killAgainstFinish,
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
    scenario: scenarios.killAgainstFinish,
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
    scenario: scenarios.killAgainstFinish,
    change: { actors: broken("master", ignoring("closed")) },
    breaks: "nothing is held once all is quiet",
    says: /master-1 holds slot batch 1.1/,
  },
  {
    name: "a master that never takes an offer back",
    scenario: scenarios.unansweredOffer,
    change: { settings: { offerTimeoutMs: Infinity } },
    breaks: "all work can finish",
    says: /job 1 has not ended; master-1 holds offer/,
  },
  {
    name: "an agent that does not answer reconciliation",
    scenario: scenarios.masterFailover,
    change: { actors: broken("agent", ignoring("reconcile")) },
    breaks: "all work can finish",
    says: /master-1 is killed.*job 1 has not ended/s,
  },
  {
    name: "a new leader whose welcome is garbled, so that its callers try for ever",
    scenario: scenarios.masterFailover,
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
  {
    name: "an executor that cannot bear a kill",
    scenario: scenarios.killAgainstFinish,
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
  {
    name: "an executor that saves a gang's member without waiting for the rest",
    scenario: scenarios.gangCheckpoint,
    change: {
      actors: broken("executor", {
        before(state) {
          for (const seat of state.seats.values()) seat.slot = { ...seat.slot, gang: undefined };
        },
      }),
    },
    breaks: "a gang's checkpoint is consistent",
    says: /is told to save while/,
  },
  {
    name: "a scheduler that commits a checkpoint that only one member saved",
    scenario: scenarios.gangCheckpoint,
    change: {
      actors: broken("batch", {
        before({ scheduler }) {
          const round = scheduler?.book.jobs.get(1)?.components[0].round;
          if (round?.state === "aborted") Object.assign(round, { state: "saving", saved: 1 });
        },
      }),
    },
    breaks: "a gang's checkpoint is consistent",
    says: /go on from different generations/,
  },
  {
    name: "gangs that each gather their own resources",
    scenario: scenarios.gangsOfFrameworks,
    change: { frameworks: { left: pair(true), right: pair(true) } },
    breaks: "all work can finish",
    says: /left has work; right has work.*holds slot left left-0.*holds slot right right-0/,
  },
];
