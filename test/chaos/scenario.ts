/** What one seed draws: a cluster, its roles and its jobs. Every job can finish on that cluster. */

import { POLICIES } from "../../src/actors/settings.ts";
import type { ComponentFile } from "../../src/job-file/job.ts";
import type { RoleChange } from "../../src/protocol/requests.ts";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { type OnPreempt, PREEMPTION_WAYS } from "../../src/protocol/slot.ts";
import type { AgentOptions, ClusterOptions } from "../../src/simulator/cluster.ts";
import type { Random, Range } from "../../src/simulator/random.ts";

/** Jobs arrive and faults strike for this long. */
export const STORM_MS = 12_000;

const LANE_MS = 1500;
/** Every agent has at least this many outside its lane, and every role's limit allows them. */
const LEAST_CPUS = 2;

export interface PlannedAgent extends AgentOptions {
  readonly name: string;
  readonly attributes: { readonly rack: string };
  /** Outside its lane. */
  readonly cpus: number;
}

export interface PlannedComponent {
  readonly name: string;
  readonly tasks: number;
  readonly runMs: Range;
  readonly failureChance: number;
  readonly termMs: number;
  readonly lingerMs: number;
  readonly retries: number;
  readonly gang: boolean;
  readonly onPreempt: OnPreempt;
  readonly saveMs: number;
  readonly timeLimitMs: number | null;
  readonly rack: string | null;
  /** A sibling that must succeed first. */
  readonly after: string | null;
  /** Keys of its job file that no check needs. */
  readonly rest: ComponentFile;
}

export interface PlannedJob {
  /** Also its idempotency key. */
  readonly name: string;
  readonly user: string;
  readonly role: string;
  readonly atMs: number;
  readonly priority: number;
  readonly interactive: boolean;
  readonly dependency: { readonly on: PlannedJob; readonly key: "after" | "afterAny" } | null;
  readonly components: readonly PlannedComponent[];
}

export interface Scenario {
  readonly options: ClusterOptions;
  readonly agents: readonly PlannedAgent[];
  readonly roles: ReadonlyMap<string, RoleChange>;
  readonly jobs: readonly PlannedJob[];
}

export function drawScenario(random: Random): Scenario {
  const agents = times(random.int(1, 4), (number) => drawAgent(random, number));
  const roles = new Map(
    times(random.int(1, 3), (number) => [`role-${number}`, drawRole(random)] as const),
  );
  const jobs: PlannedJob[] = [];
  const lastArrivalMs = random.pick([500, STORM_MS / 2, STORM_MS]);
  for (let left = random.int(2, 7); left > 0; left--) {
    const [role, { limit }] = random.pick([...roles]);
    const mostCpus = (limit?.cpus ?? Number.POSITIVE_INFINITY) / 1000;
    const first = drawComponent(random, agents, mostCpus, "first", null);
    const second = drawComponent(random, agents, mostCpus, "second", random.pick(["first", null]));
    jobs.push({
      name: `job-${jobs.length + 1}`,
      user: random.pick(["ada", "bo"]),
      role,
      atMs: random.int(0, lastArrivalMs),
      priority: random.pick([0, 0, 5]),
      interactive: random.chance(0.2),
      dependency:
        jobs.length > 0 && random.chance(0.2)
          ? { on: random.pick(jobs), key: random.pick(["after", "afterAny"] as const) }
          : null,
      components: random.chance(0.2) ? [first, second] : [first],
    });
  }
  return { options: drawOptions(random), agents, roles, jobs };
}

function times<Item>(count: number, make: (number: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => make(index + 1));
}

