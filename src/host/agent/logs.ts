/** Serves the output that an agent keeps. Readers pull by offset, which is their back-pressure. */
import { closeSync, type FSWatcher, fstatSync, openSync, readSync, statSync, watch } from "node:fs";
import { address } from "../../protocol/address.ts";
import { codeOf } from "../../protocol/errors.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { LogChunk } from "../../protocol/views.ts";
import type { Logger } from "../../runtime/log.ts";
import type { Bus } from "../../runtime/ports.ts";
import { serveRequests } from "../../runtime/requests.ts";
import { layoutOf, logPath, nameOfTask } from "../folder/layout.ts";
import { orUndefined } from "../system/errors.ts";

/** Well within the bus's largest message. */
export const MAX_CHUNK_BYTES = 512 * 1024;
/** A file that does not exist cannot be watched. Looking for it slows down from 1 ms to this. */
const MAX_POLL_MS = 100;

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
  return serveRequests(
    bus,
    address("logs", agentId),
    (request, { signal }) =>
      request.type === "readLog"
        ? answer(logPath(layout, nameOfTask(request), request.stream), request, signal)
        : refusal("invalid", `an agent does not answer ${request.type}`),
    log,
  );
}

async function answer(
  path: string,
  { offset, maxBytes, waitMs = 0 }: RequestOf<"readLog">,
  signal: AbortSignal,
): Promise<Answer<LogChunk>> {
  const untilMs = performance.now() + waitMs;
  for (let polls = 0; ; polls++) {
    const chunk = readChunk(path, offset, Math.min(maxBytes, MAX_CHUNK_BYTES));
    if (chunk === undefined && offset > 0) {
      return refusal("not-found", "the agent no longer has this output: old logs are removed");
    }
    const result = chunk ?? { bytes: new Uint8Array(), size: 0 };
    const leftMs = untilMs - performance.now();
    if (result.size > offset || leftMs <= 0 || signal.aborted) return { result };
    await untilChanged(
      chunk && path,
      result.size,
      backOffMs(polls, 1, Math.min(MAX_POLL_MS, leftMs)),
    );
  }
}

/** Synchronous, as a chunk is small and nearly always in the page cache. */
function readChunk(path: string, offset: number, maxBytes: number): LogChunk | undefined {
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
  try {
    const { size, ino } = fstatSync(fd);
    // An empty log is renamed for the next task, so since the open it may have become another's.
    if (statSync(path, { throwIfNoEntry: false })?.ino !== ino) return undefined;
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(maxBytes, size - offset)));
    const length = bytes.length > 0 ? readSync(fd, bytes, 0, bytes.length, offset) : 0;
    return { bytes: bytes.subarray(0, length), size };
  } finally {
    closeSync(fd);
  }
}

function untilChanged(path: string | undefined, size: number, atMostMs: number): Promise<void> {
  return new Promise((resolve) => {
    let watcher: FSWatcher | undefined;
    const done = (): void => {
      clearTimeout(timer);
      watcher?.close();
      resolve();
    };
    const timer = setTimeout(done, atMostMs);
    if (path === undefined) return;
    // The system may be out of watches, and then polling alone serves.
    watcher = orUndefined(() => watch(path, done).on("error", done));
    if (orUndefined(() => statSync(path).size) !== size) done();
  });
}
