/**
 * Keeps tasks from filling the agent's disk. While the disk is low it measures them, and once they
 * have made it short it stops the one that takes most. A task that is quicker than the watch meets
 * a full disk, and is told so; services then live on their reserve.
 *
 * It works on a timer, and makes no system call for a task while the disk has plenty of room.
 */
import { appendFileSync, statSync } from "node:fs";
import { formatSize } from "../../job-file/units.ts";
import type { ProcessExit } from "../../protocol/process.ts";
import { isShort, lackOf, type Room, roomOf } from "../../runtime/disk-room.ts";
import { type Logger, messageOf, throttledWarning } from "../../runtime/log.ts";
import { type Layout, logPath, PRIVATE_FILE, STREAMS } from "../folder/layout.ts";
import { measureTrees } from "../layers/task-folders.ts";
import { orUndefined } from "../system/errors.ts";
import { Disk, TaskUse } from "./disk-use.ts";
import { cutLog } from "./log-file.ts";

/** The next look comes before tasks could fill what is free, within these bounds. */
const MIN_PAUSE_MS = 10;
const MAX_PAUSE_MS = 1000;
const FILL_BYTES_PER_MS = 4 * 2 ** 20;
const MAX_BUSY_SHARE = 1 / 10;
/** With less than this free, a write may be refused. */
const FULL_BYTES = 128 << 10;
/** Tasks are to blame once they have taken this share of what was free. */
const BLAME_SHARE = 1 / 4;
const MIN_GROWTH_BYTES = 1 << 20;
/** A task that has less than this share of the margin is not worth stopping. */
const NOTABLE_SHARE = 1 / 8;
/** For sandboxes, which may hold any number of files. */
const MAX_MEASURING_MS = 1000;
const MAX_MEASURED = 256;
/** While the disk stays short and no task is seen to grow, they are measured this often. */
const REMEASURE_MS = 10_000;
const MAX_DYING_MS = 2000;
const KILLED = 137;

const SWALLOWED = "the agent's disk was full while it ran, so some of its output may be lost";

export interface DiskTask {
  readonly name: string;
  /** If it is not the one of that name. */
  readonly sandbox?: string | undefined;
  /** It is not the executor's own user's. */
  readonly isOthers: boolean;
  pids(): readonly number[];
  kill(): void;
}

interface Entry {
  readonly task: DiskTask;
  readonly startedAt: number;
  /** While the disk is low. */
  use?: TaskUse | undefined;
  hasMetFull?: boolean;
  hasExited?: boolean;
  verdict?: ProcessExit;
}

interface Sampled {
  readonly entry: Entry;
  readonly use: TaskUse;
}

/** A time in which the disk is low. */
interface Spell {
  readonly disk: Disk;
  /** The most that was free since tasks' growth began to count, and when that began. */
  freeBytes: number;
  beganAt: number;
  measuresAtMs?: number;
}

export interface DiskWatchOptions {
  readonly log: Logger;
  /** Frees a little, from the reserve. */
  readonly makeRoom?: (() => void) | undefined;
}

export class DiskWatch {
  readonly #layout: Layout;
  readonly #makeRoom: DiskWatchOptions["makeRoom"];
  readonly #warn: (fields: Record<string, unknown>) => void;
  readonly #entries = new Map<string, Entry>();
  #timer: NodeJS.Timeout | undefined;
  /** The disk cannot be full before then. */
  #safeUntilMs = 0;
  #last: { readonly freeBytes: number; readonly at: number } | undefined;
  #spell: Spell | undefined;
  #dying: { readonly name: string; readonly untilMs: number } | undefined;

  constructor(layout: Layout, { log, makeRoom }: DiskWatchOptions) {
    this.#layout = layout;
    this.#makeRoom = makeRoom;
    this.#warn = throttledWarning(log, "cannot watch the disk");
  }

