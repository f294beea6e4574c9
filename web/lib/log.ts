/** Follows a job's output at a pace that a browser can keep. */
import { useRef, useState } from "preact/hooks";
import type { LogFilter, LogHeader } from "../../src/api/wire.ts";
import { totalTasks } from "../../src/cli/display/words.ts";
import type { Job } from "../../src/protocol/views.ts";
import { ApiError, asApiError, open } from "./api.ts";
import { rest, useWhileVisible } from "./live.ts";
import { type Line, LogBuffer, MAX_LINES, MAX_TASKS } from "./log-buffer.ts";

/** A task that writes faster is left, and met again at the end of its output. */
const MAX_BYTES_PER_SECOND = 4 << 20;
/** Of what was written before the reading began, for each stream. The tasks share it equally. */
const MAX_FETCHED_LINES = 40_000;
const DRAW_EVERY_MS = 150;
const RETRY_MS = 1000;
const NEWLINE = 10;

/** Gives the buffer the whole frames among these bytes, and returns the rest. */
function takeFrames(bytes: Uint8Array, buffer: LogBuffer): Uint8Array | "end" {
  const decoder = new TextDecoder();
  for (let rest = bytes; ; ) {
    const start = rest.indexOf(NEWLINE) + 1;
    if (start === 0) return rest;
    const header: LogHeader | null =
      start > 1 ? JSON.parse(decoder.decode(rest.subarray(0, start))) : null;
    const end = start + (header?.type === "output" ? header.length : 0);
    if (end > rest.length) return rest;
    if (header?.type === "end") return "end";
    if (header?.type === "error") throw new ApiError(header.code, header.message);
    if (header) buffer.take(header, rest.subarray(start, end));
    rest = rest.subarray(end);
  }
}

/** Resolves with true once there is no more to read, and with false if it has to be asked for again. */
async function readLog(
  job: string,
  filter: LogFilter,
  buffer: LogBuffer,
  { signal, onChange }: { signal: AbortSignal; onChange(): void },
): Promise<boolean> {
  const response = await open(`jobs/${job}/logs`, { method: "POST", body: filter, signal });
  const reader = response.body?.getReader();
  let unread: Uint8Array | "end" = new Uint8Array();
  let pace = { sinceMs: 0, bytes: 0 };
  try {
    for (let read = await reader?.read(); read?.value; read = await reader?.read()) {
      const joined = new Uint8Array(unread.length + read.value.length);
      joined.set(unread);
      joined.set(read.value, unread.length);
      if (performance.now() - pace.sinceMs > 1000) pace = { sinceMs: performance.now(), bytes: 0 };
      if (buffer.isCaughtUp) pace.bytes += read.value.length;
      unread = takeFrames(joined, buffer);
      onChange();
      if (unread === "end" || buffer.isFull) return true;
      if (pace.bytes > MAX_BYTES_PER_SECOND) break;
    }
    return false;
  } finally {
    reader?.cancel().catch(() => {});
  }
}

export interface Reading {
  readonly lines: Line[];
  readonly buffer?: LogBuffer;
  readonly isOver?: boolean;
  readonly error?: ApiError;
}

/** Counts the retries that are seen, after each of which output that was over begins again. */
function useRetries({ endedAt, counts }: Job): number {
  const failed = counts.failed + counts.lost;
  const seen = useRef({ endedAt, failed, retries: 0 });
  const last = seen.current;
  const isRetried = failed < last.failed || (last.endedAt !== null && last.endedAt !== endedAt);
  seen.current = { endedAt, failed, retries: last.retries + Number(isRetried) };
  return seen.current.retries;
}

/** Every new reading starts from the end of the output, so none has a place to remember. */
export function useLog(job: Job, filter: LogFilter): Reading {
  const [reading, setReading] = useState<Reading>({ lines: [] });
  const sources = filter.task === undefined ? Math.min(MAX_TASKS, totalTasks(job)) : 1;
  const tail = Math.min(MAX_LINES, Math.ceil(MAX_FETCHED_LINES / sources));
  useWhileVisible(
    async (signal) => {
      while (!signal.aborted) {
        const buffer = new LogBuffer();
        let timer: number | undefined;
        const draw = (): void => {
          timer = undefined;
          // An earlier reading stays until this one has as much.
          const mayReplace = (old: Reading) => buffer.isCaughtUp || !old.buffer?.isCaughtUp;
          setReading((old) => (mayReplace(old) ? { buffer, lines: buffer.lines() } : old));
        };
        const onChange = (): void => {
          timer ??= window.setTimeout(draw, DRAW_EVERY_MS);
        };
        try {
          const asked = { ...filter, follow: true, tail };
          const isOver = await readLog(job.id, asked, buffer, { signal, onChange });
          setReading({ buffer, isOver, lines: buffer.lines() });
          if (isOver) return;
        } catch (thrown) {
          const error = asApiError(thrown);
          if (!signal.aborted) setReading((old) => ({ ...old, isOver: false, error }));
          if (!error.isPassing) return;
        } finally {
          clearTimeout(timer);
        }
        await rest(RETRY_MS, signal);
      }
    },
    [useRetries(job)],
  );
  return reading;
}
