/** What stays the same throughout one search: the processes, and the tables of what was met. */
import type { Actor, Input } from "../../src/actors/actor.ts";
import { MASTER_DEFAULTS, type MasterSettings } from "../../src/actors/settings.ts";
import { ensure } from "../../src/protocol/collections.ts";
import { fromQuantities, type Resources } from "../../src/protocol/resources.ts";
import { REAL_ACTORS } from "../../src/simulator/cluster.ts";
import { type Part, Pool } from "./graph.ts";
import { Lives } from "./lives.ts";
import { FAR_MS, LINK, type Line, type Scenario } from "./scenario.ts";
import type { Letter } from "./world.ts";

const NO_TIMERS: MasterSettings = {
  ...MASTER_DEFAULTS,
  offerTimeoutMs: Infinity,
  agentSilenceMs: Infinity,
  agentLostAfterMs: Infinity,
  frameworkSilenceMs: Infinity,
  leaderSilenceMs: Infinity,
  unusedSlotMs: Infinity,
  holdPatienceMs: Infinity,
  announceMs: FAR_MS,
  link: LINK,
};

export const REGISTRY_DISK = 0;
export const BATCH_DISK = 1;
const FIRST_LATE_LANE = 2 ** 24;

/** It is run by one process at a time. Its number stands for it. */
export interface Service {
  readonly name: string;
  readonly kind: "master" | "batch" | "framework" | "agent" | "executor";
  readonly disk?: number;
  readonly machine?: number;
  create(instance: string, generation: number): Actor<unknown>;
}

export class Model {
  readonly scenario: Scenario;
  readonly requests: readonly Line[];
  readonly pool = new Pool();
  readonly lives = new Lives(this.pool);
  readonly services: Service[] = [];
  readonly machines: { name: string; resources: Resources; agent: number; executor: number }[] = [];
  /** Outcomes with their reasons, host effects, and a few more, that were seen on any path. */
  readonly sights = new Set<string>();
  readonly #memos = new Map<string, Map<unknown, unknown>>();
  readonly #letters = new Map<number, Letter>();
  readonly #lanes = new Map<string, number>();

  constructor(scenario: Scenario) {
    this.scenario = scenario;
    this.requests = [...(scenario.setUp ?? []), ...(scenario.requests ?? [])];
    const { masters = 1, schedulers = 1, agents = [{ cpus: 1 }], frameworks = {} } = scenario;
    const actors = { ...REAL_ACTORS, ...scenario.actors };
    for (let number = 1; number <= masters; number++) {
      const config = { ...NO_TIMERS, ...scenario.settings, name: `master-${number}` };
      const create = (instance: string) => actors.master({ ...config, instance });
      this.services.push({ name: config.name, kind: "master", disk: REGISTRY_DISK, create });
    }
    for (let number = 1; number <= schedulers; number++) {
      const create = (start: string) =>
        actors.batch({ instance: `${number}-${start}`, link: LINK });
      this.services.push({ name: `batch-${number}`, kind: "batch", disk: BATCH_DISK, create });
    }
    for (const quantities of agents) this.#addMachine(actors, fromQuantities(quantities));
    const journals = new Map<string, number>();
    for (const [name, create] of Object.entries(frameworks)) {
      const next = () => BATCH_DISK + 1 + agents.length + journals.size;
      const disk = ensure(journals, name.replace(/-\d+$/, ""), next);
      this.services.push({ name, kind: "framework", disk, create: (start) => create(name, start) });
    }
    const { timeOut = [], crash = {}, fill = [], slow, bystanders = [] } = scenario;
    const named = [timeOut, bystanders, fill, Object.keys(crash), slow?.writes ?? []];
    for (const name of named.flat()) this.serviceOf(name);
  }

  serviceOf(name: string): number {
    const service = this.services.findIndex((one) => one.name === name);
    if (service < 0) throw new Error(`no process ${name}`);
    return service;
  }

  #addMachine(actors: typeof REAL_ACTORS, resources: Resources): void {
    const machine = this.machines.length;
    const name = `agent-${machine + 1}`;
    const info = { name, host: name, resources, attributes: {}, lanes: [] };
    const config = { ...info, id: name, isolation: "process-group", link: LINK } as const;
    const agent = this.services.length;
    this.machines.push({ name, resources, agent, executor: agent + 1 });
    this.services.push(
      {
        name,
        kind: "agent",
        machine,
        disk: BATCH_DISK + 1 + machine,
        create: (instance) => actors.agent({ ...config, instance }),
      },
      {
        name: `executor-${machine + 1}`,
        kind: "executor",
        machine,
        // States are told apart by address and content, and its generation is in neither.
        create: (start, generation) =>
          actors.executor({
            agentId: name,
            instance: `${start}-${generation}`,
            generation,
            link: LINK,
          }),
      },
    );
  }

  /** Works a value out once for each key. */
  memo<Value>(table: string, key: unknown, make: () => Value): Value {
    return ensure(
      ensure(this.#memos, table, () => new Map()),
      key,
      make,
    ) as Value;
  }

  inputs(...inputs: Input[]): Part<readonly Input[]> {
    return this.pool.of(inputs);
  }

  letter(to: number, inputs: Part<readonly Input[]>, isLate = false): Letter {
    const key = 2 * (inputs.id * this.services.length + to) + (isLate ? 1 : 0);
    return ensure(this.#letters, key, () => {
      const id = this.#letters.size;
      const [first] = inputs.value;
      // A host's news of one task keeps its order, but not that of different tasks.
      const source = first.type === "frame" ? first.from : "task" in first ? first.task : "";
      const lane = isLate
        ? FIRST_LATE_LANE + id
        : ensure(this.#lanes, `${to} ${source}`, () => this.#lanes.size);
      return { id, to, lane, isLate, inputs };
    });
  }
}
