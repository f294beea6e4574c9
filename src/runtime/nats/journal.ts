/**
 * A journal in a JetStream stream. Every message is written with the expected last sequence, so a
 * takeover message fences the writer before it, and repeating a write cannot store it twice.
 */

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { NatsConnection } from "@nats-io/transport-node";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { type Mark, type MarkWriter, shortfall } from "../mark.ts";
import {
  type Findings,
  type Journal,
  type JournalContents,
  type JournalWriter,
  type OpenedJournal,
  StorageDamaged,
  StorageFull,
  unlessDamaged,
} from "../ports.ts";
import { maxMessageBytes } from "./bus.ts";
import { checkReplicas } from "./connection.ts";
import { isConflict, isMissingStream, type StoreOptions } from "./jetstream.ts";
import { encodePart, PART_HEADER_BYTES, type Part, replay } from "./journal-format.ts";
import { type Extent, Stream } from "./stream.ts";

const MAX_PART_BYTES = 256 << 10;
/** The most that the server keeps in one file. */
const BLOCK_BYTES = 8 << 20;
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
  mark?: Mark,
): Journal {
  checkReplicas(connection, options.replicas);
  return {
    async open(term) {
      const stream = await Stream.of(connection, name, options);
      return stream.fromSoundReplica(() => takeOver(stream, term, mark));
    },
  };
}

/** Leaves its writer undisturbed. May throw if that compacts meanwhile. */
export async function readNatsJournal(
  connection: NatsConnection,
  name: string,
): Promise<JournalContents> {
  return unlessDamaged(await inspect(await Stream.of(connection, name, { replicas: 1 })));
}

/** The mark is read first, as a writer may move both. */
async function measure(stream: Stream, mark?: Mark): Promise<[Extent | undefined, string?]> {
  const marked = mark?.salvage();
  const extent = await stream.extent();
  const lost = marked && shortfall(marked, extent && { ...extent, position: extent.last });
  return lost ? [extent, `${stream.place} ${lost}`] : [extent];
}

function contentsOf(stream: Stream, first: number, messages: readonly (Uint8Array | null)[]) {
  const { missingSeq, ...contents } = replay(stream.name, first, messages);
  const damage = missingSeq ? `message ${missingSeq} of ${stream.place} is missing` : undefined;
  return { ...contents, damage };
}

export async function inspect(stream: Stream, mark?: Mark): Promise<Findings> {
  const [extent, lost] = await measure(stream, mark);
  const { first = 1, last = 0 } = extent ?? {};
  const term = (extent && (await stream.last()))?.part?.term ?? 0;
  const contents = contentsOf(stream, first, await stream.read(first, last));
  return { ...contents, term, damage: lost ?? contents.damage };
}

async function takeOver(
  stream: Stream,
  term: number,
  mark: Mark | undefined,
): Promise<OpenedJournal | "fenced"> {
  mark?.read();
  const [, lost] = await measure(stream, mark);
  if (lost) throw new StorageDamaged(lost);
  const { first, last: knownSeq, generation } = await stream.ensure();
  for (let races = 0; ; races++) {
    const last = await stream.last();
    if ((last?.part?.term ?? 0) > term) return "fenced";
    const base = Math.max(last?.seq ?? 0, knownSeq);
    const writer = await beginWriting(stream, term, base).catch((error: unknown) => {
      if (!isConflict(error) || races === MAX_TAKEOVER_RACES) throw error;
    });
    if (!writer) continue;
    const messages = await stream.read(first, base);
    // A successor's snapshot removes what was being read, which is no damage.
    if (messages.includes(null) && (await stream.last())?.part?.writer !== writer.id)
      return "fenced";
    const { snapshot, entries } = unlessDamaged({ term, ...contentsOf(stream, first, messages) });
    writer.marking = mark?.set({ generation, position: writer.position, term });
    return { snapshot, entries, writer };
  }
}

/** Fences every other writer, if `base` is the stream's last message. */
export async function beginWriting(stream: Stream, term: number, base: number) {
  const writer = randomBytes(8).toString("hex");
  const takeover = { part: 0, parts: 1, term, base, writer, payload: new Uint8Array() };
  await stream.publish(encodePart({ kind: "takeover", ...takeover }), base);
  // Also what the last writer did not live to sync, as this one will act on it.
  await stream.sync();
  return new StreamWriter(stream, term, writer, base + 1);
}

/** Its calls outlast restarts and elections: they return once the outcome is known. */
class StreamWriter implements JournalWriter {
  readonly #stream: Stream;
  readonly #term: number;
  readonly id: string;
  /** Of the stream's last message, and of the last message of the last whole write. */
  #seq: number;
  #base: number;
  #over = false;
  marking: MarkWriter | undefined;

  constructor(stream: Stream, term: number, id: string, seq: number) {
    this.#stream = stream;
    this.#term = term;
    this.id = id;
    this.#seq = this.#base = seq;
  }

  get position(): number {
    return this.#base;
  }

  append(entry: Uint8Array): Promise<"stored" | "fenced"> {
    return this.#write("entry", entry);
  }

  async compact(snapshot: Uint8Array, erases = false): Promise<"stored" | "fenced"> {
    if (erases) await this.#fillBlock();
    const firstSeq = this.#seq + 1;
    const outcome = await this.#write("snapshot", snapshot);
    // Readers skip what precedes a snapshot, and the next purge makes up for one that fails.
    if (outcome === "stored") await this.#stream.purgeBefore(firstSeq).catch(() => {});
    return outcome;
  }

  async close(): Promise<void> {
    this.#over = true;
    this.marking?.close();
  }

  /** A purge deletes only whole files, so this ends the present one with parts that readers skip. */
  async #fillBlock(): Promise<void> {
    await this.#write("takeover", new Uint8Array(BLOCK_BYTES)).catch((error: unknown) => {
      if (!(error instanceof StorageFull)) throw error;
    });
  }

  async #write(kind: Part["kind"], whole: Uint8Array): Promise<"stored" | "fenced"> {
    const room = maxMessageBytes(this.#stream.connection) - PART_HEADER_BYTES;
    const size = Math.min(MAX_PART_BYTES, room);
    const parts = Math.max(1, Math.ceil(whole.length / size));
    const [term, writer, base] = [this.#term, this.id, this.#base];
    for (let part = 0; part < parts; part++) {
      const payload = whole.subarray(part * size, (part + 1) * size);
      const bytes = encodePart({ kind, part, parts, term, base, writer, payload });
      if (!(await this.#put(bytes))) return "fenced";
    }
    await this.#stream.sync();
    this.#base = this.#seq;
    this.marking?.advance(this.#base);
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
      const last = await this.#stream.last(this.#seq);
      if (!last || last.seq < this.#seq) return "behind";
      if (!last.isAllForeign && last.part?.writer !== this.id) return "taken";
      const { partSeq = 0, data } = last;
      const landed = partSeq > this.#seq && data !== undefined && bytes.equals(data);
      this.#seq = last.seq;
      return landed ? "stored" : "absent";
    } catch (error) {
      if (error instanceof StorageUnreadable) throw error;
      return isMissingStream(error) ? "behind" : "unknown";
    }
  }
}
