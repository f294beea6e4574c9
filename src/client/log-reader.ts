/** Reads a framed log stream, and picks it up through another gateway when it breaks. */
import type { IncomingMessage } from "node:http";
import type { LogFilter, LogHeader, LogPosition, Output } from "../api/wire.ts";
import type { Job } from "../protocol/views.ts";
import { Interrupted, notAllot, parseAnswer, type Transport, toError } from "./transport.ts";

export type LogEvent =
  | (Output & { type: "output" })
  /** The job as it is now. With `follow`, the last one is the job as it ended. */
  | { type: "job"; job: Job }
  /** Some output can no longer be read: its agent is gone, or has collected it. */
  | { type: "missing"; message: string };

export interface LogOptions extends LogFilter {
  signal?: AbortSignal | undefined;
}

interface LogFrame {
  header: Exclude<LogHeader, { type: "error" }>;
  bytes: Uint8Array;
}

const NEWLINE = 10;

export async function* readLogs(
  transport: Transport,
  pathOf: (job: string) => string,
  job: string,
  { signal, ...filter }: LogOptions,
): AsyncGenerator<LogEvent, void> {
  const offsets = new Map<string, number>();
  let mark = { id: job, cursor: 0, caughtUp: false };
  let frames: AsyncGenerator<LogFrame, never> | undefined;

  const next = async (url: string): Promise<LogFrame> => {
    try {
      if (!frames) {
        const { id, cursor, caughtUp } = mark;
        const from: LogPosition = { cursor, caughtUp, offsets: [...offsets] };
        const body = { ...filter, from };
        const response = await transport.open(url, {
          method: "POST",
          path: pathOf(id),
          body,
          signal,
        });
        frames = framesOf(response, url, transport.patience.silenceMs);
      }
      return (await frames.next()).value;
    } catch (error) {
      frames = undefined;
      throw error;
    }
  };

  try {
    for (;;) {
      const { header, bytes } = await transport.persist(signal, next);
      if (header.type === "end") return;
      if (header.type === "mark") {
        mark = { id: header.job.id, cursor: header.cursor, caughtUp: header.caughtUp };
        for (const log of header.finished) offsets.delete(log);
        yield { type: "job", job: header.job };
      } else if (header.type === "missing") {
        yield { type: "missing", message: header.message };
      } else if (header.type === "output") {
        const { log, offset, length, ...source } = header;
        offsets.set(log, offset + length);
        if (length > 0) yield { ...source, bytes };
      }
    }
  } finally {
    await frames?.return(undefined as never);
  }
}

function isHeader(header: LogHeader | null): header is LogHeader {
  if (typeof header?.type !== "string") return false;
  if (header.type === "mark")
    return typeof header.job?.id === "string" && Array.isArray(header.finished);
  if (header.type === "error")
    return typeof header.code === "string" && typeof header.message === "string";
  const counts: unknown[] =
    header.type === "output"
      ? [header.offset, header.length]
      : "length" in header
        ? [header.length]
        : [];
  return counts.every((count) => Number.isSafeInteger(count) && (count as number) >= 0);
}

/** Yields whole frames only, so that a broken connection leaves nothing half delivered. */
async function* framesOf(
  response: IncomingMessage,
  url: string,
  silenceMs: number,
): AsyncGenerator<LogFrame, never> {
  // Silence counts only while we wait: a slow consumer is no fault of the gateway.
  response.setTimeout(0);
  const chunks: AsyncIterator<Buffer> = response[Symbol.asyncIterator]();
  const read = async (): Promise<Buffer> => {
    const timer = setTimeout(() => response.destroy(new Error("stalled")), silenceMs);
    const chunk = await chunks.next().catch(() => undefined);
    clearTimeout(timer);
    if (!chunk || chunk.done) throw new Interrupted("connection lost");
    return chunk.value;
  };
  let buffer: Buffer = Buffer.alloc(0);
  try {
    for (;;) {
      while (!buffer.includes(NEWLINE)) buffer = Buffer.concat([buffer, await read()]);
      const line = buffer.toString("utf8", 0, buffer.indexOf(NEWLINE));
      buffer = buffer.subarray(buffer.indexOf(NEWLINE) + 1);
      if (line === "") continue;
      const header = parseAnswer<LogHeader | null>(line, url);
      if (!isHeader(header)) throw notAllot(url);
      if (header.type === "error") throw toError(header.code, header.message);
      const length = "length" in header ? header.length : 0;
      if (buffer.length < length) {
        const parts = [buffer];
        for (let size = buffer.length; size < length; size += parts.at(-1)?.length ?? 0) {
          parts.push(await read());
        }
        buffer = Buffer.concat(parts);
      }
      const bytes = buffer.subarray(0, length);
      buffer = buffer.subarray(length);
      yield { header, bytes };
    }
  } finally {
    response.destroy();
  }
}
