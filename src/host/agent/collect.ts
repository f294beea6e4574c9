/** Removes the sandboxes and logs of ended tasks: by age, and for room from the user who has most. */
import { randomUUID } from "node:crypto";
import { lstat, opendir, rename, unlink } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { ensure } from "../../protocol/collections.ts";
import { isShort, lackOf, type Room, roomOf } from "../../runtime/disk-room.ts";
import type { Logger } from "../../runtime/log.ts";
import { type Layout, makeLayout } from "../folder/layout.ts";
import { readLiveAttempts } from "../folder/roster.ts";
import { measureTrees, removeTrees } from "../layers/task-folders.ts";
import { takeFromLargest, totalsOf } from "../output/fair-share.ts";
import { cutLog, END_BYTES, OUTPUT_MAX_AGE_MS } from "../output/log-file.ts";

interface Retention {
  /** Counted from the task's end. */
  readonly maxAgeMs: number;
  /** For the sandboxes and logs of all ended tasks together. */
  readonly maxBytes: number;
  /** Nothing younger is removed for its size, unless the disk is short. */
  readonly minAgeMs: number;
  readonly intervalMs: number;
}

const RETENTION_DEFAULTS: Retention = {
  maxAgeMs: OUTPUT_MAX_AGE_MS,
  maxBytes: 10 * 2 ** 30,
  minAgeMs: 10 * 60_000,
  intervalMs: 10 * 60_000,
};

/** The first sweep waits, so that it does not slow the agent's start. */
const FIRST_SWEEP_MS = 10_000;
/** Between sweeps, the disk's room is looked at this often. */
const LOOK_MS = 1000;
/** While the disk is low, sweeps take at most this part of the time. */
const MAX_BUSY_SHARE = 1 / 5;
/** What makes up this much of its user's data goes first. A log then loses all but its end. */
const LARGE_SHARE = 1 / 4;
const MIN_LARGE_BYTES = 4 * END_BYTES;
const BATCH = 256;
/** The coarsest that file systems date a change. */
const CLOCK_SLACK_MS = 1000;
/** No task's name starts so. */
const TRASH = "+trash-";

interface CollectorOptions extends Partial<Retention> {
  /** The agent's folder. */
  readonly dir: string;
  readonly log: Logger;
}

interface Collector {
  close(): Promise<void>;
}

interface Sweep {
  readonly layout: Layout;
  readonly signal: AbortSignal;
  readonly startMs: number;
  readonly live: ReadonlySet<string>;
}

interface Item {
  readonly path: string;
  readonly isSandbox: boolean;
  /** Its owner's uid. */
  readonly user: number;
  readonly endedSecond: number;
  readonly bytes: number;
}

/** A large item, or else all the small ones that a user's tasks left within one second. */
interface Lot extends Pick<Item, "user" | "endedSecond"> {
  readonly key: string;
  readonly item?: Item;
  bytes: number;
}

const keyOfSmall = ({ user, endedSecond }: Item): string => `${user} ${endedSecond}`;

export function startCollector({ dir, log, ...given }: CollectorOptions): Collector {
  const retention = { ...RETENTION_DEFAULTS, ...given };
  const layout = makeLayout(dir);
  const stop = new AbortController();
  const { signal } = stop;
  async function run(): Promise<void> {
    let dueAtMs = performance.now() + Math.min(FIRST_SWEEP_MS, retention.intervalMs);
    let restsUntilMs = 0;
    while (!signal.aborted) {
      try {
        await sleep(Math.min(LOOK_MS, retention.intervalMs), undefined, { signal, ref: false });
        const beganMs = performance.now();
        if (beganMs < restsUntilMs) continue;
        // Should this fail, it is not tried again at once.
        restsUntilMs = beganMs + FIRST_SWEEP_MS;
        const room = tightestRoom(layout);
        if (beganMs >= dueAtMs || lackOf(room) > 0) {
          const startMs = Date.now();
          const live = await readLiveAttempts(layout);
          const removed = await collect({ layout, signal, startMs, live }, retention, room);
          if (removed > 0) log.info({ removed }, "removed sandboxes and logs of ended tasks");
          dueAtMs = performance.now() + retention.intervalMs;
        }
        restsUntilMs = beganMs + (performance.now() - beganMs) / MAX_BUSY_SHARE;
      } catch (error) {
        if (!signal.aborted) log.warn({ err: error }, "cannot remove old sandboxes and logs");
      }
    }
  }
  const running = run();
  return {
    close() {
      stop.abort();
      return running;
    },
  };
}

function tightestRoom({ logs, sandboxes }: Layout): Room {
  const [one, other] = [roomOf(logs), roomOf(sandboxes)];
  return lackOf(one) > lackOf(other) ? one : other;
}

