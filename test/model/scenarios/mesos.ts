/**
 * The Mesos scheduler, under a framework that answers each event at once. Its first subscription
 * launches a task, and dies at any moment. The second knows nothing, as under a new leader.
 */
import { deserialize } from "node:v8";
import { createMesosScheduler } from "../../../src/frameworks/mesos/scheduler.ts";
import { type Bug, broken, type Tampering, tampered } from "../broken.ts";
import { restart } from "../events.ts";
import { ENDLESS } from "../host.ts";
import { FAR_MS, LINK, type Scenario, upTo, Violation } from "../scenario.ts";

const TASK = { value: "task" };
const AGENT = { value: "agent-1" };
const INFO = { user: "", name: "mine", roles: [], capabilities: [], failover_timeout: FAR_MS };
const LIVE_STATES = ["TASK_STAGING", "TASK_STARTING", "TASK_RUNNING"];

function call(state, made): void {
  state.calls.push({ call: made, agents: new Set([AGENT.value]) });
}

function launch({ id, agent_id }) {
  const resources = [{ name: "cpus", type: "SCALAR", scalar: { value: 1 } }];
  const command = { value: "run", uris: [], arguments: [] };
  const task_infos = [{ name: "task", task_id: TASK, agent_id, resources, command, limits: [] }];
  return { offer_ids: [id], operations: [{ type: "LAUNCH", launch: { task_infos } }] };
}

/** Only the second subscription has a question, and only it acknowledges an outcome. */
function hear(state, event, question): void {
  if (event.type === "SUBSCRIBED" && question) {
    call(state, question);
  } else if (event.type === "OFFERS") {
    call(state, { type: "SUPPRESS" });
    call(state, { type: "ACCEPT", accept: launch(event.offers.offers[0]) });
  } else if (event.type === "UPDATE") {
    const { task_id, agent_id, uuid, state: told } = event.update.status;
    const isLive = LIVE_STATES.includes(told);
    if (!isLive && question) Object.assign(state, { outcome: told, isDone: true });
    if (uuid && (isLive || question))
      call(state, { type: "ACKNOWLEDGE", acknowledge: { task_id, agent_id, uuid } });
  }
}

function mesos(question, tampering: Tampering = {}) {
  const create = (_: string, instance: string) => {
    const real = createMesosScheduler({
      id: "mine",
      instance,
      owner: { user: "u", admin: false, roles: [] },
      subscribe: { framework_info: INFO, suppressed_roles: ["*"] },
      uuidPrefix: instance,
      link: LINK,
    });
    const isSecond = instance !== "1";
    const actor = tampered(real, tampering);
    Object.assign(actor.state, { isDone: !isSecond });
    const step = (state, inputs, time) => {
      if (inputs.some(({ type }) => type === "want")) call(state, { type: "REVIVE" });
      const effects = [...actor.step(state, inputs, time)];
      while (state.events.length > 0) {
        for (const event of state.events.splice(0)) hear(state, event, isSecond && question);
        effects.push(...actor.step(state, [], time));
      }
      // Only operators read these, and they would tell apart states that are the same.
      state.changes.length = state.completed.length = 0;
      return effects;
    };
    return { ...actor, step };
  };
  return { "mesos-1": create };
}

const outcomes = new WeakMap();

/** A task that has started is neither unknown nor lost, and one that has not cannot finish. */
function hearsTheTruth({ lives, runs }): void {
  const life = lives.find((one) => one?.actor.address.includes("mesos"));
  if (life === undefined) return;
  if (!outcomes.has(life)) outcomes.set(life, deserialize(life.state).outcome);
  const outcome = outcomes.get(life);
  const [run] = Object.values(runs.value);
  const isTrue = {
    TASK_LOST: run === undefined,
    TASK_FINISHED: run?.exitCode === 0,
    TASK_KILLED: run === undefined || run.state === "ended",
  }[outcome];
  if (outcome === undefined || isTrue) return;
  const message = `the framework is told ${outcome}, but its task is ${run?.state ?? "not started"}`;
  throw new Violation("one true outcome per task", message);
}

const BY_AGENT = { type: "RECONCILE", reconcile: { tasks: [{ task_id: TASK, agent_id: AGENT }] } };
const BY_ID = { type: "RECONCILE", reconcile: { tasks: [{ task_id: TASK }] } };
const KILL = { type: "KILL", kill: { task_id: TASK, agent_id: AGENT } };

const WANT = { type: "hand", to: "mesos-1", input: { type: "want" } } as const;

export const mesosReconcile: Scenario = {
  name: "a Mesos framework that asks about a task on an agent",
  settings: { leaderSilenceMs: 1000 },
  frameworks: mesos(BY_AGENT),
  requests: [WANT, restart("mesos-1")],
  crash: { "master-1": "restarts" },
  bystanders: ["batch-1"],
  check: hearsTheTruth,
  shows: ["started"],
  bounds: upTo(1),
  deepBounds: upTo(1, { crashes: 1 }),
};

export const mesosSurvey: Scenario = {
  ...mesosReconcile,
  name: "a Mesos framework that asks about a task, and names no agent",
  frameworks: mesos(BY_ID),
  slow: { executors: true },
};

const endless: Tampering = {
  effect: (effect) =>
    effect.type === "spawn"
      ? { ...effect, process: { ...effect.process, command: [ENDLESS] } }
      : effect,
};

export const mesosKill: Scenario = {
  ...mesosReconcile,
  name: "a Mesos framework that kills a task that no agent has reported yet",
  frameworks: mesos(KILL),
  actors: broken("executor", endless),
  shows: ["SIGTERM"],
};

const asksNoAgent: Tampering = {
  before(state) {
    for (const { agents } of state.calls) agents.clear();
  },
};

const releasesAtOnce: Tampering = {
  before({ tasks, driver }) {
    for (const { state, id, agentId: agent } of tasks.values())
      if (state === "ended") driver.actions.push({ type: "acknowledge", agent, tasks: [id] });
  },
};

const forgetsKills: Tampering = {
  before(state) {
    for (const question of state.questions.values()) question.kills = false;
  },
};

export const BUGS: readonly Bug[] = [
  {
    name: "a Mesos scheduler that calls a task unknown without asking any agent",
    scenario: mesosSurvey,
    change: { frameworks: mesos(BY_ID, asksNoAgent) },
    breaks: "one true outcome per task",
    says: /told TASK_LOST, but its task is running/,
  },
  {
    name: "a Mesos scheduler that lets an agent forget an outcome before its framework has it",
    scenario: mesosReconcile,
    change: { frameworks: mesos(BY_AGENT, releasesAtOnce) },
    breaks: "one true outcome per task",
    says: /told TASK_LOST, but its task is ended/,
  },
  {
    name: "a Mesos scheduler that forgets a kill while it looks for the task",
    scenario: mesosKill,
    change: { frameworks: mesos(KILL, forgetsKills) },
    breaks: "all work can finish",
    says: /mesos-1 has work/,
  },
];
