/**
 * Copies the end of each ended task's output to the cluster's store. A task's end only adds to a
 * list, and a timer does the rest.
 */
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ensure } from "../../protocol/collections.ts";
import { keyOf } from "../../protocol/slot.ts";
import { backOffMs } from "../../protocol/time.ts";
import { type Logger, messageOf, throttledWarning } from "../../runtime/log.ts";
import type { Blobs, Host } from "../../runtime/ports.ts";
import { layoutOf, logPath, nameOfTask, STREAMS } from "../folder/layout.ts";
import { orUndefined } from "../system/errors.ts";
import { END_BYTES, readLog } from "./log-file.ts";
import { encodePack, FULL_PACK_BYTES, type LogEnd, newPackName } from "./pack.ts";

const GATHER_MS = 1000;
const MAX_RETRY_MS = 30_000;
/** So that output can crowd out neither the bus nor the store. */
const BYTES_PER_MS = 4096;
/** A smaller pack is stored again with more in it, so a trickle of tasks makes few blobs. */
const OPEN_PACK_BYTES = 64 << 10;
/** For each user. Past it, the logs that have waited longest get no copy. */
const MAX_WAITING_LOGS = 50_000;
/** Reading them keeps the executor from its tasks. */
const MAX_LOGS_AT_ONCE = 256;
const CLOSE_MS = 3000;

interface UploadOptions {
  /** The agent's folder. */
  readonly dir: string;
  readonly agentId: string;
  readonly blobs: Pick<Blobs, "put">;
  readonly log: Logger;
}

interface Waiting {
  readonly path: string;
  readonly size: number;
  readonly endedAt: number;
}

interface Pack {
  readonly name: string;
  readonly ends: LogEnd[];
  bytes: number;
}

interface Backlog {
  readonly waiting: Waiting[];
  /** The last one, while more may be added to it. */
  open?: Pack | undefined;
}

export function withOutputCopies(inner: Host, options: UploadOptions): Host {
  const layout = layoutOf(options.dir);
  const uploader = new Uploader(options);
  const users = new Map<string, string>();
  return {
    attach: (deliver) =>
      inner.attach((input) => {
        if (input.type === "gone") {
          const key = keyOf(input.framework, input.task);
          for (const stream of STREAMS) {
            const size = stream === "stdout" ? input.stdoutBytes : input.stderrBytes;
            if (size === 0) continue;
            const path = logPath(layout, nameOfTask(input), stream);
            uploader.add(users.get(key) ?? "", { path, size, endedAt: Date.now() });
          }
          users.delete(key);
        }
        deliver(input);
      }),
    perform(effect) {
      if (effect.type === "spawn") {
        const { framework, task, user } = effect.process;
        users.set(keyOf(framework, task), user);
      }
      inner.perform(effect);
    },
    close: () => inner.close().finally(() => uploader.close()),
  };
}

class Uploader {
  readonly #options: UploadOptions;
  readonly #backlogs = new Map<string, Backlog>();
  readonly #closing = new AbortController();
  readonly #warn: (fields: Record<string, unknown>) => void;
  #running: Promise<void> | undefined;
  #isOver = false;

  constructor(options: UploadOptions) {
    this.#options = options;
    this.#warn = throttledWarning(options.log, "cannot copy output to the cluster's store");
  }

  add(user: string, log: Waiting): void {
    const { waiting } = ensure(this.#backlogs, user, (): Backlog => ({ waiting: [] }));
    if (waiting.push(log) > MAX_WAITING_LOGS) {
      waiting.splice(0, MAX_WAITING_LOGS / 8);
      this.#warn({ user, problem: "too much is waiting, so the oldest is passed over" });
    }
    this.#running ??= this.#run();
  }

  /** Stores what is waiting, as far as a short time allows. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.race([this.#running, sleep(CLOSE_MS, undefined, { ref: false })]);
    this.#isOver = true;
  }

  /** Users take turns, a pack each. */
  async #run(): Promise<void> {
    const { signal } = this.#closing;
    const pause = (ms: number) => sleep(ms, undefined, { signal, ref: false }).catch(() => {});
    await pause(GATHER_MS);
    for (let failures = 0; !this.#isOver; ) {
      const due = [...this.#backlogs].filter(([, { waiting }]) => waiting.length > 0);
      if (due.length === 0) break;
      try {
        let isBehind = false;
        for (const [user, backlog] of due) {
          const taken = backlog.waiting.length;
          const { bytes, count } = await this.#storeSome(user, backlog);
          isBehind ||= count < taken;
          await pause(bytes / BYTES_PER_MS);
        }
        failures = 0;
        if (!isBehind) await pause(GATHER_MS);
      } catch (error) {
        this.#warn({ problem: messageOf(error) });
        if (signal.aborted) break;
        await pause(backOffMs(failures++, GATHER_MS, MAX_RETRY_MS));
      }
    }
    this.#running = undefined;
  }

  async #storeSome(user: string, backlog: Backlog): Promise<{ bytes: number; count: number }> {
    const { agentId, blobs } = this.#options;
    const { waiting, open } = backlog;
    const name = open?.name ?? newPackName(agentId, user, waiting[0]?.endedAt ?? 0);
    const pack: Pack = { name, ends: [...(open?.ends ?? [])], bytes: open?.bytes ?? 0 };
    const count = await fill(pack, waiting);
    const taken = waiting.splice(0, count);
    try {
      await blobs.put(name, once(encodePack(pack.ends)));
    } catch (error) {
      waiting.unshift(...taken);
      throw error;
    }
    backlog.open = pack.bytes < OPEN_PACK_BYTES ? pack : undefined;
    return { bytes: pack.bytes, count };
  }
}

/** Returns how many of the first logs it has dealt with. One that is gone is passed over. */
async function fill(pack: Pack, waiting: readonly Waiting[]): Promise<number> {
  let count = 0;
  for (const { path, size } of waiting.slice(0, MAX_WAITING_LOGS / 8)) {
    if (pack.bytes >= FULL_PACK_BYTES) break;
    if (++count % MAX_LOGS_AT_ONCE === 0) await sleep(0);
    const length = Math.min(size, END_BYTES);
    const bytes = orUndefined(() => readLog(path, size - length, length))?.bytes;
    if (bytes?.length !== length) continue;
    const name = basename(path);
    // Copied, as a small buffer holds on to the pool that it came from.
    pack.ends.push({ name, size, bytes: new Uint8Array(bytes) });
    pack.bytes += length + name.length;
  }
  return count;
}

async function* once(bytes: Uint8Array): AsyncGenerator<Uint8Array> {
  yield bytes;
}
