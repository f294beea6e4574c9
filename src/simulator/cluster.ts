import type { Actor } from "../actors/actor.ts";
import { createAgent } from "../actors/agent/agent.ts";
import { createExecutor } from "../actors/executor/executor.ts";
import { createMaster } from "../actors/master/master.ts";
import {
  AGENT_LINK,
  type AgentConfig,
  type BatchConfig,
  type ExecutorConfig,
  FRAMEWORK_LINK,
  type LinkTiming,
  MASTER_DEFAULTS,
  type MasterConfig,
  type MasterSettings,
} from "../actors/settings.ts";
import { createBatch } from "../frameworks/batch/batch.ts";
import { type JobFile, parseJob } from "../job-file/job.ts";
import { address } from "../protocol/address.ts";
import type { ProcessSpec } from "../protocol/process.ts";
import { type Answer, MAX_PAGE, type Results } from "../protocol/requests.ts";
import { fromQuantities, type Quantities } from "../protocol/resources.ts";
import type { Job, Task } from "../protocol/views.ts";
import { type Asking, Client, type ClusterRequestType } from "./client.ts";
import { type Conduct, conductOfCommand } from "./conduct.ts";
import type { Run } from "./events.ts";
import { type CheckpointStore, Machine } from "./machine.ts";
import { World, type WorldOptions } from "./world.ts";

/** In virtual time. */
const MAX_ANSWER_MS = 120_000;
const MAX_JOB_MS = 3_600_000;
const POLL_MS = 50;

const DEFAULT_USER = "user";

export interface AgentOptions {
  /** By default `agent-1`, `agent-2` and so on. */
  readonly name?: string;
  /** CPUs as a decimal, memory in MiB. By default 4 CPUs and 8 GiB. */
  readonly resources?: Quantities;
  readonly attributes?: Readonly<Record<string, string>>;
  readonly features?: AgentConfig["features"];
  readonly gpus?: AgentConfig["gpus"];
  readonly lanes?: readonly { readonly resources: Quantities; readonly maxDurationMs: number }[];
}

export interface Actors {
  master(config: MasterConfig): Actor<unknown>;
  agent(config: AgentConfig): Actor<unknown>;
  executor(config: ExecutorConfig): Actor<unknown>;
  batch(config: BatchConfig): Actor<unknown>;
}

export const REAL_ACTORS: Actors = {
  master: createMaster,
  agent: createAgent,
  executor: createExecutor,
  batch: createBatch,
};

export interface ClusterOptions extends WorldOptions {
  /** By default one. */
  readonly agents?: number | readonly AgentOptions[];
  /** Named `master-1` and so on. By default one. */
  readonly masters?: number;
  /** Schedulers of the batch framework, named `batch-1` and so on. By default one. */
  readonly schedulers?: number;
  readonly settings?: Partial<MasterSettings>;
  /** Of agents and executors, and of the batch framework. */
  readonly agentLink?: LinkTiming;
  readonly frameworkLink?: LinkTiming;
  /** What each task does. By default, what its command says. */
  readonly conduct?: (process: ProcessSpec, agent: string) => Conduct;
  /** At each instant, masters step only once all else has gone quiet. */
  readonly mastersStepLast?: boolean;
  /** Stand-ins for the real ones. */
  readonly actors?: Partial<Actors>;
}

/** The real actors in a simulated world. Every method that waits runs the world meanwhile. */
export class SimulatedCluster extends World {
  /** Every start of a task, in order. */
  readonly runs: Run[] = [];
  readonly machines = new Map<string, Machine>();
  readonly checkpoints: CheckpointStore = { stored: new Map(), storeMs: 10, isBroken: false };
  readonly client: Client;
  readonly #options: ClusterOptions;
  readonly #actors: Actors;
  #keys = 0;

  /** Nothing has run yet: see `runUntilReady`. */
  constructor(options: ClusterOptions = {}) {
    super(options);
    this.#options = options;
    this.#actors = { ...REAL_ACTORS, ...options.actors };
    this.observe((event) => {
      if (event.type === "runStarted") this.runs.push(event.run);
    });
    const { agents = 1, masters = 1, schedulers = 1 } = options;
    for (let number = 1; number <= masters; number++) this.addMaster(`master-${number}`);
    for (let number = 1; number <= schedulers; number++) this.addScheduler(`batch-${number}`);
    if (typeof agents === "number") for (let added = 0; added < agents; added++) this.addAgent();
    else for (const agent of agents) this.addAgent(agent);
    this.client = new Client(this, "client");
  }