/** Two passes, the first only adding up sizes, so that memory does not grow with the files. */
async function collect(sweep: Sweep, retention: Retention, room: Room): Promise<number> {
  const lots = await survey(sweep);
  const { removed, cut } = choose(lots, sweep.startMs, retention, room);
  for (const { path } of cut) await cutLog(path).catch(() => {});
  if (removed.size === 0) return cut.length;
  const large = new Set(lots.flatMap(({ item }) => item?.path ?? []));
  let count = cut.length;
  for await (const batch of endedItems(sweep)) {
    const going = batch.filter((item) =>
      removed.has(large.has(item.path) ? item.path : keyOfSmall(item)),
    );
    await remove(going, sweep);
    count += going.length;
  }
  return count;
}

/** Oldest first. */
async function survey(sweep: Sweep): Promise<Lot[]> {
  const lots = new Map<string, Lot>();
  for await (const batch of endedItems(sweep)) {
    const sandboxes = batch.filter(({ isSandbox }) => isSandbox).map(({ path }) => path);
    const sandboxBytes = await measureTrees(sandboxes, sweep.signal);
    for (const item of batch) {
      const { path, user, endedSecond } = item;
      const bytes = sandboxBytes.get(path) ?? item.bytes;
      const lot = bytes < MIN_LARGE_BYTES ? { key: keyOfSmall(item) } : { key: path, item };
      ensure(lots, lot.key, () => ({ ...lot, user, endedSecond, bytes: 0 })).bytes += bytes;
    }
  }
  return [...lots.values()].sort((a, b) => a.endedSecond - b.endedSecond);
}

function choose(lots: readonly Lot[], nowMs: number, retention: Retention, room: Room) {
  const ageOf = ({ endedSecond }: Lot): number => nowMs - endedSecond * 1000;
  const kept = lots.filter((lot) => ageOf(lot) <= retention.maxAgeMs);
  const totals = totalsOf(kept);
  const keptBytes = kept.reduce((sum, { bytes }) => sum + bytes, 0);
  // When something else has filled the disk, the last of what users have would not help.
  const forDisk = Math.min(lackOf(room), keptBytes - room.marginBytes / 2);
  const excessBytes = Math.max(keptBytes - retention.maxBytes, forDisk);
  const isLarge = ({ item, user, bytes }: Lot): boolean =>
    item !== undefined && bytes >= LARGE_SHARE * (totals.get(user) ?? 0);
  const inOrder = [...kept.filter(isLarge), ...kept.filter((lot) => !isLarge(lot))];
  const isYoung = (lot: Lot): boolean => ageOf(lot) <= retention.minAgeMs;
  // What is too young to go counts as gone, so that others do not pay for it meanwhile.
  const taken = takeFromLargest(inOrder, totals, excessBytes).filter(
    (lot) => isShort(room) || !isYoung(lot),
  );
  const isCut = (lot: Lot): boolean => isLarge(lot) && !lot.item?.isSandbox;
  const removed = [...lots.slice(0, lots.length - kept.length), ...taken.filter((l) => !isCut(l))];
  return {
    removed: new Set(removed.map(({ key }) => key)),
    cut: taken.filter(isCut).flatMap(({ item }) => item ?? []),
  };
}

async function* endedItems(sweep: Sweep): AsyncGenerator<Item[]> {
  for (const folder of [sweep.layout.logs, sweep.layout.sandboxes]) {
    let batch: Item[] = [];
    for await (const { name } of await opendir(folder)) {
      sweep.signal.throwIfAborted();
      const isSandbox = folder === sweep.layout.sandboxes;
      if (sweep.live.has(isSandbox ? name : name.slice(0, name.lastIndexOf(".")))) continue;
      const path = `${folder}/${name}`;
      const stats = await lstat(path).catch(() => undefined);
      // A task that started after the roster was read has changed its files since.
      if (stats === undefined || stats.ctimeMs > sweep.startMs - CLOCK_SLACK_MS) continue;
      const endedSecond = name.startsWith(TRASH) ? 0 : Math.ceil(stats.mtimeMs / 1000);
      batch.push({ path, isSandbox, user: stats.uid, endedSecond, bytes: stats.blocks * 512 });
      if (batch.length < BATCH) continue;
      yield batch;
      batch = [];
    }
    yield batch;
  }
}

async function remove(items: readonly Item[], { layout, signal }: Sweep): Promise<void> {
  const trash: string[] = [];
  for (const { path, isSandbox } of items) {
    // Renamed first, as the executor may be about to hand an empty sandbox to its next task.
    const to = `${layout.sandboxes}/${TRASH}${randomUUID()}`;
    await (isSandbox ? rename(path, to).then(() => trash.push(to)) : unlink(path)).catch(() => {});
  }
  // What is left is met again by the next sweep.
  await removeTrees(trash, signal);
}
