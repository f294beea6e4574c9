import { setImmediate as nextTurn } from "node:timers/promises";
import * as z from "zod";
import { AllotError } from "../client/errors.ts";
import type { Driver, FrameworkCallbacks, ResourceRequest } from "../frameworks/library/types.ts";
import type { JobFile } from "../job-file/job.ts";
import { nameSchema } from "../protocol/demand.ts";
import { toQuantities } from "../protocol/resources.ts";
import type { Job } from "../protocol/views.ts";
import { type SimulatedCluster, simulatedCluster } from "../simulator/cluster.ts";
import { conductOfCommand } from "../simulator/conduct.ts";
import { checked } from "./checked.ts";
import { duration, envSchema, parse, resources } from "./frameworks/framework-input.ts";
import { deferred } from "./frameworks/run-scheduler.ts";
import {
  checkCallbacks,
  createSession,
  DEFAULT_FAILOVER_TIMEOUT_MS,
  optionsSchema,
} from "./frameworks/session.ts";
import type { FrameworkOptions } from "./options.ts";

export interface SimulatedAgent {
  /** By default `agent-1`, `agent-2` and so on. */
  name?: string | undefined;
  /** By default 4 CPUs and 8 GiB. */
  resources?: ResourceRequest | undefined;
  attributes?: Readonly<Record<string, string>> | undefined;
}

export interface SimulationOptions {
  /** One by default. */
  agents?: number | readonly SimulatedAgent[] | undefined;
  /** The same seed and calls give the same run. */
  seed?: number | undefined;
  /**
   * What a task does. Where this gives nothing, `true`, `false`, `exit CODE` and `sleep SECONDS`
   * do what they say, and any other program is not found.
   */
  task?(task: {
    id: string;
    command: readonly string[];
    agent: string;
  }): { runFor: string; exitCode?: number | undefined } | undefined;
}

/** Time stands still but within `runFor` and `runUntil`, which throw what a callback threw. */
export interface Simulation {
  readonly nowMs: number;
  /** It registers once time runs. Custom executors are not simulated. */
  framework(options: Omit<FrameworkOptions, "executors">, callbacks: FrameworkCallbacks): Driver;
  /** A batch job to compete with. Returns a function that shows it as it is then. */
  submit(job: JobFile): () => Job;
  runFor(duration: string): Promise<void>;
  /** Throws the code `timeout` if `limit`, by default `1h`, comes first. */
  runUntil(condition: () => boolean, limit?: string): Promise<void>;
  /** As by SIGKILL: its tasks run on, for a successor with the same id. */
  crashScheduler(driver: Driver): void;
  restartMaster(): void;
  /** Cuts an agent off. Returns a function that mends it. */
  isolateAgent(name: string): () => void;
}

const USER = "user";
const MAX_AGENTS = 100_000;

const agentSchema = z.strictObject({
  name: nameSchema.optional(),
  resources: resources.transform(toQuantities).optional(),
  attributes: envSchema,
});
const simulationSchema = z.strictObject({
  agents: z.union([z.int().nonnegative().max(MAX_AGENTS), z.array(agentSchema)]).default(1),
  seed: z.int().default(1),
  task: z.custom<SimulationOptions["task"]>((value) => typeof value === "function").optional(),
});

export function simulate(options: SimulationOptions = {}): Simulation {
  const { agents, seed, task } = parse("options", simulationSchema, options);
  return new Simulator(
    simulatedCluster({
      agents,
      seed,
      conduct(process, agent) {
        const told = task?.({ id: process.task, command: process.command, agent });
        if (told === undefined) return conductOfCommand(process);
        const runMs = Math.max(1, parse("runFor", duration, told.runFor));
        return { runMs, exit: { reason: "exit", exitCode: told.exitCode ?? 0 } };
      },
    }),
  );
}

class Simulator implements Simulation {
  readonly #world: SimulatedCluster;
  readonly #startMs: number;
  readonly #processes = new Map<Driver, string>();
  readonly #errors: unknown[] = [];
  #hasStepped = false;
  #isRunning = false;

  constructor(world: SimulatedCluster) {
    this.#world = world;
    this.#startMs = world.nowMs;
  }

  get nowMs(): number {
    return this.#world.nowMs - this.#startMs;
  }

  framework(options: FrameworkOptions, callbacks: FrameworkCallbacks): Driver {
    const given = parse("options", optionsSchema.omit({ executors: true }), options);
    checkCallbacks(callbacks);
    const name = `scheduler-${this.#processes.size + 1}`;
    const closed = deferred();
    const { actor, driver } = createSession({
      identity: { framework: `${USER}/${given.id ?? name}`, user: USER, admin: true, roles: [] },
      instance: name,
      name: given.name,
      role: given.role ?? USER,
      env: {},
      scripts: new Map(),
      failoverTimeoutMs: given.failoverTimeout ?? DEFAULT_FAILOVER_TIMEOUT_MS,
      callbacks,
      closed: closed.promise,
      wake: () => shell.wake(),
      answered: (refusal) => refusal && closed.reject(refusal),
      unhandled: (error) => this.#errors.push(error),
      stepping: () => {
        this.#hasStepped = true;
      },
    });
    const host = { perform() {}, onEnded: closed.resolve };
    const shell = this.#world.start({ name, create: () => actor, host });
    const { stop } = driver;
    driver.stop = (how) => {
      const stopped = stop(how);
      // Outside a run, nothing else would make time pass for it.
      return this.#isRunning ? stopped : this.runUntil(() => !shell.isAlive);
    };
    this.#processes.set(driver, name);
    return driver;
  }

  submit(job: JobFile): () => Job {
    const id = checked("job", () => this.#world.submit(job, USER));
    return () => this.#world.job(id);
  }

  async runFor(time: string): Promise<void> {
    await this.#run(() => false, parse("duration", duration, time));
  }

  async runUntil(condition: () => boolean, limit = "1h"): Promise<void> {
    if (await this.#run(condition, parse("limit", duration, limit))) return;
    throw new AllotError("timeout", `${limit} passed, and still not: ${condition}`);
  }

  crashScheduler(driver: Driver): void {
    const name = this.#processes.get(driver);
    if (name === undefined)
      throw new AllotError("not-found", "that scheduler is not simulated here");
    this.#world.crash(name);
  }

  restartMaster(): void {
    this.#world.restart("master-1");
  }

  isolateAgent(name: string): () => void {
    if (!this.#world.machines.has(name)) throw new AllotError("not-found", `no agent ${name}`);
    return this.#world.partition([name, `${name}/executor`]);
  }

  /** Pauses after each step of a scheduler, so that async callbacks get their turn. */
  async #run(condition: () => boolean, limitMs: number): Promise<boolean> {
    const world = this.#world;
    const endMs = world.nowMs + limitMs;
    if (this.#isRunning) throw new AllotError("conflict", "await the earlier run first");
    this.#isRunning = true;
    try {
      for (let isOn = true; isOn && !condition(); ) {
        this.#hasStepped = false;
        isOn = world.nowMs <= endMs;
        isOn &&= world.tryUntil(() => this.#hasStepped || condition(), endMs - world.nowMs);
        await nextTurn();
        if (this.#errors.length > 0) throw this.#errors.shift();
      }
      return condition();
    } finally {
      this.#isRunning = false;
    }
  }
}