  add(task: DiskTask): void {
    this.#entries.set(task.name, { task, startedAt: Date.now() });
    if (this.#timer !== undefined) return;
    this.#note(orUndefined(() => this.#room()));
    this.#lookIn(this.#safeUntilMs - performance.now());
  }

  /** How the task ended, with what the disk had to do with it. Its stderr is told too. */
  explain(name: string, exit: ProcessExit): ProcessExit {
    const entry = this.#entries.get(name);
    if (entry === undefined) return exit;
    entry.hasExited = true;
    const mayBeFull = performance.now() >= this.#safeUntilMs;
    const room = mayBeFull ? orUndefined(() => this.#room()) : undefined;
    // Other tasks have met it too, and room may be back before the next look.
    this.#markFull(room);
    const { hasMetFull } = entry;
    if (!hasMetFull && !entry.verdict) return exit;
    if (hasMetFull && exit.reason === "exit" && exit.exitCode !== 0) {
      const message = "it failed after its agent's disk had filled up";
      entry.verdict ??= { ...exit, reason: "out-of-disk", message };
    }
    const news = [entry.verdict?.message ?? [], hasMetFull ? SWALLOWED : []].flat();
    this.#makeRoom?.();
    const lines = news.map((line) => `allot: ${line}\n`).join("");
    const stderr = logPath(this.#layout, name, "stderr");
    // Where the user has named a file for it, there is no log to add to.
    if (orUndefined(() => statSync(stderr))) {
      orUndefined(() => appendFileSync(stderr, lines, { mode: PRIVATE_FILE }));
    }
    return entry.verdict ?? { ...exit, message: exit.message ?? SWALLOWED };
  }

  /** The room that a stopped task's output took is given back at once. */
  remove(name: string, outputBytes: number): void {
    const entry = this.#entries.get(name);
    this.#entries.delete(name);
    if (!entry?.verdict) return;
    const room = orUndefined(() => this.#room());
    const isLarge = room !== undefined && outputBytes >= room.marginBytes * NOTABLE_SHARE;
    const cuts = STREAMS.map((stream) => isLarge && cutLog(logPath(this.#layout, name, stream)));
    void Promise.allSettled(cuts).then(() => {
      if (this.#dying?.name === name) this.#dying = undefined;
    });
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#entries.clear();
  }

  /** Of the disk that has less to spare, where sandboxes are on another than logs. */
  #room(): Room & { readonly folder: string } {
    const { root, shared } = this.#layout;
    const rooms = [...new Set([root, shared])].map((folder) => ({ ...roomOf(folder), folder }));
    return rooms.reduce((one, other) => (lackOf(other) > lackOf(one) ? other : one));
  }

  #note(room: Room | undefined): void {
    if (room === undefined) return;
    this.#last = { freeBytes: room.freeBytes, at: Date.now() };
    this.#safeUntilMs = performance.now() + (room.freeBytes - room.marginBytes) / FILL_BYTES_PER_MS;
  }

  #lookIn(ms: number): void {
    const look = async (): Promise<void> => {
      const beganMs = performance.now();
      await this.#look().catch((error: unknown) => this.#warn({ problem: messageOf(error) }));
      this.#timer = undefined;
      if (this.#entries.size === 0) return this.#endSpell();
      const nowMs = performance.now();
      this.#lookIn(Math.max(this.#safeUntilMs - nowMs, (nowMs - beganMs) / MAX_BUSY_SHARE));
    };
    this.#timer = setTimeout(look, Math.min(Math.max(ms, MIN_PAUSE_MS), MAX_PAUSE_MS)).unref();
  }

  async #look(): Promise<void> {
    const room = this.#room();
    const last = this.#last ?? { ...room, at: Date.now() };
    this.#note(room);
    this.#markFull(room);
    if (lackOf(room) <= 0) return this.#endSpell();
    if (performance.now() < (this.#dying?.untilMs ?? 0)) return;
    this.#spell ??= { disk: new Disk(room.folder), freeBytes: last.freeBytes, beganAt: last.at };
    const spell = this.#spell;
    const sampled = [...this.#entries.values()]
      .filter(({ verdict, hasExited }) => !verdict && !hasExited)
      .map((entry) => ({ entry, use: this.#sample(entry, spell, room) }));
    spell.freeBytes = Math.max(spell.freeBytes, room.freeBytes);
    const goneBytes = spell.freeBytes - room.freeBytes;
    const grownBytes = sampled.reduce((sum, { use }) => sum + use.growth(goneBytes), 0);
    const enough = Math.max(BLAME_SHARE * spell.freeBytes, MIN_GROWTH_BYTES);
    const isToBlame = isShort(room) && grownBytes >= enough;
    // Something else has taken the room, and tasks are judged by what they take from here on.
    const isOthersDoing = grownBytes < BLAME_SHARE * goneBytes && goneBytes >= spell.freeBytes / 2;
    if (isToBlame || isOthersDoing) {
      for (const { use } of sampled) use.rebase(goneBytes);
      Object.assign(spell, { freeBytes: 0, beganAt: Date.now() });
    }
    if (isToBlame) return this.#stopLargest(sampled, room.marginBytes * NOTABLE_SHARE);
    if (!isShort(room) || performance.now() < (spell.measuresAtMs ?? 0)) return;
    spell.measuresAtMs = performance.now() + REMEASURE_MS;
    // A task may have grown unseen between two looks. If it has most of what is there, it is the cause.
    await this.#stopLargest(sampled, (room.totalBytes - room.freeBytes) / 2);
  }

  #markFull(room: Room | undefined): void {
    if (room === undefined || room.freeBytes >= FULL_BYTES) return;
    for (const entry of this.#entries.values()) entry.hasMetFull ||= isFullFor(entry.task, room);
  }

  #sandboxOf({ task }: Entry): string {
    return task.sandbox ?? `${this.#layout.sandboxes}/${task.name}`;
  }

  #sample(entry: Entry, { disk, beganAt }: Spell, room: Room): TaskUse {
    // File systems date a change by a clock that lags.
    const isSince = (at: number): boolean => at >= beganAt - MIN_PAUSE_MS;
    const sandbox = orUndefined(() => statSync(this.#sandboxOf(entry)));
    const hasNewFiles = sandbox !== undefined && isSince(sandbox.mtimeMs);
    entry.use ??= new TaskUse();
    if (hasNewFiles) entry.use.writesBesideLogs = true;
    entry.use.look(
      disk,
      entry.task.pids(),
      this.#layout.logs,
      // If the disk is short at the first look, what has just changed is all there is to go by.
      (open) =>
        isSince(entry.startedAt) ||
        (isShort(room) && (hasNewFiles || open.some((file) => isSince(file.changedAt)))),
    );
    return entry.use;
  }

  async #stopLargest(sampled: readonly Sampled[], minBytes: number): Promise<void> {
    const sandboxOf = ({ entry }: Sampled) => this.#sandboxOf(entry);
    const busiest = sampled.toSorted((a, b) => b.use.countedBytes - a.use.countedBytes);
    const measured = await measureTrees(
      busiest.slice(0, MAX_MEASURED).map(sandboxOf),
      AbortSignal.timeout(MAX_MEASURING_MS),
    ).catch(() => undefined);
    const sized = sampled.map((each) => ({
      entry: each.entry,
      bytes: each.use.total(sandboxOf(each), measured?.get(sandboxOf(each))),
    }));
    const [largest] = sized.sort((a, b) => b.bytes - a.bytes);
    if (!largest || largest.bytes < minBytes) return;
    const { entry, bytes } = largest;
    // It may have ended meanwhile.
    if (entry.hasExited) return;
    const taken = formatSize(bytes / 2 ** 20);
    const message = `its agent's disk ran short of room, and it had taken the most: ${taken}`;
    entry.verdict = { reason: "out-of-disk", exitCode: KILLED, message };
    this.#dying = { name: entry.task.name, untilMs: performance.now() + MAX_DYING_MS };
    entry.task.kill();
  }

  #endSpell(): void {
    if (this.#spell) for (const entry of this.#entries.values()) entry.use = undefined;
    this.#spell = undefined;
  }
}

function isFullFor({ isOthers }: DiskTask, room: Room | undefined): boolean {
  return room !== undefined && (isOthers ? room.freeBytes : room.ownBytes) < FULL_BYTES;
}
