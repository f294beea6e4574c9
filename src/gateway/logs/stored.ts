/** Finds the ends of logs in the cluster's store, for when their agents cannot give them. */
import PQueue from "p-queue";
import { nameOfTask } from "../../host/folder/layout.ts";
import {
  indexOfPack,
  MAX_PACK_BYTES,
  OUTPUT_PREFIX,
  type Packed,
  packPrefix,
  parsePackName,
} from "../../host/output/pack.ts";
import { partitionPoint } from "../../protocol/collections.ts";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import type { Attempt } from "../../protocol/views.ts";
import type { Blobs } from "../../runtime/ports.ts";
import { retry } from "../../runtime/retry.ts";

/** Those that were begun this near to a task's end are searched, and this many on each side. */
const NEAR_MS = 1000;
const MORE_PACKS = 4;
const READS_AT_ONCE = 2;
const MAX_READS = 3;
const REREAD_MS = 100;
const LISTING_MS = 2000;
const MAX_CACHED_BYTES = 16 << 20;
const MAX_CACHED_LOGS = 100_000;
const NEWLINE = 10;

interface Listed {
  readonly name: string;
  readonly bytes: number;
  readonly firstEndedAt: number;
}

interface Wanted {
  readonly framework: string;
  readonly user: string;
  readonly attempt: Attempt;
  readonly stream: string;
}

/** The last bytes of a log of `size`. */
export interface StoredEnd {
  readonly size: number;
  readonly start: number;
  read(offset: number, end: number): Promise<Uint8Array>;
}

/** Values that were lately asked for, up to a total weight. */
class Recent<Value> {
  readonly #entries = new Map<string, { value: Promise<Value>; weight: number }>();
  readonly #limit: number;
  readonly #weigh: (value: Value) => number;
  #weight = 0;

  constructor(limit: number, weigh: (value: Value) => number) {
    this.#limit = limit;
    this.#weigh = weigh;
  }

  get(key: string, load: () => Promise<Value>): Promise<Value> {
    const known = this.#entries.get(key);
    if (known) return known.value;
    const entry = { value: load(), weight: 0 };
    this.#entries.set(key, entry);
    const loaded = (value: Value): void => {
      entry.weight = 1 + this.#weigh(value);
      this.#weight += entry.weight;
      for (const [oldest, { weight }] of this.#entries) {
        if (this.#weight <= this.#limit) break;
        if (weight > 0) this.#entries.delete(oldest);
        this.#weight -= weight;
      }
    };
    entry.value.then(loaded, () => this.#entries.delete(key));
    return entry.value;
  }
}

/** One for the gateway, so that its readers share what it holds. */
export class StoredOutput {
  readonly #blobs: Blobs;
  readonly #reads = new PQueue({ concurrency: READS_AT_ONCE });
  readonly #indexes = new Recent<Map<string, Packed>>(MAX_CACHED_LOGS, ({ size }) => size);
  readonly #packs = new Recent<Buffer>(MAX_CACHED_BYTES, ({ length }) => length);
  #listing: { readonly packs: Promise<Listed[]>; untilMs: number } | undefined;

  constructor(blobs: Blobs) {
    this.#blobs = blobs;
  }

  async find({ framework, user, attempt, stream }: Wanted): Promise<StoredEnd | undefined> {
    const prefix = packPrefix(attempt.agentId, user);
    const log = `${nameOfTask({ framework, task: attempt.id })}.${stream}`;
    const own = (await this.#list()).filter(({ name }) => name.startsWith(prefix));
    for (const { name, bytes } of likeliest(own, attempt.endedAt)) {
      // A pack that is stored again has grown.
      const key = `${name} ${bytes}`;
      const index = await this.#indexes.get(key, () => this.#readIndex(name));
      const found = index.get(log);
      if (!found) continue;
      const start = found.size - found.length;
      const read = async (offset: number, end: number): Promise<Uint8Array> => {
        const pack = await this.#packs.get(`${key} ${index.size}`, () => this.#read(name, true));
        const at = pack.indexOf(NEWLINE) + 1 + found.at - start;
        // Copied, so that a stalled reader does not hold the whole pack.
        return new Uint8Array(pack.subarray(at + offset, at + end));
      };
      return { size: found.size, start, read };
    }
    return undefined;
  }

  /** In order of time. */
  #list(): Promise<Listed[]> {
    if (this.#listing && performance.now() < this.#listing.untilMs) return this.#listing.packs;
    const list = async (): Promise<Listed[]> =>
      (await this.#blobs.list(OUTPUT_PREFIX))
        .filter(({ bytes }) => bytes <= MAX_PACK_BYTES)
        .map(({ name, bytes }) => ({ name, bytes, ...parsePackName(name) }))
        .sort((a, b) => a.firstEndedAt - b.firstEndedAt);
    const listing = { packs: list(), untilMs: Infinity };
    const expire = (): void => {
      listing.untilMs = performance.now() + LISTING_MS;
    };
    listing.packs.then(expire, expire);
    this.#listing = listing;
    return listing.packs;
  }

  async #readIndex(name: string): Promise<Map<string, Packed>> {
    const start = await this.#read(name, false);
    return start.length > 0 ? indexOfPack(start, name) : new Map();
  }

  /** All of it, or only its first line. Empty if it has been removed. */
  #read(name: string, isWhole: boolean): Promise<Buffer> {
    const read = async (): Promise<Buffer> => {
      const parts: Uint8Array[] = [];
      let bytes = 0;
      for await (const part of (await this.#blobs.get(name)) ?? []) {
        parts.push(part);
        bytes += part.length;
        if (bytes > MAX_PACK_BYTES) throw new StorageUnreadable(`${name} is too large`);
        if (!isWhole && part.includes(NEWLINE)) break;
      }
      return Buffer.concat(parts);
    };
    // Its agent may be storing it again just now.
    return retry(
      () => this.#reads.add(read),
      (_, reads) => (reads < MAX_READS ? REREAD_MS : undefined),
    );
  }
}

/** A task's pack was begun as it ended, or is the last before that. The others are for odd clocks. */
function likeliest(packs: readonly Listed[], endedAt = Infinity): Listed[] {
  const countUpTo = (time: number) => partitionPoint(packs, (pack) => pack.firstEndedAt <= time);
  const [from, at, to] = [-NEAR_MS, 0, NEAR_MS].map((ms) => countUpTo(endedAt + ms));
  const earlier = packs.slice(Math.max(0, (from ?? 0) - MORE_PACKS), at).reverse();
  return [...earlier, ...packs.slice(at, (to ?? 0) + MORE_PACKS)];
}
