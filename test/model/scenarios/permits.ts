/**
 * Machines are cut off, masters are gone, and agents die alone. Permits rest on the rates of clocks,
 * so here, unlike in other scenarios, time passes for all processes together.
 */
import { address } from "../../../src/protocol/address.ts";
import { TICKS } from "../../../src/protocol/permits.ts";
import { REAL_ACTORS } from "../../../src/simulator/cluster.ts";
import { type Bug, broken, type Tampering, tampered } from "../broken.ts";
import { copy, cutOff, reconnect, rejoin, restart, ring, separate } from "../events.ts";
import { ENDLESS, SERVER } from "../host.ts";
import type { Move } from "../move.ts";
import { cancel, expecting, submit } from "../requests.ts";
import {
  type Scenario,
  type Scripted,
  SUCCEEDED,
  TWO_AGENTS,
  upTo,
  Violation,
} from "../scenario.ts";
import type { World } from "../world.ts";

const TICK_MS = 100;
/** The least that docs/guarantees.md allows. */
const SLOW_RATE = 0.9;
const LOST = "lost (agent-lost)";
const MACHINE = ["agent-1", "executor-1"];
const REST = ["master-1", "batch-1", "agent-2", "executor-2"];

const isQuiet = ({ letters }: World): boolean => letters.every(({ isLate }) => isLate);

/** The clock of the first executor is slow. Everybody beats and resends once. */
function tick(move: Move, slowRate: number): void {
  const { model, world } = move;
  for (const [at, { name, kind }] of model.services.entries()) {
    if (world.lives[at] === null || kind === "batch" || kind === "agent") continue;
    const ms = TICK_MS * (name === "executor-1" ? slowRate : 1);
    move.apply(at, model.lives.pass(world.lives[at], ms));
  }
  for (const [at, life] of world.lives.entries()) if (life !== null) move.resend(at);
}

/** The frames of each are searched. The next comes once all have arrived, but those that are late. */
function ticks(count: number): Scripted[] {
  const happen = (move: Move): void => tick(move, SLOW_RATE);
  return Array(count).fill({ type: "event", says: "a tick passes", when: isQuiet, happen });
}

/** Ticks whose frames arrive in order, and meet no fault. */
function calm(count: number, slowRate = SLOW_RATE): Scripted {
  const happen = (move: Move): void => {
    for (let left = count; left > 0; left--) {
      tick(move, slowRate);
      while (!isQuiet(move.finish())) {
        const [{ to, inputs }] = move.world.letters.splice(0, 1);
        move.deliver(to, inputs);
      }
      checkOneCopy(move.world);
    }
  };
  return { type: "event", says: `${count} calm ticks pass`, when: isQuiet, happen };
}

function executors(tampering: Tampering = {}) {
  const executor = (config) => {
    const peer = address("peer", config.agentId, config.instance);
    return tampered(REAL_ACTORS.executor({ ...config, checksIn: true, peer }), tampering);
  };
  return { executor };
}

function checkOneCopy({ runs }: World): void {
  const working = Object.values(runs.value).filter(
    ({ state, signal }) => state === "running" && signal !== "SIGKILL",
  );
  const twin = working.find((run) => working.some((one) => one !== run && one.of === run.of));
  if (twin) throw new Violation("one copy works", `${twin.of} works on two machines`);
}

const GUARDED = [
  calm(4),
  expecting({ type: "listAgents", limit: 2 }, (all) => all.map(({ ifCutOff }) => ifCutOff), [
    "freezes",
    "freezes",
  ]),
];

/** The first attempt runs on agent-1, and the second on agent-2. */
const retried = (command: string) =>
  submit("ann", { command: [command], retries: 1, prefer: { name: "agent-1" } });

const COMMON = {
  agents: TWO_AGENTS,
  settings: {
    agentSilenceMs: 3 * TICK_MS,
    agentLostAfterMs: TICKS.lost * TICK_MS,
    localityWaitMs: 0,
  },
  actors: executors(),
  bystanders: ["batch-1", "agent-1", "agent-2"],
  check: checkOneCopy,
  bounds: upTo(0),
  deepBounds: upTo(1),
};

export const cutOffMachine: Scenario = {
  name: "a machine is cut off, and returns after its task was replaced",
  ...COMMON,
  setUp: [...GUARDED, retried(SERVER), copy("master-1", "executor-1", "permit"), ...ticks(1)],
  requests: [
    separate(MACHINE, REST),
    calm(18),
    ...ticks(2),
    calm(4),
    rejoin,
    ...ticks(1),
    calm(2),
    cancel("ann", 1),
  ],
  mayLose: true,
  shows: ["freeze", LOST, "SIGKILL"],
  never: ["thaw"],
  bounds: { drops: 1, total: 1 },
};

export const briefCut: Scenario = {
  name: "a machine that hears only its voters freezes, and returns in time",
  ...COMMON,
  setUp: [...GUARDED, retried(SERVER)],
  requests: [
    separate(MACHINE, ["master-1"]),
    calm(5),
    ...ticks(1),
    calm(9),
    rejoin,
    ...ticks(1),
    calm(2),
    cancel("ann", 1),
  ],
  shows: ["freeze", "thaw"],
};

