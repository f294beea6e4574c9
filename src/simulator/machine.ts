import type { Actor, HostEffect } from "../actors/actor.ts";
import {
  CHECKPOINTED,
  type ProcessExit,
  type ProcessSpec,
  type TaskRef,
} from "../protocol/process.ts";
import type { Resources } from "../protocol/resources.ts";
import type { Conduct } from "./conduct.ts";
import type { Run } from "./events.ts";
import type { Shell } from "./shell.ts";
import { SimulatedSteps } from "./steps.ts";
import { SimulatedTask } from "./task.ts";
import type { World } from "./world.ts";

/** The cluster's store of checkpoints: the work that is left in each, by name. */
export interface CheckpointStore {
  readonly stored: Map<string, number>;
  storeMs: number;
  isBroken: boolean;
}

interface MachineOptions {
  readonly checkpoints: CheckpointStore;
  /** Of the machine and its agent. */
  readonly name: string;
  readonly resources: Resources;
  createAgent(instance: string): Actor<unknown>;
  createExecutor(instance: string, generation: number): Actor<unknown>;
  conduct(process: ProcessSpec, machine: string): Conduct;
}

function executorName(agent: string): string {
  return `${agent}/executor`;
}

function keyOf({ framework, task }: TaskRef): string {
  return `${framework.length}:${framework}${task}`;
}

/** The host under one agent. Its executor outlives the agent, and tasks die with their executor. */
export class Machine {
  readonly name: string;
  readonly resources: Resources;
  /** While it is set, nothing starts here, and the probe gives this as the reason. */
  problem: string | null = null;
  /** For tasks that cannot start here, though others can: how each ends. */
  refuses: (process: ProcessSpec) => ProcessExit | undefined = () => undefined;
  readonly #world: World;
  readonly #options: MachineOptions;
  /** The work left in checkpoints that are saved, and not yet stored. */
  readonly #saved = new Map<string, number>();
  readonly #tasks = new Map<string, SimulatedTask>();
  readonly #steps: SimulatedSteps;
  #executor: Shell | null = null;
  #generation: number | null = null;
  /** What the latest executor has started; null once that is forgotten. */
  #started: TaskRef[] | null = [];
  #watcher: Shell | null = null;

