/** Removes the sandboxes and logs of ended tasks, oldest first, by age and by total size. */
import { randomUUID } from "node:crypto";
import { lstat, opendir, rename, unlink } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "../../runtime/log.ts";
import { type Layout, makeLayout } from "../folder/layout.ts";
import { readLiveAttempts } from "../folder/roster.ts";
import { removeTrees, runOn } from "../layers/task-folders.ts";

interface Retention {
  /** Counted from the task's end. */
  readonly maxAgeMs: number;
  /** For the sandboxes and logs of all ended tasks together. */
  readonly maxBytes: number;
  /** Nothing younger is removed for its size, so that its user has time to read it. */
  readonly minAgeMs: number;
  readonly intervalMs: number;
}

const RETENTION_DEFAULTS: Retention = {
  maxAgeMs: 7 * 24 * 3600_000,
  maxBytes: 10 * 2 ** 30,
  minAgeMs: 10 * 60_000,
  intervalMs: 10 * 60_000,
};

/** The first sweep waits, so that it does not slow the agent's start. */
const FIRST_SWEEP_MS = 10_000;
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
  readonly endedSecond: number;
  readonly bytes: number;
}

export function startCollector({ dir, log, ...given }: CollectorOptions): Collector {
  const retention = { ...RETENTION_DEFAULTS, ...given };
  const layout = makeLayout(dir);
  const stop = new AbortController();
  const { signal } = stop;
  async function run(): Promise<void> {
    let waitMs = Math.min(FIRST_SWEEP_MS, retention.intervalMs);
    for (; !signal.aborted; waitMs = retention.intervalMs) {
      try {
        await sleep(waitMs, undefined, { signal, ref: false });
        const startMs = Date.now();
        const live = await readLiveAttempts(layout);
        const removed = await collect({ layout, signal, startMs, live }, retention);
        if (removed > 0) log.info({ removed }, "removed old sandboxes and logs");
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

/** Two passes, the first only adding up sizes, so that memory does not grow with the files. */
async function collect(sweep: Sweep, retention: Retention): Promise<number> {
  const bytesBySecond = new Map<number, number>();
  for await (const batch of endedItems(sweep)) {
    const sandboxBytes = await measure(batch, sweep.signal);
    for (const { path, endedSecond, bytes } of batch) {
      const total = (bytesBySecond.get(endedSecond) ?? 0) + (sandboxBytes.get(path) ?? bytes);
      bytesBySecond.set(endedSecond, total);
    }
  }
  const lastSecond = lastSecondToRemove(bytesBySecond, sweep.startMs, retention);
  if (lastSecond === undefined) return 0;
  let removed = 0;
  for await (const batch of endedItems(sweep)) {
    const old = batch.filter(({ endedSecond }) => endedSecond <= lastSecond);
    await remove(old, sweep);
    removed += old.length;
  }
  return removed;
}

function lastSecondToRemove(
  bytesBySecond: ReadonlyMap<number, number>,
  nowMs: number,
  { maxAgeMs, minAgeMs, maxBytes }: Retention,
): number | undefined {
  let kept = 0;
  for (const second of Float64Array.from(bytesBySecond.keys()).sort().reverse()) {
    kept += bytesBySecond.get(second) ?? 0;
    const ageMs = nowMs - second * 1000;
    if (ageMs > maxAgeMs || (kept > maxBytes && ageMs > minAgeMs)) return second;
  }
  return undefined;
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
      batch.push({ path, isSandbox, endedSecond, bytes: stats.blocks * 512 });
      if (batch.length < BATCH) continue;
      yield batch;
      batch = [];
    }
    yield batch;
  }
}

async function measure(items: readonly Item[], signal: AbortSignal): Promise<Map<string, number>> {
  const paths = items.filter(({ isSandbox }) => isSandbox).map(({ path }) => path);
  const lines = (await runOn(paths, ["du", "-skx"], signal)).matchAll(/^(\d+)\t(.*)$/gm);
  return new Map([...lines].map(([, kib, path = ""]) => [path, Number(kib) * 1024]));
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
