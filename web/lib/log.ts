/** Follows a job's output in bounded memory, at a pace that a browser can keep. */
import type { LogFilter, LogHeader } from "../../src/api/wire.ts";
import { ApiError, open } from "./api.ts";

export const MAX_LINES = 2000;
const MAX_LINE_CHARS = 2000;
/** A task that writes faster is left, and met again at the end of its output. */
const MAX_BYTES_PER_SECOND = 4 << 20;
const NEWLINE = 10;

// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it removes
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)?|[^\P{Cc}\t]/gu;

interface Line {
  readonly id: number;
  /** The task that wrote it. */
  readonly component: string;
  readonly index: number;
  readonly isError: boolean;
  raw: string;
}

/** As a terminal would leave it: a carriage return starts over. */
export function shownText({ raw }: Line): string {
  const text = raw.replace(/\r+$/, "");
  return text.slice(text.lastIndexOf("\r") + 1).replace(TERMINAL_CODES, "");
}

function extended(raw: string, more: string): string {
  const text = raw + more;
  if (text.length <= MAX_LINE_CHARS) return text;
  const rewritten = text.slice(text.lastIndexOf("\r", text.length - 2) + 1);
  return rewritten.length > MAX_LINE_CHARS ? `${rewritten.slice(0, MAX_LINE_CHARS)}…` : rewritten;
}

export class LogBuffer {
  lines: Line[] = [];
  /** Why some output cannot be read. */
  missing: string | undefined;
  /** Whether all that was written before the reading began has come. */
  isCaughtUp = false;
  #count = 0;
  readonly #logs = new Map<string, { decoder: TextDecoder; unfinished?: Line | undefined }>();

  take(header: LogHeader, bytes: Uint8Array): void {
    if (header.type === "error") throw new ApiError(header.code, header.message);
    if (header.type === "missing") this.missing = header.message;
    if (header.type === "mark") {
      this.isCaughtUp = header.caughtUp;
      for (const key of header.finished) this.#logs.delete(key);
    }
    if (header.type !== "output") return;
    const { component, index, stream } = header;
    const log = this.#logs.get(header.log) ?? { decoder: new TextDecoder(), unfinished: undefined };
    this.#logs.set(header.log, log);
    const pieces = log.decoder.decode(bytes, { stream: true }).split("\n");
    for (const [at, piece] of pieces.entries()) {
      const isLast = at === pieces.length - 1;
      if (isLast && piece === "") break;
      const isError = stream === "stderr";
      const line = log.unfinished ?? { id: this.#count++, component, index, isError, raw: "" };
      if (!log.unfinished) this.lines.push(line);
      line.raw = extended(line.raw, piece);
      log.unfinished = isLast ? line : undefined;
    }
    if (this.lines.length > MAX_LINES) this.lines = this.lines.slice(-MAX_LINES);
  }
}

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
    if (header) buffer.take(header, rest.subarray(start, end));
    rest = rest.subarray(end);
  }
}

/** Resolves with true once the output is over, and with false if it has to be asked for again. */
export async function readLog(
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
      if (unread === "end") return true;
      if (pace.bytes > MAX_BYTES_PER_SECOND) break;
    }
    return false;
  } finally {
    reader?.cancel().catch(() => {});
  }
}
