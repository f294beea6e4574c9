/** The real actors, each with one flaw put in from outside. */
import type { Actor, Effect, Input } from "../../src/actors/actor.ts";
import type { Request } from "../../src/protocol/requests.ts";
import { add } from "../../src/protocol/resources.ts";
import type { TaskPage } from "../../src/protocol/views.ts";
import { type Actors, REAL_ACTORS as real } from "../../src/simulator/cluster.ts";
import type { Invariant } from "./checker.ts";
import type { ChaosOptions } from "./run.ts";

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

function neverStoring(type: string): Flaw {
  return {
    effect(effect) {
      if (effect.type !== "store") return effect;
      const step = effect.record as { records: { type: string }[] };
      const records = step.records.filter((record) => record.type !== type);
      return { ...effect, record: { ...step, records } };
    },
  };
}

function wantingNothing(request: Request): Request {
  if (request.type !== "claimStep") return request;
  return { ...request, claim: { ...request.claim, wants: [] } };
}

function asAllDelivered(request: Request): Request {
  if (request.type !== "takeNotifications") return request;
  return { ...request, reports: request.reports.map((one) => ({ ...one, isDelivered: true })) };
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

const AMONG_JOBS: Partial<Record<Invariant, [flaw: string, actors: Partial<Actors>]>> = {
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
    {
      // Left to chance, a gang goes on from its checkpoints in under one seed in a hundred.
      ...misreadingComponents({ onPreempt: "checkpoint" }),
      ...withFlaw("executor", () => ({
        effect(effect) {
          if (effect.type !== "spawn" || effect.process.env.ALLOT_TASK_INDEX !== "0") return effect;
          return { ...effect, process: { ...effect.process, checkpoints: undefined } };
        },
      })),
    },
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

/** Changes each snapshot that the actor takes. */
const withSnapshots = (kind: keyof Actors, change) => ({
  [kind](config) {
    const actor = real[kind](config);
    return { ...actor, snapshot: (state) => change(actor.snapshot(state)) };
  },
});

/** Its snapshots lag one behind. */
function staleSnapshots(kind: keyof Actors): Partial<Actors> {
  return {
    [kind](config) {
      const actor = real[kind](config);
      const taken = [];
      return {
        ...actor,
        snapshot(state) {
          taken.push(structuredClone(actor.snapshot(state)));
          return taken.at(-2) ?? taken[0];
        },
      };
    },
  };
}

/** Says that a task is gone as soon as it has signalled it. */
function hasty(actor: Actor<unknown>): Actor<unknown> {
  const exit = { reason: "signal", exitCode: 143 } as const;
  return {
    ...actor,
    step(state, inputs, time) {
      const effects = actor.step(state, inputs, time);
      const news = effects.flatMap((effect) => {
        if (effect.type !== "signal") return [];
        const { framework, task } = effect;
        return [
          { type: "exited", framework, task, exit, lingering: false },
          { type: "gone", framework, task, stdoutBytes: 0, stderrBytes: 0 },
        ];
      });
      return news.length === 0 ? effects : [...effects, ...actor.step(state, news, time)];
    },
  };
}

/** Changes the messages that a scheduler hears from the master. */
function mishearing(change): ChaosOptions["tamper"] {
  return (actor) =>
    flawed(actor, {
      input(input) {
        if (input.type !== "frame" || input.frame.type !== "data") return input;
        return { ...input, frame: { ...input.frame, messages: input.frame.messages.map(change) } };
      },
    });
}

const misreadingUpdates = (change) =>
  mishearing((message) =>
    message.type === "updates" ? { ...message, updates: message.updates.flatMap(change) } : message,
  );

/** Changes a scheduler's state before each step, or after it. */
function meddling({ before = (_) => {}, after = (_) => {} }): ChaosOptions["tamper"] {
  return (actor) => ({
    ...actor,
    step(state, inputs, time) {
      before(state);
      const effects = actor.step(state, inputs, time);
      after(state);
      return effects;
    },
  });
}

const amongSnapshots = (actors: Partial<Actors>) =>
  ({ only: "jobs", snapshotChance: 1, actors }) as const;
const amongApplications = (actors: Partial<Actors>) => ({ only: "applications", actors }) as const;

export const BROKEN: [Invariant, flaw: string, ChaosOptions][] = [
  ...Object.entries(AMONG_JOBS).map(([invariant, [flaw, actors]]) => [
    invariant,
    flaw,
    { only: "jobs", actors },
  ]),
  [
    "snapshot-is-whole",
    "a batch scheduler whose snapshots are stale",
    amongSnapshots(staleSnapshots("batch")),
  ],
  [
    "snapshot-is-whole",
    "a master whose snapshots are stale",
    amongSnapshots(staleSnapshots("master")),
  ],
  [
    "snapshot-is-whole",
    "an agent whose snapshots leave out its tasks",
    amongSnapshots(withSnapshots("agent", (snapshot) => ({ ...snapshot, tasks: [] }))),
  ],
  [
    "attempt-starts-once",
    "an instance that is started twice",
    amongApplications({ executor: (config) => stuttering(real.executor(config)) }),
  ],
  [
    "one-copy",
    "an executor that does not wait for an old instance to stop",
    amongApplications({ executor: (config) => hasty(real.executor(config)) }),
  ],
  [
    "one-copy",
    "an executor that freezes nothing when it is cut off",
    amongApplications({
      executor: (config) =>
        flawed(real.executor(config), { effect: (one) => (one.type === "freeze" ? [] : one) }),
    }),
  ],
  [
    "service-has-count",
    "a scheduler that scales only to one",
    amongApplications(
      withFlaw("batch", () =>
        misreading((request) => (request.type === "scaleJob" ? { ...request, count: 1 } : request)),
      ),
    ),
  ],
  [
    "running-is-true",
    "an executor that does not notice a service's crash",
    amongApplications(
      withFlaw("executor", () => ({
        input: (input) => (input.type === "exited" || input.type === "gone" ? [] : input),
      })),
    ),
  ],
  [
    "addresses-are-current",
    "an executor that rewrites no file of addresses",
    amongApplications(
      withFlaw("executor", () => ({
        effect: (effect) => (effect.type === "readdress" ? [] : effect),
      })),
    ),
  ],
  [
    "outcome-is-true",
    "a library that takes a failure for a success",
    {
      only: "library",
      tamper: misreadingUpdates((update) =>
        update.state === "failed" ? { ...update, state: "succeeded" } : update,
      ),
    },
  ],
  [
    "outcome-is-heard",
    "a library that does not ask the agents after a break",
    {
      only: "library",
      tamper: mishearing((message) =>
        message.type === "agent" ? { type: "roles", roles: [] } : message,
      ),
    },
  ],
  [
    "updates-in-order",
    "a library that forgets which tasks have ended",
    { only: "library", tamper: meddling({ before: (state) => state.ended.clear() }) },
  ],
  [
    "updates-in-order",
    "a Mesos scheduler that waits for no acknowledgement",
    {
      only: "mesos",
      tamper: meddling({
        after({ events, changes }) {
          for (const { status } of changes)
            if (status) events.push({ type: "UPDATE", update: { status } });
        },
      }),
    },
  ],
  [
    "broken-agents-cost-nothing",
    "an executor that blames tasks for its broken machine",
    {
      actors: {
        executor: (config) =>
          flawed(real.executor(config), {
            input: (input) => (input.type === "probed" ? { ...input, problem: null } : input),
          }),
      },
    },
  ],
  [
    "outcome-is-true",
    "a Mesos scheduler that calls a task unknown without asking its agent",
    {
      only: "mesos",
      tamper: meddling({
        before(state) {
          for (const { agents } of state.calls) agents.clear();
        },
      }),
    },
  ],
  [
    "outcome-is-true",
    "a Mesos scheduler that lets agents forget what its framework has not heard",
    {
      only: "mesos",
      tamper: meddling({
        after({ tasks, driver }) {
          for (const { state, id, agentId } of tasks.values()) {
            if (state === "ended")
              driver.actions.push({ type: "acknowledge", agent: agentId, tasks: [id] });
          }
        },
      }),
    },
  ],
  [
    "fires-once",
    "a scheduler that does not store which times of a schedule are spent",
    {
      only: "schedules",
      snapshotChance: 0,
      actors: { batch: (config) => flawed(real.batch(config), neverStoring("scheduleMoved")) },
    },
  ],
  [
    "user-is-notified",
    "a scheduler that takes every try of a notification for a success",
    {
      only: "schedules",
      actors: { batch: (config) => flawed(real.batch(config), misreading(asAllDelivered)) },
    },
  ],
  [
    "no-overcommit",
    "an executor that counts no step's CPUs",
    {
      only: "steps",
      actors: { executor: (config) => flawed(real.executor(config), misreading(wantingNothing)) },
    },
  ],
  [
    "borrowers-are-spared",
    "an executor that ends a borrower where it should freeze it",
    {
      only: "loans",
      actors: withFlaw("executor", () => ({
        effect: (one) =>
          one.type === "freeze" ? { ...one, type: "signal", signal: "SIGKILL" } : one,
      })),
    },
  ],
];
