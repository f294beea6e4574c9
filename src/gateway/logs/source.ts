/** Reads logs by offset, a chunk at a time: from their agents, or else from the store. */
import PQueue from "p-queue";
import { OUTPUT_MAX_AGE_MS } from "../../host/output/log-file.ts";
import { address } from "../../protocol/address.ts";
import { ensure } from "../../protocol/collections.ts";
import type { Answer } from "../../protocol/requests.ts";
import type { Attempt, LogChunk } from "../../protocol/views.ts";
import type { Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import type { StoredEnd, StoredOutput } from "./stored.ts";

/** Also the longest line that is kept whole among the lines of other tasks. */
export const CHUNK_BYTES = 256 << 10;

/** An agent may be restarting, and its output is worth waiting for. */
export const AGENT_PATIENCE_MS = 20_000;

/** After this, a whole copy in the store is as good. */
const SLOW_AGENT_MS = 1000;

/** Many tasks write a line each, and such logs are read many at once. */
export const SMALL_LOG_BYTES = 16 << 10;
const SMALL_READS_AT_ONCE = 64;
const READS_AT_ONCE = 4;

const NEWLINE = 10;

/** One stream of one attempt. */
export interface Log {
  readonly key: string;
  readonly framework: string;
  /** Whose job it is. */
  readonly user: string;
  readonly attempt: Attempt;
  readonly stream: "stdout" | "stderr";
}

/** Output that exists, or did, and cannot be had. The message is the same for all of one cause. */
export class Unreadable extends Error {
  /** Where the log can be read again, if only its first part is missing. */
  readonly start: number | undefined;

  constructor(cause: string, start?: number) {
    super(cause);
    this.start = start;
  }
}

/** One user's reads take turns at each agent, however many readers that user has. */
export class ReadTurns {
  readonly #queues = new Map<string, PQueue>();

  take<Result>(agentId: string, bytes: number, read: () => Promise<Result>): Promise<Result> {
    const concurrency = bytes <= SMALL_LOG_BYTES ? SMALL_READS_AT_ONCE : READS_AT_ONCE;
    const key = `${agentId} ${concurrency}`;
    const make = () => new PQueue({ concurrency }).on("idle", () => this.#queues.delete(key));
    return ensure(this.#queues, key, make).add(read);
  }
}

interface Sources {
  readonly requester: Requester;
  readonly readTurns: ReadTurns;
  readonly storedOutput: StoredOutput;
  readonly agentPatienceMs: number;
}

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
  readonly #sources: Sources;
  readonly #signal: AbortSignal;
  /** Until when each silent agent is taken to be so, so that its logs are not each waited for. */
  readonly #slowUntilMs = new Map<string, number>();
  readonly #goneUntilMs = new Map<string, number>();

  constructor(sources: Sources, signal: AbortSignal) {
    this.#sources = sources;
    this.#signal = signal;
  }

  /** For when the agent has been heard from. */
  trust({ attempt }: Log): void {
    this.#slowUntilMs.delete(attempt.agentId);
    this.#goneUntilMs.delete(attempt.agentId);
  }

  /** How much has been written so far. */
  async size(log: Log): Promise<number> {
    const chunk = await this.#ask(log, 0, 1, true);
    if (chunk && (chunk.size > 0 || log.attempt.endedAt === undefined)) return chunk.size;
    const size = (await this.#findCopy(log))?.size ?? chunk?.size;
    if (size === undefined) throw new Unreadable(silence(log));
    return size;
  }

  /** Exactly these bytes, which are known to have been written. */
  async read(log: Log, offset: number, end: number): Promise<Uint8Array> {
    const hasEnded = log.attempt.endedAt !== undefined;
    let chunk = await this.#ask(log, offset, end - offset, !hasEnded);
    if (!chunk?.bytes.length) {
      const copy = await this.#findCopy(log);
      const bytes = copy && offset >= copy.start && (await fromStore(copy.read(offset, end)));
      if (bytes && bytes.length === end - offset) return bytes;
      chunk ??= await this.#ask(log, offset, end - offset, true);
      if (!chunk?.bytes.length) {
        const starts = [chunk?.start, copy?.start].flatMap((at) => (at && at > offset ? at : []));
        const start = starts.length > 0 ? Math.min(...starts) : undefined;
        throw new Unreadable(chunk ? removal(log) : silence(log), start);
      }
    }
    const { bytes } = chunk;
    if (bytes.length === end - offset) return bytes;
    return Buffer.concat([bytes, await this.read(log, offset + bytes.length, end)]);
  }

  /** Where the last lines of the first `size` bytes start: 0, if they reach into a missing part. */
  async tailOffset(log: Log, size: number, lines: number): Promise<number> {
    if (lines === 0) return size;
    let left = lines;
    // The last byte either ends the last line or is part of it.
    for (let end = size - 1, first = 0; end > first; ) {
      const start = Math.max(first, end - CHUNK_BYTES);
      try {
        const bytes = await this.read(log, start, end);
        for (let at = bytes.length - 1; at >= 0; at--) {
          if (bytes[at] === NEWLINE && --left === 0) return start + at + 1;
        }
        end = start;
      } catch (error) {
        if (!(error instanceof Unreadable) || error.start === undefined) throw error;
        first = error.start;
      }
    }
    return 0;
  }

  #findCopy(log: Log): Promise<StoredEnd | undefined> {
    return fromStore(this.#sources.storedOutput.find(log));
  }

  /** Undefined if the agent is silent. */
  async #ask(log: Log, offset: number, maxBytes: number, isPatient: boolean) {
    const { requester, readTurns, agentPatienceMs } = this.#sources;
    const { agent, agentId } = log.attempt;
    const silent = isPatient ? this.#goneUntilMs : this.#slowUntilMs;
    const isSilent = (): boolean => performance.now() < (silent.get(agentId) ?? 0);
    const timeoutMs = isPatient ? agentPatienceMs : Math.min(SLOW_AGENT_MS, agentPatienceMs);
    const ask = async (): Promise<LogChunk | undefined> => {
      if (isSilent()) return undefined;
      const options = { timeoutMs, signal: this.#signal };
      const answer = await askAgent(requester, log, { offset, maxBytes }, options);
      if ("result" in answer) {
        this.trust(log);
        return answer.result;
      }
      const { code, message } = answer.refusal;
      if (code === "not-found") return { bytes: new Uint8Array(), size: 0 };
      // The gateway's own lack of room says nothing of the log: the reader may ask again.
      if (code === "full") throw new HttpError("unavailable", message);
      if (code !== "unavailable") throw new Unreadable(`agent ${agent}: ${message}`);
      for (const each of [silent, this.#slowUntilMs]) {
        each.set(agentId, performance.now() + agentPatienceMs);
      }
      return undefined;
    };
    return isSilent() ? undefined : readTurns.take(agentId, maxBytes, ask);
  }
}

const silence = ({ attempt }: Log): string => `agent ${attempt.agent} does not answer`;

function removal({ attempt }: Log): string {
  const isOld = Date.now() - (attempt.endedAt ?? Infinity) > OUTPUT_MAX_AGE_MS;
  return `agent ${attempt.agent} has removed it ${isOld ? "for its age" : "to make room"}`;
}

/** A store that fails is as one without the copy, as the agent may yet answer. */
function fromStore<Result>(reading: Promise<Result>): Promise<Result | undefined> {
  return reading.catch(() => undefined);
}

/** The whole lines of a chunk; all of it, if it is full and a single line. */
export function wholeLines(bytes: Uint8Array): Uint8Array {
  const end = bytes.lastIndexOf(NEWLINE) + 1;
  return end === 0 && bytes.length === CHUNK_BYTES ? bytes : bytes.subarray(0, end);
}
