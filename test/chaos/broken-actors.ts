/** The real actors, each with one flaw put in from outside. */
import type { Actor, Effect, Input } from "../../src/actors/actor.ts";
import type { Request } from "../../src/protocol/requests.ts";
import { add } from "../../src/protocol/resources.ts";
import type { TaskPage } from "../../src/protocol/views.ts";
import { type Actors, REAL_ACTORS as real } from "../../src/simulator/cluster.ts";
import type { Invariant } from "./checker.ts";

interface Flaw {
  input?(input: Input): Input | Input[];
  effect?(effect: Effect): Effect | Effect[];
}

function flawed(actor: Actor<unknown>, flaw: Flaw): Actor<unknown> {
  const { input = (same) => same, effect = (same) => same } = flaw;
  return {
    address: actor.address,
    state: actor.state,
    step: (state, inputs, time) => actor.step(state, inputs.flatMap(input), time).flatMap(effect),
    wakeAtMs: (state) => actor.wakeAtMs(state),
    snapshot: (state) => actor.snapshot(state),
  };
}

function misreading(misread: (request: Request, id: string) => Request): Flaw {
  return {
    input(input) {
      if (input.type !== "frame" || input.frame.type !== "request") return input;
      const { frame } = input;
      return { ...input, frame: { ...frame, request: misread(frame.request, frame.id) } };
    },
  };
}

function misreadingComponents(change: object): Partial<Actors> {
  const flaw = misreading((request) => {
    if (request.type !== "submit") return request;
    const components = request.spec.components.map((component) => ({ ...component, ...change }));
    return { ...request, spec: { ...request.spec, components } };
  });
  return { batch: (config) => flawed(real.batch(config), flaw) };
}

/** Starts each task again when it is gone, and tells the executor of the second run only. */
function stuttering(actor: Actor<unknown>): Actor<unknown> {
  const firstRuns = new Map<string, Effect>();
  const again: Effect[] = [];
  const inner = flawed(actor, {
    input(input) {
      const spawn = "task" in input && firstRuns.get(input.task);
      if (spawn && input.type === "gone" && firstRuns.delete(input.task)) again.push(spawn);
      return spawn ? [] : input;
    },
    effect(effect) {
      if (effect.type === "spawn") firstRuns.set(effect.process.task, effect);
      return effect;
    },
  });
  return { ...inner, step: (...args) => [...inner.step(...args), ...again.splice(0)] };
}

/** Takes itself for the winner of whatever it last claimed. */
function soreLoser(): Flaw {
  let holder: string | null = null;
  return {
    effect(effect) {
      if (effect.type === "claimLease") holder = effect.holder;
      return effect;
    },
    input(input) {
      if (input.type !== "lease" || holder === null) return input;
      const lease = { ...input.lease, holder };
      holder = null;
      return { type: "lease", lease, won: true };
    },
  };
}

function wavering(): Flaw {
  let listings = 0;
  return {
    effect(effect) {
      if (effect.type !== "send" || effect.frame.type !== "reply") return effect;
      const page = "result" in effect.frame.answer && (effect.frame.answer.result as TaskPage);
      if (!page || !Array.isArray(page.tasks) || listings++ % 2 === 0) return effect;
      const tasks = page.tasks.map((task) =>
        task.state === "failed" ? { ...task, state: "lost" } : task,
      );
      return { ...effect, frame: { ...effect.frame, answer: { result: { ...page, tasks } } } };
    },
  };
}

const withFlaw = <Kind extends keyof Actors>(kind: Kind, makeFlaw: () => Flaw) => ({
  [kind]: (config: never) => flawed(real[kind](config), makeFlaw()),
});

export const BROKEN: Record<Invariant, [flaw: string, actors: Partial<Actors>]> = {
  "no-overcommit": [
    "an agent that counts its resources twice",
    { agent: (config) => real.agent({ ...config, resources: add({}, config.resources, 2) }) },
  ],
  "one-leader-per-epoch": ["a master that never loses an election", withFlaw("master", soreLoser)],
  "attempt-starts-once": [
    "an executor that starts everything twice",
    { executor: (config) => stuttering(real.executor(config)) },
  ],
  "one-outcome": ["a scheduler that changes its mind", withFlaw("batch", wavering)],
  "outcome-is-true": [
    "an executor that takes every exit for a success",
    withFlaw("executor", () => ({
      input: (input) =>
        input.type === "exited" ? { ...input, exit: { reason: "exit", exitCode: 0 } } : input,
    })),
  ],
  "no-extra-runs": ["a scheduler that retries unasked", misreadingComponents({ retries: 9 })],
  "job-remembered": [
    "a scheduler that does not read its journal",
    withFlaw("batch", () => ({
      input: (input) =>
        input.type === "opened" ? { ...input, snapshot: null, records: [] } : input,
    })),
  ],
  "one-job-per-key": [
    "a scheduler that ignores idempotency keys",
    withFlaw("batch", () =>
      misreading((request, id) => (request.type === "submit" ? { ...request, key: id } : request)),
    ),
  ],
  "constraints-hold": ["a scheduler that ignores `after`", misreadingComponents({ after: [] })],
  "one-generation": [
    "an executor that starts a gang's first rank afresh",
    withFlaw("executor", () => ({
      effect(effect) {
        if (effect.type !== "spawn" || effect.process.env.ALLOT_TASK_INDEX !== "0") return effect;
        return { ...effect, process: { ...effect.process, checkpoints: undefined } };
      },
    })),
  ],
  "work-finishes": [
    "an executor that never hears of an end",
    withFlaw("executor", () => ({ input: (input) => ("task" in input ? [] : input) })),
  ],
  "nothing-held": [
    "a master that never ends a drain",
    withFlaw("master", () =>
      misreading((request) => (request.type === "resumeAgent" ? { type: "status" } : request)),
    ),
  ],
  "no-failure": [
    "an agent that gives up on a full disk",
    withFlaw("agent", () => ({
      input(input) {
        if (input.type === "stalled") throw new Error(input.problem);
        return input;
      },
    })),
  ],
};