  addMaster(name: string): void {
    const settings = { ...MASTER_DEFAULTS, ...this.#options.settings };
    this.start({
      name,
      create: (instance) => this.#actors.master({ ...settings, name, instance }),
      disk: this.disk("registry"),
      stepsLast: this.#options.mastersStepLast ?? false,
    });
  }

  addScheduler(name: string): void {
    const link = this.#options.frameworkLink ?? FRAMEWORK_LINK;
    this.start({
      name,
      create: (instance) => this.#actors.batch({ instance, link }),
      disk: this.disk("batch"),
    });
  }

  /** Its executor is the process `NAME/executor`. */
  addAgent(options: AgentOptions = {}): Machine {
    const { name = `agent-${this.machines.size + 1}` } = options;
    const link = this.#options.agentLink ?? AGENT_LINK;
    const config = {
      id: `id-${name}`,
      name,
      host: `${name}.test`,
      isolation: "process-group" as const,
      resources: fromQuantities(options.resources ?? { cpus: 4, mem: 8192 }),
      attributes: options.attributes ?? {},
      features: options.features,
      gpus: options.gpus,
      lanes: (options.lanes ?? []).map(({ resources, maxDurationMs }) => ({
        resources: fromQuantities(resources),
        maxDurationMs,
      })),
      link,
    };
    const machine = new Machine(this, {
      name,
      resources: config.resources,
      checkpoints: this.checkpoints,
      createAgent: (instance) => this.#actors.agent({ ...config, instance }),
      createExecutor: (instance, generation) =>
        this.#actors.executor({
          ...{ agentId: config.id, instance, generation, link },
          checksIn: link.heartbeatMs < Infinity,
          peer: address("peer", config.host, instance),
        }),
      conduct: this.#options.conduct ?? conductOfCommand,
    });
    this.machines.set(name, machine);
    return machine;
  }

  /** Until every agent could start a task, and the batch framework answers. */
  runUntilReady(): void {
    const endMs = this.nowMs + MAX_ANSWER_MS;
    while (this.request({ type: "status" }).readyAgents < this.machines.size) {
      if (this.nowMs > endMs) throw new Error(`not every agent became ready (seed ${this.seed})`);
      this.runFor(POLL_MS);
    }
    this.request({ type: "listJobs", limit: 1 });
  }

  /** The result or the refusal. Throws if neither comes. */
  ask<Type extends ClusterRequestType>(request: Asking<Type>): Answer<Results[Type]> {
    const answers: Answer<Results[Type]>[] = [];
    const giveUp = this.client.send<Type>(request, (answer) => answers.push(answer));
    this.tryUntil(() => answers.length > 0, MAX_ANSWER_MS);
    if (answers[0]) return answers[0];
    giveUp();
    throw new Error(`${request.type} got no answer (seed ${this.seed}, at ${this.nowMs} ms)`);
  }

  /** The result. Throws on a refusal. */
  request<Type extends ClusterRequestType>(request: Asking<Type>): Results[Type] {
    const answer = this.ask<Type>(request);
    if ("result" in answer) return answer.result;
    const { code, message } = answer.refusal;
    throw new Error(`${request.type} was refused as ${code}: ${message}`);
  }

  /** Returns the job's id. */
  submit(job: JobFile, user = DEFAULT_USER): string {
    const key = `key-${++this.#keys}`;
    return this.request({ type: "submit", user, key, spec: parseJob(job) }).id;
  }

  job(job: string): Job {
    return this.request({ type: "showJob", user: DEFAULT_USER, job });
  }

  /** Runs until the job has ended. Throws if the limit comes first. */
  wait(job: string, limitMs = MAX_JOB_MS): Job {
    const endMs = this.nowMs + limitMs;
    for (;;) {
      const waitMs = Math.max(0, Math.min(10_000, endMs - this.nowMs));
      const shown = this.request({ type: "showJob", user: DEFAULT_USER, job, waitMs });
      if (shown.state !== "pending" && shown.state !== "running") return shown;
      if (waitMs === 0) {
        throw new Error(`job ${job} is ${shown.state} after ${limitMs} ms (seed ${this.seed})`);
      }
    }
  }

  tasks(job: string): Task[] {
    const tasks: Task[] = [];
    const about = { type: "listTasks", user: DEFAULT_USER, job, limit: MAX_PAGE } as const;
    for (let page = this.request(about); ; page = this.request({ ...about, cursor: page.cursor })) {
      tasks.push(...page.tasks);
      if (page.cursor === null) return tasks;
    }
  }

  /** The name of the master that leads. */
  leader(): string {
    return this.request({ type: "status" }).leader;
  }
}

/** A cluster that is ready to run a task. */
export function simulatedCluster(options: ClusterOptions = {}): SimulatedCluster {
  const cluster = new SimulatedCluster(options);
  cluster.runUntilReady();
  return cluster;
}
