/**
 * A journal in a JetStream stream. Every message is written with the expected last sequence, so a
 * takeover message fences the writer before it, and repeating a write cannot store it twice.
 */

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  DiscardPolicy,
  type JetStreamManager,
  jetstream,
  StorageType,
  type StreamState,
} from "@nats-io/jetstream";
import type { NatsConnection } from "@nats-io/transport-node";
import { toToken } from "../../protocol/address.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { messageOf } from "../log.ts";
import {
  type Journal,
  type JournalContents,
  type JournalWriter,
  type OpenedJournal,
  StorageFull,
} from "../ports.ts";
import { maxMessageBytes } from "./bus.ts";
import { checkReplicas } from "./connection.ts";
import {
  isConflict,
  isFull,
  isMissingStream,
  JETSTREAM_OPTIONS,
  type StoreOptions,
} from "./jetstream.ts";
import { decodePart, encodePart, PART_HEADER_BYTES, type Part, replay } from "./journal-format.ts";
import { StreamPublisher } from "./stream-publisher.ts";

const MAX_PART_BYTES = 256 << 10;
/** With parts of the largest size, this stays well under what a server buffers for a client. */
const READS_IN_FLIGHT = 64;
const RETRY_MS = 100;
const MAX_TAKEOVER_RACES = 64;
/** A server that is catching up may briefly deny confirmed writes; this often, it has lost them. */
const MAX_DENIALS = 50;
/** Then the failure is no passing one, and the caller gets to report it. */
const MAX_REFUSALS = 20;

export function natsJournal(
  connection: NatsConnection,
  name: string,
  options: StoreOptions,
): Journal {
  checkReplicas(connection, options.replicas);
  const client = jetstream(connection, JETSTREAM_OPTIONS);
  return {
    async open(term) {
      const manager = await client.jetstreamManager(false);
      return takeOver(new Stream(connection, manager, toToken(name), options), term);
    },
  };
}

/** Leaves its writer undisturbed. May throw if that compacts meanwhile. */
export async function readNatsJournal(
  connection: NatsConnection,
  name: string,
): Promise<JournalContents> {
  const manager = await jetstream(connection, JETSTREAM_OPTIONS).jetstreamManager(false);
  const stream = new Stream(connection, manager, toToken(name), { replicas: 1 });
  const state = await stream.state();
  const last = state && (await stream.last());
  if (!last) return { term: 0, snapshot: null, entries: [] };
  const from = Math.max(state.first_seq, 1);
  return { term: last.part.term, ...replay(stream.name, from, await stream.read(from, last.seq)) };
}

async function takeOver(stream: Stream, term: number): Promise<OpenedJournal | "fenced"> {
  const { first_seq: firstSeq, last_seq: knownSeq } = await stream.ensure();
  const writer = randomBytes(8).toString("hex");
  const payload = new Uint8Array();
  for (let races = 0; ; races++) {
    const last = await stream.last();
    if (last && last.part.term > term) return "fenced";
    const base = Math.max(last?.seq ?? 0, knownSeq);
    try {
      const takeover = {
        kind: "takeover",
        part: 0,
        parts: 1,
        term,
        base,
        writer,
        payload,
      } as const;
      await stream.publish(encodePart(takeover), base);
    } catch (error) {
      if (isConflict(error) && races < MAX_TAKEOVER_RACES) continue;
      throw error;
    }
    // Also what the last writer did not live to sync, as this one will act on it.
    await stream.sync();
    const from = Math.max(firstSeq, 1);
    const messages = await stream.read(from, base);
    // A successor's snapshot removes what was being read, which is no damage.
    if (messages.includes(null) && (await stream.last())?.part.writer !== writer) return "fenced";
    const contents = replay(stream.name, from, messages);
    return { ...contents, writer: new StreamWriter(stream, term, writer, base + 1) };
  }
}

/** Single attempts at what a journal needs of its stream. */
class Stream {
  readonly name: string;
  readonly connection: NatsConnection;
  readonly #subject: string;
  readonly #publisher: StreamPublisher;
  readonly #manager: JetStreamManager;
  readonly #options: StoreOptions;

  constructor(
    connection: NatsConnection,
    manager: JetStreamManager,
    token: string,
    options: StoreOptions,
  ) {
    this.name = `allot_journal_${token}`;
    this.connection = connection;
    this.#subject = `allot-journal.${token}`;
    this.#publisher = new StreamPublisher(connection, this.#subject);
    this.#manager = manager;
    this.#options = options;
  }

  async state(): Promise<StreamState | undefined> {
    try {
      return (await this.#manager.streams.info(this.name)).state;
    } catch (error) {
      if (isMissingStream(error)) return undefined;
      throw error;
    }
  }

  async ensure(): Promise<StreamState> {
    this.#options.files?.forget(this.name);
    const found = await this.state();
    if (found) return found;
    this.#options.files?.checkRoom(0);
    const created = this.#manager.streams.add({
      name: this.name,
      subjects: [this.#subject],
      storage: StorageType.File,
      num_replicas: this.#options.replicas,
      // Should someone give the stream a limit, it must refuse and not forget.
      discard: DiscardPolicy.New,
      allow_direct: true,
    });
    return (await created.catch(rethrowFull)).state;
  }

  async publish(bytes: Uint8Array, lastSequence: number): Promise<void> {
    this.#options.files?.checkRoom(bytes.length);
    await this.#publisher.publish(bytes, lastSequence).catch(rethrowFull);
  }

