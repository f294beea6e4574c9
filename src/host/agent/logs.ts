/** Serves the output that an agent keeps. Readers pull by offset, which is their back-pressure. */
import { type FSWatcher, statSync, watch } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { address } from "../../protocol/address.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { LogChunk } from "../../protocol/views.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { serveRequests } from "../../runtime/requests.ts";
import { layoutOf, logPath, nameOfTask } from "../folder/layout.ts";
import { readLog } from "../output/log-file.ts";
import { orUndefined } from "../system/errors.ts";

/** Well within the bus's largest message. */
export const MAX_CHUNK_BYTES = 512 * 1024;
/** A file that does not exist cannot be watched. Looking for it slows down from 1 ms to this. */
const MAX_POLL_MS = 100;
const MAX_WATCH_MS = 1000;
/** A heartbeat waits behind this much and one more chunk. */
const MAX_UNSENT_BYTES = 512 * 1024;

interface LogServerOptions {
  readonly bus: Bus;
  readonly agentId: string;
  /** The agent's folder. */
  readonly dir: string;
  readonly log?: Logger | undefined;
}

/** Returns a function that stops serving. */
export function serveLogs({ bus, agentId, dir, log }: LogServerOptions): () => void {
  const layout = layoutOf(dir);
  const read = pacedReader(bus);
  return serveRequests(
    bus,
    address("logs", agentId),
    (request, { signal }) =>
      request.type === "readLog"
        ? answer(read, logPath(layout, nameOfTask(request), request.stream), request, signal)
        : refusal("invalid", `an agent does not answer ${request.type}`),
    log,
  );
}

type Read = (...range: Parameters<typeof readLog>) => Promise<LogChunk | undefined>;

/**
 * Reads no faster than the bus takes the answers. Otherwise they would pile up ahead of the agent's
 * heartbeats, and each reader that waited would ask again for more.
 */
function pacedReader(bus: Bus): Read {
  let unsentBytes = 0;
  let sending: Promise<void> | undefined;
  async function send(): Promise<void> {
    // By then, what was read has been published.
    await nextTurn();
    await bus.flush?.();
    unsentBytes = 0;
    sending = undefined;
  }
  return async (...range) => {
    while (unsentBytes >= MAX_UNSENT_BYTES) {
      sending ??= send();
      await sending;
    }
    const chunk = readLog(...range);
    unsentBytes += chunk?.bytes.length ?? 0;
    return chunk;
  };
}

async function answer(
  read: Read,
  path: string,
  { offset, maxBytes, waitMs = 0 }: RequestOf<"readLog">,
  signal: AbortSignal,
): Promise<Answer<LogChunk>> {
  const untilMs = performance.now() + waitMs;
  for (let polls = 0; ; polls++) {
    const chunk = await read(path, offset, Math.min(maxBytes, MAX_CHUNK_BYTES));
    if (chunk === undefined && offset > 0) {
      return refusal("not-found", "the agent no longer has this output: old logs are removed");
    }
    const result = chunk ?? { bytes: new Uint8Array(), size: 0 };
    const leftMs = untilMs - performance.now();
    if (result.size > offset || leftMs <= 0 || signal.aborted) return { result };
    const pauses = {
      watchedMs: Math.min(MAX_WATCH_MS, leftMs),
      unwatchedMs: backOffMs(polls, 1, Math.min(MAX_POLL_MS, leftMs)),
    };
    await untilChanged(chunk && path, result.size, pauses);
  }
}

function untilChanged(
  path: string | undefined,
  size: number,
  { watchedMs, unwatchedMs }: { watchedMs: number; unwatchedMs: number },
): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      clearTimeout(timer);
      watcher?.close();
      resolve();
    };
    // The system may be out of watches, and then polling alone serves.
    const watcher: FSWatcher | undefined = path
      ? orUndefined(() => watch(path, done).on("error", done))
      : undefined;
    const timer = setTimeout(done, watcher ? watchedMs : unwatchedMs);
    if (path && watcher && orUndefined(() => statSync(path).size) !== size) done();
  });
}