export const mastersOutage: Scenario = {
  name: "a new leader is out of everybody's reach",
  ...COMMON,
  setUp: [...GUARDED, retried(SERVER), cutOff("master-1"), restart("master-1")],
  requests: [
    calm(4),
    ...ticks(2),
    calm(18),
    reconnect("master-1"),
    ...ticks(1),
    calm(2),
    cancel("ann", 1),
  ],
  shows: ["cancelled (cancelled)"],
  never: ["freeze"],
  bounds: { drops: 1, total: 1 },
};

const NEW_VOTER = [restart("executor-2"), ring("agent-2"), calm(5)];

/** The other voter's seat changes too, and nothing else makes the leader store that. */
export const votersChange: Scenario = {
  name: "the voters change, and then a new leader is out of reach",
  ...COMMON,
  setUp: [
    ...GUARDED,
    ...NEW_VOTER,
    ...NEW_VOTER,
    retried(SERVER),
    cutOff("master-1"),
    restart("master-1"),
  ],
  requests: [calm(24), reconnect("master-1"), calm(3), cancel("ann", 1)],
  shows: ["cancelled (cancelled)"],
  never: ["freeze"],
};

/** The voter renews the machine's permit as late as it can, and then finds the leader again. */
export const voterReturns: Scenario = {
  name: "a voter finds the leader again, and the other machine does not",
  ...COMMON,
  setUp: [...GUARDED, retried(SERVER), cutOff("master-1"), calm(20)],
  requests: [
    separate(MACHINE, ["master-1"]),
    reconnect("master-1"),
    ...ticks(2),
    calm(TICKS.recovery + 22),
    rejoin,
    calm(3),
    cancel("ann", 1),
  ],
  mayLose: true,
  shows: ["freeze", LOST],
};

export const deposedGivesPermits: Scenario = {
  name: "a deposed leader is cut off together with a machine",
  ...COMMON,
  masters: 2,
  settings: { ...COMMON.settings, leaderSilenceMs: 100_000 },
  setUp: [
    ...GUARDED,
    retried(SERVER),
    separate([...MACHINE, "master-1"], ["master-2", "batch-1", "agent-2", "executor-2"]),
    ring("master-2"),
  ],
  requests: [...ticks(2), calm(20), rejoin, calm(3), cancel("ann", 1)],
  mayLose: true,
  shows: ["freeze", LOST],
};

const hasEnded = (task: string): Scripted => ({
  type: "event",
  says: `${task} has ended`,
  when: ({ runs }) => runs.value[`batch ${task}`].state === "ended",
  happen() {},
});

/** The executor is its agent's second, so the leader has heard of another. */
export const agentAlone: Scenario = {
  name: "a job is cancelled while only its executor can be reached",
  ...COMMON,
  setUp: [
    ...GUARDED,
    restart("executor-1"),
    ring("agent-1"),
    calm(4),
    retried(SERVER),
    cutOff("agent-1"),
    calm(22),
  ],
  requests: [
    cancel("ann", 1),
    ...ticks(1),
    calm(2),
    hasEnded("1.1"),
    calm(2),
    reconnect("agent-1"),
  ],
  shows: ["cancelled (cancelled)"],
  never: ["freeze"],
  bounds: { drops: 1, total: 1 },
};

export const lateGivingUp: Scenario = {
  name: "an executor is told that it was given up, and a copy of that comes late",
  ...COMMON,
  setUp: [
    ...GUARDED,
    retried(ENDLESS),
    cutOff("agent-1"),
    cutOff("executor-1"),
    calm(22),
    copy("master-1", "executor-1", "givenUp"),
    reconnect("executor-1"),
  ],
  requests: [
    calm(2),
    hasEnded("1.1"),
    reconnect("agent-1"),
    calm(2),
    submit("bob", { require: { name: "agent-1" } }),
  ],
  mayLose: true,
  shows: ["SIGKILL", SUCCEEDED],
  never: ["SIGTERM", "thaw"],
};

const withFrames = (change): Tampering => ({
  input: (input) => (input.type === "frame" ? { ...input, frame: change(input.frame) } : input),
});

const overlap = { breaks: "one copy works", says: /task .* works on two machines/ } as const;

export const BUGS: readonly Bug[] = [
  {
    name: "an executor whose clock runs at half the leader's rate",
    scenario: cutOffMachine,
    change: { requests: [separate(MACHINE, REST), calm(24, 0.5)] },
    ...overlap,
  },
  {
    name: "an executor that takes any vote for one that there is no leader",
    scenario: voterReturns,
    change: { actors: executors(withFrames((frame) => ({ ...frame, isLeaderless: true }))) },
    ...overlap,
  },
  {
    name: "an executor that gives a replaced task its grace period",
    scenario: cutOffMachine,
    change: {
      actors: executors({
        effect: (effect) => (effect.type === "signal" ? { ...effect, signal: "SIGTERM" } : effect),
      }),
    },
    ...overlap,
  },
  {
    name: "a leader that does not wait for its voters",
    scenario: voterReturns,
    change: {
      setUp: [...GUARDED, retried(SERVER), separate(["master-1"], [...MACHINE, "executor-2"])],
      requests: [calm(24)],
      actors: {
        ...executors(),
        ...broken("master", { before: ({ lead }) => lead?.permits.panels.clear() }),
      },
    },
    ...overlap,
  },
  {
    name: "an executor that does not hear its voters",
    scenario: mastersOutage,
    change: { actors: executors(withFrames((frame) => ({ ...frame, isLeaderless: false }))) },
    breaks: "nothing happens without cause",
    says: /freeze, which nothing called for/,
  },
];