  constructor(world: World, options: MachineOptions) {
    this.name = options.name;
    this.resources = options.resources;
    this.#world = world;
    this.#options = options;
    this.#steps = new SimulatedSteps(world.agenda);
    world.start({
      name: options.name,
      create: options.createAgent,
      disk: world.disk(options.name, "local"),
      host: { perform: (effect, from) => this.#perform(effect, from) },
    });
  }

  /** Those that are not gone yet. */
  get running(): Run[] {
    return Array.from(this.#tasks.values(), (task) => task.run);
  }

  /** Ends one of those that are `running`, as the watch on memory or on the disk would. */
  stopFor(reason: "out-of-memory" | "out-of-disk", { process }: Run): void {
    this.#tasks.get(keyOf(process))?.stopFor(reason);
  }

  /** Ends every process on it. Only the agent's journal is left. */
  powerOff(): void {
    this.#world.process(this.name).end("crashed");
    this.#executor?.end("crashed");
    this.#started = null;
  }

  #perform(effect: HostEffect, from: Shell): void {
    switch (effect.type) {
      case "spawn":
        this.#spawn(effect.process, from);
        break;
      case "signal":
        this.#tasks.get(keyOf(effect))?.signal(effect.signal);
        break;
      case "sendSignal": {
        const { signal, to } = effect;
        const run = this.#tasks.get(keyOf(effect))?.run;
        if (run) run.signals = [...(run.signals ?? []), { signal, to, atMs: this.#world.nowMs }];
        break;
      }
      case "freeze":
        this.#tasks.get(keyOf(effect))?.freeze();
        break;
      case "thaw":
        this.#tasks.get(keyOf(effect))?.thaw();
        break;
      case "allowMemory":
        this.#tasks.get(keyOf(effect))?.allowMemory(effect.allowance);
        break;
      case "dump": {
        const task = this.#tasks.get(keyOf(effect));
        if (task?.save() === false) from.deliver({ ...effect, type: "dumpFailed" });
        task?.thaw();
        break;
      }
      case "storeCheckpoint":
        this.#storeCheckpoint(effect, from);
        break;
      case "startStep":
      case "stopStep":
        this.#steps.perform(effect, (input) => from.deliver(input));
        break;
      case "probe":
        from.deliver({ type: "probed", problem: this.problem });
        break;
      case "releaseSlot":
        this.#releaseSlot(effect.slot);
        break;
      case "watchExecutor":
        this.#watchExecutor(effect.generation, from);
        break;
      case "startExecutor":
        this.#startExecutor(effect.generation, from);
        break;
    }
  }

  #spawn(process: ProcessSpec, executor: Shell): void {
    const key = keyOf(process);
    if (this.#tasks.has(key)) throw new Error(`${executor.name} started ${process.task} twice`);
    const exit: ProcessExit | undefined =
      this.problem === null
        ? this.refuses(process)
        : { reason: "spawn-failed", message: this.problem };
    if (exit !== undefined) {
      const ref = { framework: process.framework, task: process.task };
      executor.deliver({ type: "exited", ...ref, exit, lingering: false });
      executor.deliver({ type: "gone", ...ref, stdoutBytes: 0, stderrBytes: 0 });
      return;
    }
    const run: Run = {
      machine: this.name,
      process,
      startedAtMs: this.#world.nowMs,
      exitedAtMs: null,
      exit: null,
      goneAtMs: null,
      disturbedBy: null,
      frozen: false,
    };
    const whole = this.#options.conduct(process, this.name);
    const leftMs = this.#options.checkpoints.stored.get(process.checkpoints?.from ?? "");
    const conduct =
      leftMs === undefined ? whole : { ...whole, runMs: leftMs + (whole.restoreMs ?? 0) };
    const task = new SimulatedTask(this.#world, run, conduct, (input) => {
      if (input.type === "gone") {
        this.#tasks.delete(key);
        this.#steps.end(process);
      }
      if (input.type === "gone" && run.exit?.exitCode === CHECKPOINTED)
        this.#saved.set(key, task.leftMs);
      executor.deliver(input);
    });
    this.#tasks.set(key, task);
    this.#started?.push({ framework: process.framework, task: process.task });
    this.#world.emit({ type: "runStarted", run });
  }

  #storeCheckpoint({ framework, task }: TaskRef, executor: Shell): void {
    const name = `${framework} ${task}`;
    const { checkpoints } = this.#options;
    const leftMs = this.#saved.get(keyOf({ framework, task }));
    this.#saved.delete(keyOf({ framework, task }));
    this.#world.agenda.at(this.#world.nowMs + checkpoints.storeMs, () => {
      const isStored = leftMs !== undefined && executor.isAlive && !checkpoints.isBroken;
      if (isStored) checkpoints.stored.set(name, leftMs);
      executor.deliver({ type: "checkpointStored", framework, task, name: isStored ? name : null });
    });
  }

  #releaseSlot(slot: string): void {
    for (const { run } of this.#tasks.values()) {
      if (run.process.slot !== slot) continue;
      throw new Error(`${this.name} released slot ${slot} while ${run.process.task} ran in it`);
    }
  }

  #watchExecutor(generation: number, agent: Shell): void {
    if (generation !== this.#generation) {
      // The one asked for never started, and any other is a stray.
      this.#executor?.end("crashed");
      this.#started &&= [];
    }
    this.#watcher = agent;
    if (!this.#executor) this.#reportGone();
  }

  #startExecutor(generation: number, agent: Shell): void {
    if (this.#executor) throw new Error(`${this.name} started a second executor`);
    this.#generation = generation;
    this.#started = [];
    this.#watcher = agent;
    this.#executor = this.#world.start({
      name: executorName(this.name),
      create: (instance) => this.#options.createExecutor(instance, generation),
      host: {
        perform: (effect, from) => this.#perform(effect, from),
        onEnded: () => {
          this.#executor = null;
          for (const task of this.#tasks.values()) task.dieWithExecutor();
          this.#reportGone();
        },
      },
    });
  }

  #reportGone(): void {
    this.#watcher?.deliver({ type: "executorGone", started: this.#started });
    this.#watcher = null;
  }
}
