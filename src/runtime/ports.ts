/** What a shell needs of the world. Every adapter of a port passes one contract test. */
import type { HostEffect, Input, LeaseState } from "../actors/actor.ts";
import type { Address } from "../protocol/address.ts";
import { StorageUnreadable } from "../protocol/stored-format.ts";

export interface Bus {
  /** May drop, repeat, delay and reorder, but delivers a payload whole or not at all. */
  publish(to: Address, from: Address, payload: Uint8Array): void;
  /** Returns a function that unsubscribes. */
  subscribe(to: Address, receive: (from: Address, payload: Uint8Array) => void): () => void;
  /** Where what is published can pile up: settles once that has left. Never rejects. */
  flush?(): Promise<void>;
  close(): Promise<void>;
}

/** An append-only log with one writer at a time. */
export interface Journal {
  /** Takes over from any writer of a term no higher than this one. */
  open(term: number): Promise<OpenedJournal | "fenced">;
}

export interface JournalContents {
  /** Of its latest writer. */
  readonly term: number;
  readonly snapshot: Uint8Array | null;
  /** Those appended after the snapshot, in order. */
  readonly entries: readonly Uint8Array[];
}

/** With damage, the contents are those that come before it. */
export interface Findings extends JournalContents {
  readonly damage: string | undefined;
}

/** A journal as tools see it, from beside its writer or while it has none. */
export interface MendableJournal {
  /** Disturbs no writer. One that compacts meanwhile may look like damage. */
  inspect(): Promise<Findings>;
  /** Copies all of it, damaged or not, into a new folder. */
  copyTo(dir: string): Promise<void>;
  /** Replaces whatever it holds, for a writer of any term. Returns where its mark belongs. */
  reset(snapshot: Uint8Array): Promise<{ generation: number; position: number }>;
}

export interface OpenedJournal extends Omit<JournalContents, "term"> {
  readonly writer: JournalWriter;
}

/** One call at a time. With no room, a call throws StorageFull and has stored nothing. */
export interface JournalWriter {
  /** Stores the entry whole or not at all. */
  append(entry: Uint8Array): Promise<"stored" | "fenced">;
  /** Replaces all that was appended so far. With `erases`, none of that may linger in a file. */
  compact(snapshot: Uint8Array, erases?: boolean): Promise<"stored" | "fenced">;
  close(): Promise<void>;
}

/** One value, changed by compare-and-set. Both calls throw when the store does not answer. */
export interface Lease {
  read(): Promise<LeaseState>;
  /** Returns the new revision, or null if `revision` is no longer the latest. */
  claim(revision: number, holder: string): Promise<number | null>;
}

/** Large values by name, shared by the whole cluster. A name is any text of up to 512 bytes. */
export interface Blobs {
  /** Stores it whole or not at all, in place of any other of that name. */
  put(name: string, bytes: AsyncIterable<Uint8Array>): Promise<void>;
  /** Null if there is none. Bytes come only as they are taken. Reading throws if it is damaged. */
  get(name: string): Promise<AsyncIterable<Uint8Array> | null>;
  /** Safe to repeat. */
  remove(name: string): Promise<void>;
  list(prefix: string): Promise<{ name: string; bytes: number; storedAt: number }[]>;
  /** Removes what broken uploads have left, which `list` does not show. `nowMs` is wall time. */
  sweep(nowMs: number): Promise<void>;
}

/** An upload that has not grown for this long was broken off. */
export const ABANDONED_UPLOAD_MS = 3_600_000;

/** The machine under an agent or an executor. */
export interface Host {
  /** Called once, before any effect. `deliver` may be called from within `perform`. */
  attach(deliver: (input: Input) => void): void;
  perform(effect: HostEffect): void;
  /** Stops watching. Ends no process. */
  close(): Promise<void>;
}

export class StorageFull extends Error {
  override readonly name = "StorageFull";
}

/** Something that was stored is gone, and only its owner may accept that. */
export class StorageDamaged extends StorageUnreadable {
  readonly problem: string;

  constructor(problem: string) {
    super(`${problem}. Put back a good copy, or run "allot repair" to go on with what is left.`);
    this.problem = problem;
  }
}

export function unlessDamaged({ term, snapshot, entries, damage }: Findings): JournalContents {
  if (damage !== undefined) throw new StorageDamaged(damage);
  return { term, snapshot, entries };
}
