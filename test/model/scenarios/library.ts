/** The library's scheduler, under a small program that does what docs/frameworks.md shows. */
import { setDemand } from "../../../src/frameworks/library/demands.ts";
import { createScheduler } from "../../../src/frameworks/library/scheduler.ts";
import { launch } from "../../../src/frameworks/library/tasks.ts";
import { fromQuantities } from "../../../src/protocol/resources.ts";
import { type Bug, ignoring, rewriting, type Tampering, tampered } from "../broken.ts";
import { ENDLESS } from "../host.ts";
import { FAR_MS, LINK, type Scenario, upTo, Violation } from "../scenario.ts";

const resources = fromQuantities({ cpus: 1 });
/** Past every timer that can ring, so that only a teardown removes the framework. */
const NEVER_MS = 100 * FAR_MS;

function want(state): void {
  setDemand(state, { id: "one", role: "u", resources, count: 1 });
}

/** A successor wants one task, unless a predecessor's lives. It throws if the callbacks mislead it. */
function hear(state, event, command: string, instance: string): void {
  const { own } = state;
  if (event.type === "registered") {
    if (own.isActive)
      throw new Error("it is registered twice, and was not told of its replacement");
    own.isActive = true;
    state.isDone = event.tasks.length > 0;
    if (!state.isDone && state.driver.term > 1) want(state);
  } else if (event.type === "disconnected" && event.replaced) {
    own.isActive = false;
    state.isDone = true;
  } else if (event.type === "offers") {
    const [{ id: offer }] = event.offers;
    const program = { user: "u", command: [command], env: {}, graceMs: 0, onPreempt: "requeue" };
    const task = { id: `${instance}-${++own.launches}`, isExecutor: false, on: null, data: null };
    launch(state, [offer], [{ ...task, offer, resources, program, spec: {} }]);
  } else if (event.type === "taskUpdate" && event.update.state !== "running") {
    const { taskId, requeued } = event.update;
    if (own.ended.includes(taskId)) throw new Error(`it hears that ${taskId} has ended, again`);
    own.ended.push(taskId);
    state.isDone ||= !requeued;
  }
}

function library(command: string, tampering: Tampering = {}) {
  return (name: string, start: string) => {
    const instance = `${name}-${start}`;
    const actor = createScheduler({
      id: "u/mine",
      instance,
      name: "mine",
      failoverTimeoutMs: NEVER_MS,
      polls: false,
      timing: LINK,
      notify(events, state) {
        for (const event of events) if (!state.leaving) hear(state, event, command, instance);
      },
    });
    Object.assign(actor.state, { own: { isActive: false, launches: 0, ended: [] } });
    const program = {
      input(input, state) {
        if (input.type === "want" && state.driver.term === 1) want(state);
        if (input.type === "teardown") state.leaving = "teardown";
        return input;
      },
    };
    return tampered(tampered(actor, tampering), program);
  };
}

/** The agent has room for two, so only the list of tasks that `registered` gives prevents it. */
function runsOneAtATime({ runs }): void {
  const live = Object.values(runs.value).filter(({ state }) => state !== "ended");
  if (live.length < 2) return;
  const names = live.map(({ task }) => task).join(" and ");
  throw new Violation("one true outcome per task", `${names} both run`);
}

const WANT = { type: "hand", to: "mine-1", input: { type: "want" } } as const;
const TEARDOWN = { type: "hand", to: "mine-1", input: { type: "teardown" } } as const;

function withStandby(tampering?: Tampering) {
  return { "mine-1": library("run", tampering), "mine-2": library("run", tampering) };
}

export const libraryFailover: Scenario = {
  name: "a library scheduler and its standby",
  agents: [{ cpus: 2 }],
  settings: { frameworkSilenceMs: 1000 },
  frameworks: withStandby(),
  requests: [WANT],
  timeOut: ["master-1"],
  crash: { "mine-1": "stays down" },
  bystanders: ["batch-1"],
  check: runsOneAtATime,
  shows: ["started"],
  bounds: upTo(1, { crashes: 1, timeouts: 1 }),
  deepBounds: upTo(2, { crashes: 1, timeouts: 2 }),
};

export const libraryAcrossMasters: Scenario = {
  name: "a library scheduler as the master restarts",
  agents: [{ cpus: 2 }],
  settings: { leaderSilenceMs: 1000 },
  frameworks: { "mine-1": library("run") },
  requests: [WANT],
  crash: { "master-1": "restarts" },
  bystanders: ["batch-1"],
  check: runsOneAtATime,
  shows: ["started", "elected"],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 1 }),
};

export const libraryTeardown: Scenario = {
  name: "a library scheduler that ends its tasks",
  settings: { leaderSilenceMs: 1000 },
  frameworks: { "mine-1": library(ENDLESS) },
  requests: [WANT, TEARDOWN],
  crash: { "master-1": "restarts" },
  bystanders: ["batch-1"],
  shows: ["SIGTERM", "elected"],
  bounds: upTo(1, { crashes: 1 }),
  deepBounds: upTo(2, { crashes: 1 }),
};

const requeuesNothing = rewriting("updates", (message) => ({
  ...message,
  updates: message.updates.filter(({ state }) => state !== "dropped"),
}));

const exitsAtOnce: Tampering = {
  before(state) {
    if (state.state === "tearingDown") state.giveUpAtMs = 0;
  },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a library scheduler that does not ask the agents for its tasks",
    scenario: libraryFailover,
    change: { frameworks: withStandby(ignoring("agent")) },
    breaks: "one true outcome per task",
    says: /mine-1-1-1 and mine-2-1-1 both run/,
  },
  {
    name: "a library scheduler that overlooks a launch that was dropped",
    scenario: libraryAcrossMasters,
    change: { frameworks: { "mine-1": library("run", requeuesNothing) } },
    breaks: "all work can finish",
    says: /mine-1 has work/,
  },
  {
    name: "a library scheduler that does not wait for its teardown to be heard",
    scenario: libraryTeardown,
    change: { frameworks: { "mine-1": library(ENDLESS, exitsAtOnce) } },
    breaks: "nothing is held once all is quiet",
    says: /dropped: master-1 <- u\/mine: teardown.*master-1 holds/s,
  },
];
