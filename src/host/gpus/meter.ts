/**
 * Measures what tasks use of their GPUs. The driver keeps no totals, so readings are taken in the
 * background while such a task runs. Questions, and a task's end, get what is at hand.
 */
import type { Input } from "../../actors/actor.ts";
import type { GpuReading, LiveUse } from "../../protocol/live-use.ts";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { SCALE } from "../../protocol/resources.ts";
import { type GpuUsage, keyOf } from "../../protocol/slot.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Host } from "../../runtime/ports.ts";
import type { Device } from "../folder/formats.ts";
import { readInventory } from "./inventory.ts";
import { readLoads, useOfShare, useOfWhole } from "./load.ts";
import { findNvidiaTool } from "./nvidia-smi.ts";

const PERIOD_MS = 5000;
/** A reading looks back up to this far, so a younger task could get the use of the one before it. */
const WINDOW_MS = 1000;
/** An older reading no longer says what a task uses now. */
const MAX_AGE_MS = 4 * PERIOD_MS;

interface MeterOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly log: Logger;
  pidsOf(task: TaskRef): number[];
}

interface MeteredTask {
  readonly ref: TaskRef;
  /** UUIDs. None if any of its devices cannot be measured. */
  readonly cards: readonly string[];
  readonly isShare: boolean;
  readonly heldMiB: number | undefined;
  readonly startedAtMs: number;
  latest: GpuReading;
  /** Each reading stands for the time since the one before. */
  readAtMs: number;
  /** The time that readings with a figure stand for, and the busy time in that. */
  measuredMs: number;
  busyMs: number;
  peakMiB?: number;
}

function offeredIn(dir: string): readonly Device[] {
  try {
    return readInventory(dir)?.offered ?? [];
  } catch {
    // The task's start reads the same file, and fails with the reason.
    return [];
  }
}

function record(task: MeteredTask, reading: GpuReading, atMs: number): void {
  const ms = Math.min(atMs - task.readAtMs, MAX_AGE_MS);
  task.latest = reading;
  task.readAtMs = atMs;
  if (reading.memMiB !== undefined) task.peakMiB = Math.max(task.peakMiB ?? 0, reading.memMiB);
  if (reading.busy === undefined) return;
  task.measuredMs += ms;
  task.busyMs += reading.busy * ms;
}

/** The mean of its readings holds for its whole life, unless they have missed most of that. */
function totalsOf(task: MeteredTask, nowMs: number): GpuUsage {
  const { measuredMs, peakMiB, heldMiB } = task;
  const lifeMs = nowMs - task.startedAtMs;
  // The next reading may not be due yet.
  const isKnown = measuredMs > 0 && 2 * measuredMs >= lifeMs - PERIOD_MS;
  const busyMs = isKnown ? Math.round((task.busyMs / measuredMs) * lifeMs) : undefined;
  return { busyMs, peakMiB, heldMiB };
}

export class GpuMeter {
  readonly #options: MeterOptions;
  readonly #tasks = new Map<string, MeteredTask>();
  /** Set from when a reading is planned until it is over, so that only one is under way. */
  #timer: NodeJS.Timeout | undefined;

  constructor(options: MeterOptions) {
    this.#options = options;
  }

  /** Learns of tasks as `inner` starts them, and adds their totals to their ends. */
  around(inner: Host): Host {
    return {
      attach: (deliver) => inner.attach((input) => deliver(this.#withTotals(input))),
      perform: (effect) => {
        if (effect.type === "spawn" && effect.process.gpus.length > 0) this.#add(effect.process);
        inner.perform(effect);
      },
      close: () => {
        this.#tasks.clear();
        clearTimeout(this.#timer);
        return inner.close();
      },
    };
  }

  useOf({ framework, task: id }: TaskRef): LiveUse["gpu"] {
    const task = this.#tasks.get(keyOf(framework, id));
    if (task === undefined) return undefined;
    const nowMs = performance.now();
    return { ...(nowMs - task.readAtMs <= MAX_AGE_MS && task.latest), ...totalsOf(task, nowMs) };
  }

  #add({ framework, task, gpus, resources }: ProcessSpec): void {
    const offered = offeredIn(this.#options.dir);
    const devices = gpus.map((position) => offered[position]);
    const share = Math.min(resources.gpus ?? SCALE, SCALE) / SCALE;
    const memMiB = devices.reduce((sum, device) => sum + (device?.memoryMiB ?? Number.NaN), 0);
    // The tool has no figures for a MIG instance, and a declared GPU has no UUID to ask by.
    const cards = devices.flatMap((device) => (device?.card ? [] : (device?.uuid ?? [])));
    const nowMs = performance.now();
    const isMeasurable = cards.length === devices.length;
    this.#tasks.set(keyOf(framework, task), {
      ref: { framework, task },
      cards: isMeasurable ? cards : [],
      isShare: share < 1,
      heldMiB: Number.isNaN(memMiB) ? undefined : Math.round(share * memMiB),
      ...{ startedAtMs: nowMs, latest: {}, readAtMs: nowMs, measuredMs: 0, busyMs: 0 },
    });
    if (isMeasurable) this.#plan(1.1 * WINDOW_MS);
  }

  #withTotals(input: Input): Input {
    if (this.#tasks.size === 0 || input.type !== "gone") return input;
    const key = keyOf(input.framework, input.task);
    const task = this.#tasks.get(key);
    if (task === undefined) return input;
    this.#tasks.delete(key);
    return { ...input, gpu: totalsOf(task, performance.now()) };
  }

  #measurable(): MeteredTask[] {
    return [...this.#tasks.values()].filter(({ cards }) => cards.length > 0);
  }

  #plan(delayMs: number): void {
    this.#timer ??= setTimeout(async () => {
      await this.#read().catch((err) => this.#options.log.warn({ err }, "cannot measure GPUs"));
      this.#timer = undefined;
      if (this.#measurable().length > 0) this.#plan(PERIOD_MS);
    }, delayMs).unref();
  }

  async #read(): Promise<void> {
    const atMs = performance.now();
    const all = this.#measurable();
    const due = all.filter(({ startedAtMs }) => atMs - startedAtMs >= WINDOW_MS);
    const tool = due.length > 0 && findNvidiaTool("nvidia-smi");
    if (!tool) return;
    const cardsOf = (tasks: MeteredTask[]) => new Set(tasks.flatMap(({ cards }) => cards));
    const loads = await readLoads(tool, cardsOf(due), cardsOf(due.filter((one) => one.isShare)));
    const shares = all.filter(({ isShare }) => isShare);
    const pids = new Map(shares.map((task) => [task, new Set(this.#options.pidsOf(task.ref))]));
    const known = new Set([...pids.values()].flatMap((own) => [...own]));
    for (const task of due) {
      const cards = task.cards.map((uuid) => loads.get(uuid));
      const own = pids.get(task);
      record(task, own ? useOfShare(cards[0], own, known) : useOfWhole(cards), atMs);
    }
  }
}