/** Silences are short, so that faults of a few seconds reach every state of every chart. */
function drawOptions(random: Random): ClusterOptions {
  return {
    masters: random.int(1, 3),
    schedulers: random.int(1, 2),
    latencyMs: random.pick<Range>([
      [0, 1],
      [1, 3],
      [1, 30],
    ]),
    storeLatencyMs: random.pick<Range>([
      [0, 1],
      [1, 5],
      [5, 40],
    ]),
    snapshotChance: random.pick([0, 0.05, 0.3]),
    encodeFrames: random.chance(0.1),
    agentLink: { heartbeatMs: 600, ackDelayMs: 100, resendMs: 250 },
    settings: {
      policy: random.pick(POLICIES),
      offerTimeoutMs: random.pick([600, 2000, 10_000]),
      agentSilenceMs: 2000,
      agentLostAfterMs: random.pick([4000, 4000, 20_000]),
      localityWaitMs: random.pick([200, 1500]),
      unusedSlotMs: 3000,
      agentsPerRest: random.pick([1, 4000]),
      maxRegistering: random.pick([1, 128]),
      seed: random.int(1, 1000),
    },
  };
}

function drawAgent(random: Random, number: number): PlannedAgent {
  const cpus = random.int(LEAST_CPUS, 4);
  const hasLane = random.chance(0.15);
  return {
    name: `agent-${number}`,
    cpus,
    resources: { cpus: cpus + (hasLane ? 1 : 0), mem: 4096, gpus: number === 1 ? 2 : 0 },
    attributes: { rack: random.pick(["a", "b"]) },
    lanes: hasLane ? [{ resources: { cpus: 1 }, maxDurationMs: LANE_MS }] : [],
  };
}

function drawRole(random: Random): RoleChange {
  const cpus = (least: number, most: number) => fromQuantities({ cpus: random.int(least, most) });
  return {
    weight: random.int(1, 3),
    ...(random.chance(0.3) && { guarantee: cpus(1, LEAST_CPUS) }),
    ...(random.chance(0.25) && { limit: cpus(LEAST_CPUS, 5) }),
    ...(random.chance(0.25) && { reclaimAfterMs: random.pick([0, 500, 2000]) }),
  };
}

function drawComponent(
  random: Random,
  agents: readonly PlannedAgent[],
  mostCpus: number,
  name: string,
  after: string | null,
): PlannedComponent {
  const shape = random.pick(["short", "array", "array", "long", "gang"] as const);
  const gang = shape === "gang";
  const clusterCpus = agents.reduce((sum, agent) => sum + agent.cpus, 0);
  const draws: Record<typeof shape, { tasks: Range; runMs: Range }> = {
    short: { tasks: [10, 40], runMs: [1, 8] },
    array: { tasks: [1, 6], runMs: [50, 1200] },
    long: { tasks: [1, 4], runMs: [1500, 6000] },
    gang: { tasks: [2, Math.min(5, mostCpus, clusterCpus)], runMs: [200, 2500] },
  };
  const tasks = random.within(draws[shape].tasks);
  const rack = !gang && random.chance(0.15) ? random.pick(agents).attributes.rack : null;
  return {
    name,
    tasks,
    runMs: draws[shape].runMs,
    failureChance: random.pick([0, 0, 0.1, 0.5]),
    termMs: random.pick([0, 0, 100, Number.POSITIVE_INFINITY]),
    lingerMs: shape !== "short" && random.chance(0.1) ? 400 : 0,
    retries: random.pick([0, 0, 1, 3]),
    gang,
    onPreempt: random.pick(PREEMPTION_WAYS),
    saveMs: random.pick([5, 5, 200, 5000]),
    timeLimitMs: random.chance(0.4) ? random.pick([500, LANE_MS, 4000, 20_000]) : null,
    rack,
    after,
    rest: {
      ...(gang ? { count: tasks } : { array: `1-${tasks}${random.pick(["", "", "", "%2"])}` }),
      cpus: gang ? 1 : random.pick([0.5, 1, 1, LEAST_CPUS]),
      grace: random.pick([0, "300ms", "1s"] as const),
      ...(random.chance(0.3) && { mem: gang ? "512M" : random.pick(["512M", "3G"]) }),
      ...(!gang && rack === null && random.chance(0.15) && { gpus: random.pick([0.3, 0.6, 1]) }),
      ...(gang && tasks <= agents.length && random.chance(0.5) && { maxPerAgent: 1 }),
      ...(random.chance(0.2) && { prefer: { name: random.pick(agents).name } }),
    },
  };
}