  async last(): Promise<{ seq: number; data: Uint8Array; part: Part } | undefined> {
    const message = await this.#manager.streams.getMessage(this.name, {
      last_by_subj: this.#subject,
    });
    if (!message) return undefined;
    const { seq, data } = message;
    return { seq, data, part: decodePart(data, this.name, seq) };
  }

  /** Reads by sequence, as a consumer might be placed on a server that has just died. */
  async read(firstSeq: number, lastSeq: number): Promise<(Uint8Array | null)[]> {
    const { direct, streams } = this.#manager;
    const messages = new Array<Uint8Array | null>(Math.max(0, lastSeq - firstSeq + 1)).fill(null);
    let next = firstSeq;
    const reader = async () => {
      while (next <= lastSeq) {
        const seq = next++;
        // Any replica may answer a direct read, but only the leader's "no" is final.
        const quick = await direct.getMessage(this.name, { seq }).catch(() => null);
        const message = quick ?? (await streams.getMessage(this.name, { seq }));
        messages[seq - firstSeq] = message?.data ?? null;
      }
    };
    await Promise.all(Array.from({ length: READS_IN_FLIGHT }, reader)).finally(() => {
      next = Infinity;
    });
    return messages;
  }

  async purgeBefore(seq: number): Promise<void> {
    // Without a filter, the server rewrites the block that holds the snapshot, and does not sync it.
    const filter = this.#options.files?.syncsItself() === false && { filter: this.#subject };
    await this.#manager.streams.purge(this.name, { seq, ...filter });
  }

  /** After a write, and before anyone is told of it. */
  async sync(): Promise<void> {
    // Not an error to try again after: the write is there, and would be stored twice.
    await this.#options.files?.sync(this.name).catch((error: unknown) => {
      throw new StorageUnreadable(`cannot sync the NATS stream ${this.name}: ${messageOf(error)}`);
    });
  }
}

function rethrowFull(error: unknown): never {
  throw isFull(error) ? new StorageFull(`no room in NATS: ${messageOf(error)}`) : error;
}

/** Its calls outlast restarts and elections: they return once the outcome is known. */
class StreamWriter implements JournalWriter {
  readonly #stream: Stream;
  readonly #term: number;
  readonly #id: string;
  /** Of the stream's last message, and of the last message of the last whole write. */
  #seq: number;
  #base: number;
  #over = false;

  constructor(stream: Stream, term: number, id: string, seq: number) {
    this.#stream = stream;
    this.#term = term;
    this.#id = id;
    this.#seq = this.#base = seq;
  }

  append(entry: Uint8Array): Promise<"stored" | "fenced"> {
    return this.#write("entry", entry);
  }

  async compact(snapshot: Uint8Array): Promise<"stored" | "fenced"> {
    const firstSeq = this.#seq + 1;
    const outcome = await this.#write("snapshot", snapshot);
    // Readers skip what precedes a snapshot, and the next purge makes up for one that fails.
    if (outcome === "stored") await this.#stream.purgeBefore(firstSeq).catch(() => {});
    return outcome;
  }

  async close(): Promise<void> {
    this.#over = true;
  }

  async #write(kind: Part["kind"], whole: Uint8Array): Promise<"stored" | "fenced"> {
    const room = maxMessageBytes(this.#stream.connection) - PART_HEADER_BYTES;
    const size = Math.min(MAX_PART_BYTES, room);
    const parts = Math.max(1, Math.ceil(whole.length / size));
    const [term, writer, base] = [this.#term, this.#id, this.#base];
    for (let part = 0; part < parts; part++) {
      const payload = whole.subarray(part * size, (part + 1) * size);
      const bytes = encodePart({ kind, part, parts, term, base, writer, payload });
      if (!(await this.#put(bytes))) return "fenced";
    }
    await this.#stream.sync();
    this.#base = this.#seq;
    return "stored";
  }

  async #put(bytes: Buffer): Promise<boolean> {
    let denials = 0;
    let refusals = 0;
    while (!this.#over) {
      try {
        await this.#stream.publish(bytes, this.#seq);
        this.#seq++;
        return true;
      } catch (error) {
        if (this.#stream.connection.isClosed()) throw error;
        // An earlier attempt may be what filled the store, so look even when it is full.
        const found = await this.#look(bytes);
        if (found === "stored") return true;
        if (found === "taken" || (found === "behind" && ++denials >= MAX_DENIALS)) break;
        const refused = found === "absent";
        if (refused && (error instanceof StorageFull || ++refusals >= MAX_REFUSALS)) throw error;
        await sleep(RETRY_MS);
      }
    }
    this.#over = true;
    return false;
  }

  /** What became of a write that was not confirmed. */
  async #look(bytes: Buffer): Promise<"stored" | "absent" | "taken" | "behind" | "unknown"> {
    try {
      const last = await this.#stream.last();
      if (!last || last.seq < this.#seq) return "behind";
      if (last.part.writer !== this.#id) return "taken";
      const landed = last.seq > this.#seq && bytes.equals(last.data);
      this.#seq = last.seq;
      return landed ? "stored" : "absent";
    } catch (error) {
      if (error instanceof StorageUnreadable) throw error;
      return isMissingStream(error) ? "behind" : "unknown";
    }
  }
}
