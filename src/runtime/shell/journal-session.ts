import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Input } from "../../actors/actor.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { type Logger, messageOf, throttledWarning } from "../log.ts";
import { type Journal, type JournalWriter, StorageFull } from "../ports.ts";
import { decodeEntry, decodeSnapshot, encodeEntry, encodeSnapshot } from "./records.ts";

/** Replaying less than this is quicker than keeping it short. */
export const MIN_BYTES_BETWEEN_SNAPSHOTS = 1 << 20;
/** Each entry is a read of its own in a replay, so many small ones count for more than their bytes. */
const ENTRY_COST_BYTES = 512;
/** Heartbeats go out between two slices of a replay. */
const REPLAY_SLICE_BYTES = 1 << 20;
const RETRY_MS = 200;
const TURN_MS = 5;

/** The shell, as its journal session sees it. Nothing is called once the session is closed. */
export interface SessionOwner {
  readonly log: Logger;
  deliver(input: Input): void;
  /** The oldest `writes` are durable. */
  stored(writes: number): void;
  fenced(term: number): void;
  snapshot(): unknown;
  fail(error: unknown): void;
}

/** One spell as a journal's writer: opening, group commit, retries and snapshots. */
export class JournalSession {
  readonly #owner: SessionOwner;
  readonly #term: number;
  readonly #warn: (fields: Record<string, unknown>) => void;
  readonly #closing = new AbortController();
  #writer: JournalWriter | undefined;
  /** Not yet durable, oldest first, including those of the append in flight. */
  readonly #writes: Uint8Array[] = [];
  #busy = true;
  #work: Promise<void>;
  /** The actor has been told something, and its answer must be in hand before the next append. */
  #awaitingStep = false;
  /** How many writes the last `stalled` named; undefined while there is room. */
  #stalledWrites: number | undefined;
  #bytesSinceSnapshot = 0;
  #snapshotBytes = 0;

  /** `after` is the end of the previous session, whose last write must not race the takeover. */
  constructor(journal: Journal, term: number, owner: SessionOwner, after: Promise<void>) {
    this.#owner = owner;
    this.#term = term;
    this.#warn = throttledWarning(owner.log, "the journal failed; trying again");
    this.#work = after.then(() => this.#open(journal)).catch(owner.fail);
  }

  write(records: Uint8Array): void {
    this.#writes.push(records);
  }

  /** Called after every step. */
  stepped(): void {
    this.#awaitingStep = false;
    if (this.#busy || this.#writes.length === 0 || !this.#writer) return;
    this.#busy = true;
    this.#work = this.#drain(this.#writer).catch(this.#owner.fail);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all([this.#closeWriter(), this.#work]);
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  async #closeWriter(): Promise<void> {
    await this.#writer?.close().catch((error: unknown) => {
      this.#owner.log.warn({ problem: messageOf(error) }, "could not close the journal");
    });
  }

  async #open(journal: Journal): Promise<void> {
    while (!this.#closed) {
      const opened = await journal.open(this.#term).catch((error) => this.#failed(error));
      if (opened === undefined) continue;
      if (opened === "fenced") return this.#fenced();
      this.#writer = opened.writer;
      if (this.#closed) return this.#closeWriter();
      const { snapshot, entries } = opened;
      this.#snapshotBytes = snapshot?.length ?? 0;
      for (const entry of entries) this.#bytesSinceSnapshot += entry.length + ENTRY_COST_BYTES;
      const records = await this.#decode(entries);
      if (this.#closed) return;
      const decoded = snapshot && decodeSnapshot(snapshot);
      // The actor's timers get a turn between this and its own reading, as both may be long.
      if ((snapshot?.length ?? 0) >= REPLAY_SLICE_BYTES) await sleep(TURN_MS);
      if (this.#closed) return;
      if (snapshot) this.#owner.log.info({ records: records.length }, "starting from a snapshot");
      this.#unstall();
      this.#tell({
        type: "opened",
        term: this.#term,
        snapshot: decoded,
        records,
      });
      this.#busy = false;
      return;
    }
  }

  async #decode(entries: readonly Uint8Array[]): Promise<unknown[]> {
    const records: unknown[][] = [];
    let bytes = 0;
    for (const entry of entries) {
      records.push(decodeEntry(entry, `journal entry ${records.length + 1}`));
      bytes += entry.length;
      if (bytes < REPLAY_SLICE_BYTES) continue;
      bytes = 0;
      await nextTurn();
      if (this.#closed) break;
    }
    return records.flat();
  }

  async #drain(writer: JournalWriter): Promise<void> {
    while (this.#writes.length > 0 && !this.#awaitingStep && !this.#closed) {
      const count = this.#writes.length;
      const entry = encodeEntry(this.#writes);
      // Only now does the actor's state stand for just what the journal is about to hold.
      const snapshot = this.#snapshotDue()
        ? encodeSnapshot(this.#owner.snapshot(), this.#snapshotBytes + 2 * this.#bytesSinceSnapshot)
        : undefined;
      try {
        if ((await writer.append(entry)) === "fenced") return this.#fenced();
      } catch (error) {
        await this.#failed(error);
        continue;
      }
      if (this.#closed) return;
      this.#writes.splice(0, count);
      this.#bytesSinceSnapshot += entry.length + ENTRY_COST_BYTES;
      this.#unstall();
      this.#owner.stored(count);
      if (snapshot && !this.#closed && (await this.#compact(writer, snapshot)) === "fenced") {
        return this.#fenced();
      }
    }
    this.#busy = false;
  }

  /** Waiting for as many bytes as the last snapshot took keeps the cost per record constant. */
  #snapshotDue(): boolean {
    const dueBytes = Math.max(MIN_BYTES_BETWEEN_SNAPSHOTS, this.#snapshotBytes);
    return this.#stalledWrites === undefined && this.#bytesSinceSnapshot > dueBytes;
  }

  /** A snapshot that fails costs nothing but replay time, so it waits for its next turn. */
  async #compact(writer: JournalWriter, snapshot: Uint8Array): Promise<string> {
    this.#bytesSinceSnapshot = 0;
    this.#snapshotBytes = snapshot.length;
    try {
      return await writer.compact(snapshot);
    } catch (error) {
      if (error instanceof StorageUnreadable) throw error;
      if (!this.#closed) this.#owner.log.warn({ problem: messageOf(error) }, "snapshot failed");
      return "skipped";
    }
  }

  /** Returns when it is time to try again. */
  async #failed(error: unknown): Promise<undefined> {
    if (this.#closed) return;
    if (error instanceof StorageUnreadable) throw error;
    this.#warn({ problem: messageOf(error) });
    if (error instanceof StorageFull && this.#stalledWrites !== this.#writes.length) {
      this.#stalledWrites = this.#writes.length;
      const unstored = decodeEntry(encodeEntry(this.#writes), "an unstored record");
      this.#tell({ type: "stalled", problem: error.message, unstored });
    }
    await sleep(RETRY_MS, undefined, { signal: this.#closing.signal }).catch(() => {});
  }

  #unstall(): void {
    if (this.#stalledWrites === undefined) return;
    this.#stalledWrites = undefined;
    this.#owner.deliver({ type: "unstalled" });
  }

  #tell(input: Input): void {
    this.#awaitingStep = true;
    this.#owner.deliver(input);
  }

  #fenced(): void {
    if (!this.#closed) this.#owner.fenced(this.#term);
  }
}
