/** Commands inside running tasks, whose clients may vanish and whose orders may come in any order. */
import { type StepOrder, stepOrdersOf } from "../../../src/protocol/steps.ts";
import { type Bug, broken } from "../broken.ts";
import { ENDLESS, SERVER } from "../host.ts";
import { cancel, submit } from "../requests.ts";
import {
  type Scenario,
  type Scripted,
  SUCCEEDED,
  TWO_AGENTS,
  upTo,
  Violation,
} from "../scenario.ts";
import { stepsIn } from "../steps.ts";
import { GATEWAY } from "../user.ts";

const TASK = { framework: "batch", task: "1.1" };
const PATIENCE_MS = 1000;
const CANCELLED = "cancelled (cancelled)";
const MASTERS = ["master-1", "batch-1"];

/** Sent once, over the bus, by a client that does not wait for the answer. */
function send(request: StepOrder): Scripted {
  const frame = { type: "request", id: "step", request } as const;
  return {
    type: "event",
    says: `a client sends ${request.type} ${request.step} for ${request.task}`,
    happen(move) {
      const { machine } = move.world.runs.value[`batch ${request.task}`];
      const { name, executor } = move.model.machines[machine];
      const inputs = move.model.inputs({
        type: "frame",
        from: GATEWAY,
        to: stepOrdersOf(name),
        frame,
      });
      move.post(move.model.letter(executor, inputs));
    },
  };
}

function start(step: string, command = SERVER, task = TASK.task): Scripted {
  const part = { command: [command], ranks: [{ rank: 0 }] };
  return send({ type: "startStep", ...TASK, task, step, part, patienceMs: PATIENCE_MS });
}

const close = (step: string): Scripted => send({ type: "closeStep", ...TASK, step });

/** For the task's only CPU. The script goes on once it is granted. */
function claim(step: string, patienceMs: number): StepOrder {
  const all = [{ task: TASK.task, cpus: 1000, gpus: 0 }];
  return {
    type: "claimStep",
    ...TASK,
    step,
    claim: { wants: all, among: all },
    patienceMs,
    waitMs: 1,
  };
}

export const stepAgainstCancel: Scenario = {
  name: "a step against cancel",
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [start("a"), cancel("ann", 1), close("a")],
  bystanders: MASTERS,
  slow: { exits: true },
  shows: ["a step", "a step is signalled with its task", CANCELLED],
  bounds: upTo(1),
  deepBounds: upTo(3),
};

export const stepAgainstClose: Scenario = {
  name: "a step against its own close and its task's finish",
  setUp: [submit("ann")],
  requests: [start("a", "run"), close("a")],
  bystanders: MASTERS,
  slow: { exits: true },
  shows: ["a step", "a step too late", "a step is stopped", SUCCEEDED],
  bounds: upTo(1),
  deepBounds: upTo(3),
};

export const stepAgainstSuspension: Scenario = {
  name: "a step against suspension",
  setUp: [submit("ann", { command: [ENDLESS] })],
  requests: [start("a"), submit("bob", { interactive: true }), cancel("ann", 1)],
  bystanders: MASTERS,
  shows: ["a step", "a step is frozen with its task", SUCCEEDED, CANCELLED],
  never: ["a step in a frozen task"],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const stepAgainstRequeue: Scenario = {
  name: "a step against a requeue",
  setUp: [submit("ann", { command: [ENDLESS], onPreempt: "requeue" })],
  requests: [start("a"), submit("bob", { interactive: true })],
  bystanders: MASTERS,
  shows: ["a step", "a step is signalled with its task", "preempted (preempted)", SUCCEEDED],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

export const stepLosesAgent: Scenario = {
  name: "a step on an agent that is declared lost",
  settings: { agentSilenceMs: 1000, agentLostAfterMs: 2000 },
  setUp: [submit("ann")],
  requests: [start("a")],
  timeOut: ["master-1"],
  bystanders: ["batch-1"],
  mayLose: true,
  shows: ["a step", "lost (agent-lost)", "a step is signalled with its task"],
  bounds: { timeouts: 2, total: 2 },
  deepBounds: { timeouts: 2, duplicates: 1, total: 3 },
};

export const stepLosesExecutor: Scenario = {
  name: "a step across a gang that loses an executor",
  agents: TWO_AGENTS,
  setUp: [submit("ann", { command: [ENDLESS], gang: 2 })],
  requests: [start("a"), start("a", SERVER, "1.2"), cancel("ann", 1)],
  crash: { "executor-2": "restarts" },
  bystanders: MASTERS,
  mayLose: true,
  shows: ["a step", "lost (executor-lost)", CANCELLED],
  bounds: { crashes: 1, total: 1 },
  deepBounds: upTo(2, { crashes: 1 }),
};

export const siblingSteps: Scenario = {
  name: "two steps that want one CPU",
  setUp: [submit("ann", { command: [ENDLESS] }), claim("a", PATIENCE_MS)],
  requests: [
    start("a"),
    close("a"),
    claim("b", 100 * PATIENCE_MS),
    start("b", "run"),
    cancel("ann", 1),
  ],
  bystanders: MASTERS,
  check(world) {
    if (stepsIn(world, TASK).length < 2) return;
    throw new Violation("no resource is lent twice", "two steps run on one CPU");
  },
  shows: ["a step", "a step is stopped", CANCELLED],
  bounds: upTo(1),
  deepBounds: upTo(2),
};

const tampering = (change: (steps) => void) =>
  broken("executor", {
    before({ steps }) {
      for (const ofTask of steps.byTask.values()) change(ofTask);
    },
  });

export const BUGS: readonly Bug[] = [
  {
    name: "an executor that forgets the steps that it has closed",
    scenario: stepAgainstClose,
    change: { actors: tampering(({ closed }) => closed.clear()) },
    breaks: "an attempt starts at most once",
    says: /a copy will come later.*1.1\/a started twice/s,
  },
  {
    name: "an executor that never misses a step's client",
    scenario: stepAgainstCancel,
    change: {
      actors: broken("executor", {
        before({ steps: { timers } }) {
          timers.heap.length = timers.timesMs.length = 0;
          timers.byKey.clear();
        },
      }),
    },
    breaks: "nothing is held once all is quiet",
    says: /holds the steps of batch 1.1/,
  },
  {
    name: "an executor that takes back a step's CPU while it still runs",
    scenario: siblingSteps,
    change: {
      actors: tampering(({ open }) => {
        for (const step of open.values()) if (step.isAbandoned) step.grants = [];
      }),
    },
    breaks: "no resource is lent twice",
    says: /two steps run on one CPU/,
  },
];
