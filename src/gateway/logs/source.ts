/** Reads the files that agents keep, by offset, so that nothing is held beyond one chunk. */
import { address } from "../../protocol/address.ts";
import type { Answer } from "../../protocol/requests.ts";
import type { Attempt, LogChunk } from "../../protocol/views.ts";
import type { Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";

/** Also the longest line that is kept whole among the lines of other tasks. */
export const CHUNK_BYTES = 256 << 10;

/** An agent may be restarting, and its output is worth waiting for. */
export const AGENT_PATIENCE_MS = 20_000;

const NEWLINE = 10;

/** One stream of one attempt. */
export interface Log {
  readonly key: string;
  readonly framework: string;
  readonly attempt: Attempt;
  readonly stream: "stdout" | "stderr";
}

/** Output that exists, or did, and cannot be had. The message is the same for all of one cause. */
export class Unreadable extends Error {}

export function askAgent(
  requester: Requester,
  { framework, attempt, stream }: Log,
  range: { offset: number; maxBytes: number; waitMs?: number },
  options: { timeoutMs?: number; signal: AbortSignal },
): Promise<Answer<LogChunk>> {
  const { timeoutMs = ANSWER_TIMEOUT_MS + (range.waitMs ?? 0), signal } = options;
  return requester.request(
    address("logs", attempt.agentId),
    { type: "readLog", framework, task: attempt.id, stream, ...range },
    { timeoutMs, signal },
  );
}

export class LogSource {
  readonly #requester: Requester;
  readonly #signal: AbortSignal;
  readonly #patienceMs: number;
  /** Until when each silent agent is taken to be gone, so that its logs are not each waited for. */
  readonly #silentUntilMs = new Map<string, number>();

  constructor(requester: Requester, signal: AbortSignal, patienceMs: number) {
    this.#requester = requester;
    this.#signal = signal;
    this.#patienceMs = patienceMs;
  }

  /** For when the agent has been heard from. */
  trust({ attempt }: Log): void {
    this.#silentUntilMs.delete(attempt.agentId);
  }

  /** How much has been written so far. */
  async size(log: Log): Promise<number> {
    return (await this.#ask(log, 0, 1)).size;
  }

  /** Exactly these bytes, which are known to have been written. */
  async read(log: Log, offset: number, end: number): Promise<Uint8Array> {
    const { bytes } = await this.#ask(log, offset, end - offset);
    if (bytes.length === end - offset) return bytes;
    if (bytes.length > 0) {
      return Buffer.concat([bytes, await this.read(log, offset + bytes.length, end)]);
    }
    throw new Unreadable(`some output is no longer kept on agent ${log.attempt.agent}`);
  }

  /** Where the last lines of the first `size` bytes start. */
  async tailOffset(log: Log, size: number, lines: number): Promise<number> {
    if (lines === 0) return size;
    let left = lines;
    // The last byte either ends the last line or is part of it.
    for (let end = size - 1; end > 0; end -= CHUNK_BYTES) {
      const start = Math.max(0, end - CHUNK_BYTES);
      const bytes = await this.read(log, start, end);
      for (let at = bytes.length - 1; at >= 0; at--) {
        if (bytes[at] === NEWLINE && --left === 0) return start + at + 1;
      }
    }
    return 0;
  }

  async #ask(log: Log, offset: number, maxBytes: number): Promise<LogChunk> {
    const { agent, agentId } = log.attempt;
    if (performance.now() >= (this.#silentUntilMs.get(agentId) ?? 0)) {
      const options = { timeoutMs: this.#patienceMs, signal: this.#signal };
      const answer = await askAgent(this.#requester, log, { offset, maxBytes }, options);
      if ("result" in answer) return answer.result;
      const { code, message } = answer.refusal;
      if (code === "not-found") return { bytes: new Uint8Array(), size: 0 };
      // The gateway's own lack of room says nothing of the log: the reader may ask again.
      if (code === "full") throw new HttpError("unavailable", message);
      if (code !== "unavailable") throw new Unreadable(`agent ${agent}: ${message}`);
      this.#silentUntilMs.set(agentId, performance.now() + this.#patienceMs);
    }
    throw new Unreadable(`some output cannot be read, as agent ${agent} does not answer`);
  }
}

/** The whole lines of a chunk; all of it, if it is full and a single line. */
export function wholeLines(bytes: Uint8Array): Uint8Array {
  const end = bytes.lastIndexOf(NEWLINE) + 1;
  return end === 0 && bytes.length === CHUNK_BYTES ? bytes : bytes.subarray(0, end);
}
