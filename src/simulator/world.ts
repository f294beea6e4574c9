import { Agenda } from "./agenda.ts";
import { type Disk, emptyDisk } from "./disk.ts";
import type { WorldEvent } from "./events.ts";
import { SimulatedLease } from "./lease.ts";
import { Network } from "./network.ts";
import { Random, type Range } from "./random.ts";
import { type Program, Shell, type ShellSurroundings } from "./shell.ts";

/** Every wall clock starts here. */
const FIRST_WALL_MS = Date.UTC(2030, 0, 1);

export interface WorldOptions {
  readonly seed?: number;
  /** Of a frame, one way. By default 1 to 3 ms. */
  readonly latencyMs?: Range;
  /** Of a write to a journal, and of the lease each way. By default 1 to 5 ms. */
  readonly storeLatencyMs?: Range;
  /** The chance that a write to a journal is a snapshot. By default 0.05. */
  readonly snapshotChance?: number;
  /** Whether frames are encoded, decoded and checked as on a real bus. By default they are. */
  readonly encodeFrames?: boolean;
}

/** Actors on virtual time. It is synchronous, and the same seed and calls give the same run. */
export class World implements ShellSurroundings {
  readonly seed: number;
  readonly agenda = new Agenda();
  readonly random: Random;
  readonly network: Network;
  readonly lease: SimulatedLease;
  readonly snapshotChance: number;

  readonly #storeLatencyMs: Range;
  readonly #processes = new Map<string, { readonly program: Program; readonly shell: Shell }>();
  readonly #disks = new Map<string, Disk>();
  readonly #wallOffsetsMs = new Map<string, number>();
  #observers: ((event: WorldEvent) => void)[] = [];
  #instances = 0;

  constructor(options: WorldOptions = {}) {
    this.seed = options.seed ?? 1;
    this.random = new Random(this.seed);
    this.snapshotChance = options.snapshotChance ?? 0.05;
    this.#storeLatencyMs = options.storeLatencyMs ?? [1, 5];
    this.network = new Network(this, options.latencyMs ?? [1, 3], options.encodeFrames ?? true);
    this.lease = new SimulatedLease(this, this.#storeLatencyMs);
  }

  get nowMs(): number {
    return this.agenda.nowMs;
  }

  /** Starts a process. Its name may be that of one that has ended. */
  start(program: Program): Shell {
    if (this.#processes.get(program.name)?.shell.isAlive) {
      throw new Error(`${program.name} is running already`);
    }
    const shell = new Shell(this, program, `i${++this.#instances}`);
    this.#processes.set(program.name, { program, shell });
    return shell;
  }

  /** The latest process of this name, alive or not. */
  process(name: string): Shell {
    return this.#entry(name).shell;
  }

  get processes(): Shell[] {
    return Array.from(this.#processes.values(), ({ shell }) => shell);
  }

  /** The journal of this name, empty at first. */
  disk(name: string, place: "shared" | "local" = "shared"): Disk {
    const disk = this.#disks.get(name) ?? emptyDisk(name, place === "shared", this.#storeLatencyMs);
    this.#disks.set(name, disk);
    return disk;
  }

  get disks(): Disk[] {
    return [...this.#disks.values()];
  }

  wallMs(name: string): number {
    return FIRST_WALL_MS + this.nowMs + (this.#wallOffsetsMs.get(name) ?? 0);
  }

  /** As by SIGKILL. */
  crash(name: string): void {
    this.emit({ type: "fault", kind: "crash", detail: name });
    this.process(name).end("crashed");
  }

  /** Starts the same program as a new process, and crashes the old one first if it lives. */
  restart(name: string): void {
    const { program, shell } = this.#entry(name);
    if (shell.isAlive) this.crash(name);
    this.start(program);
  }

  /** As by SIGSTOP: its clocks run on and its inputs pile up. Returns a function that resumes it. */
  pause(name: string): () => void {
    const shell = this.process(name);
    this.emit({ type: "fault", kind: "pause", detail: name });
    shell.pause();
    return () => shell.resume();
  }

  /**
   * Cuts `names` off from `others` or, without those, from everything else, the shared journals
   * and the lease included. Returns a function that mends it.
   */
  partition(
    names: readonly string[],
    others?: readonly string[],
    direction: "both" | "outbound" | "inbound" = "both",
  ): () => void {
    const detail = `${names.join(", ")} from ${others?.join(", ") ?? "all"} (${direction})`;
    this.emit({ type: "fault", kind: "partition", detail });
    const crosses = (inner: string, outer: string): boolean =>
      names.includes(inner) && (others ? others.includes(outer) : !names.includes(outer));
    return this.network.cut(
      (from, to) =>
        (direction !== "inbound" && crosses(from, to)) ||
        (direction !== "outbound" && crosses(to, from)),
    );
  }

  stepWallClock(name: string, byMs: number): void {
    this.emit({ type: "fault", kind: "clock-step", detail: `${name} by ${byMs} ms` });
    this.#wallOffsetsMs.set(name, (this.#wallOffsetsMs.get(name) ?? 0) + byMs);
  }

  /** Returns a function that stops observing. */
  observe(observer: (event: WorldEvent) => void): () => void {
    this.#observers = [...this.#observers, observer];
    return () => {
      this.#observers = this.#observers.filter((other) => other !== observer);
    };
  }

  emit(event: WorldEvent): void {
    for (const observer of this.#observers) observer(event);
  }

  runFor(durationMs: number): void {
    this.tryUntil(() => false, durationMs);
  }

  /** Runs until the condition holds between two instants, and throws if the limit comes first. */
  runUntil(condition: () => boolean, limitMs: number): void {
    if (this.tryUntil(condition, limitMs)) return;
    throw this.#failure(`${limitMs} ms passed, and still not: ${condition}`);
  }

  /** Like `runUntil`, but says whether the condition came to hold. It may run the world itself. */
  tryUntil(condition: () => boolean, limitMs: number): boolean {
    const { agenda } = this;
    const endMs = agenda.nowMs + Math.ceil(limitMs);
    while (!condition()) {
      if (agenda.nextMs > endMs || agenda.nextMs === Number.POSITIVE_INFINITY) {
        if (Number.isFinite(endMs)) agenda.nowMs = Math.max(agenda.nowMs, endMs);
        return condition();
      }
      try {
        agenda.runInstant();
      } catch (error) {
        throw this.#failure(error instanceof Error ? error.message : String(error), error);
      }
    }
    return true;
  }

  #failure(problem: string, cause?: unknown): Error {
    return new Error(`${problem} (seed ${this.seed}, at ${this.nowMs} ms)`, { cause });
  }

  #entry(name: string): { readonly program: Program; readonly shell: Shell } {
    const entry = this.#processes.get(name);
    if (!entry) throw new Error(`no process is named ${name}`);
    return entry;
  }
}
