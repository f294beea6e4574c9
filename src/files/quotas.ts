/** Holds each user's files to a quota. Each master counts for itself, from a recent listing. */
import { describeBytes } from "../images/limits.ts";
import { ensure } from "../protocol/collections.ts";
import type { FilesInUse } from "../protocol/files.ts";
import { type Blobs, StorageFull } from "../runtime/ports.ts";
import { type Listed, removeUnused } from "./expiry.ts";
import { FILES_PREFIX, userOf } from "./names.ts";

const DEFAULT_QUOTA_BYTES = 20 * 2 ** 30;
/** The least that a blob counts for, which bounds how many there are. */
const MIN_CHARGE_BYTES = 256 << 10;
const LISTING_MS = 60_000;
/** For a user at the quota it lists sooner, but for at most this part of the time. */
const MAX_BUSY_SHARE = 1 / 10;

export interface QuotaOptions {
  readonly blobs: Blobs;
  readonly quotaBytes?: number | undefined;
  inUse(): Promise<FilesInUse>;
  /** Whether the store's disk has no more to spare. */
  readonly isDiskLow?: (() => boolean) | undefined;
}

const chargeOf = (bytes: number): number => bytes && Math.max(bytes, MIN_CHARGE_BYTES);

class Account {
  readonly blobs = new Map<string, Listed[number]>();
  bytes = 0;

  /** Without `blob`, it is gone. */
  set(name: string, blob?: Listed[number]): void {
    this.bytes += chargeOf(blob?.bytes ?? 0) - this.chargeFor(name);
    if (blob) this.blobs.set(name, blob);
    else this.blobs.delete(name);
  }

  chargeFor(name: string): number {
    return chargeOf(this.blobs.get(name)?.bytes ?? 0);
  }
}

export class Quotas {
  readonly #options: QuotaOptions;
  readonly #quotaBytes: number;
  /** By user: what is on its way into the store. */
  readonly #arriving = new Map<string, number>();
  #accounts = new Map<string, Account>();
  #listing: Promise<void> | undefined;
  /** What has been stored since that listing began, and so may be missing from it. */
  #meanwhile: Listed = [];
  #listed = { atMs: -Infinity, tookMs: 0 };

  constructor(options: QuotaOptions) {
    this.#options = options;
    this.#quotaBytes = options.quotaBytes ?? DEFAULT_QUOTA_BYTES;
  }

  /** As `Blobs.put`, for one of a user's files. Throws StorageFull as soon as it cannot fit. */
  async put(name: string, bytes: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    const user = userOf(name);
    let size = 0;
    const grow = (to: number): void => {
      const arriving = (this.#arriving.get(user) ?? 0) + chargeOf(to) - chargeOf(size);
      this.#arriving.set(user, arriving);
      size = to;
    };
    const check = (): Promise<void> => this.check(user, 0, name);
    async function* counted(): AsyncGenerator<Uint8Array> {
      for await (const chunk of bytes) {
        grow(size + chunk.length);
        await check();
        yield chunk;
      }
    }
    try {
      await this.#options.blobs.put(name, counted());
      const blob = { name, bytes: size, storedAt: Date.now() };
      this.#accountOf(user).set(name, blob);
      if (this.#listing) this.#meanwhile.push(blob);
    } finally {
      grow(0);
    }
  }

  async remove(name: string): Promise<void> {
    await this.#options.blobs.remove(name);
    this.#accountOf(userOf(name)).set(name);
  }

  /** Throws StorageFull unless so many more bytes fit, once the blob `replaced` has gone. */
  async check(user: string, bytes: number, replaced = ""): Promise<void> {
    const { blobs, inUse, isDiskLow } = this.#options;
    if (isDiskLow?.()) throw new StorageFull("the disk of the cluster's store is nearly full");
    const excess = (): number => {
      const account = this.#accountOf(user);
      const held = account.bytes - account.chargeFor(replaced) + (this.#arriving.get(user) ?? 0);
      return held + bytes - this.#quotaBytes;
    };
    await this.#listIfOlder(LISTING_MS);
    if (excess() <= 0) return;
    await this.#listIfOlder(this.#listed.tookMs / MAX_BUSY_SHARE);
    if (bytes <= this.#quotaBytes) {
      const own = [...this.#accountOf(user).blobs.values()];
      const gone = await removeUnused(blobs, own, inUse, { bytes: excess(), nowMs: Date.now() });
      for (const name of gone) this.#accountOf(user).set(name);
    }
    if (excess() <= 0) return;
    const quota = `the files of ${user} would pass their quota of ${describeBytes(this.#quotaBytes)}`;
    throw new StorageFull(`${quota}: free some with \`allot fetch JOB --remove\``);
  }

  #accountOf(user: string): Account {
    return ensure(this.#accounts, user, () => new Account());
  }

  async #listIfOlder(ageMs: number): Promise<void> {
    const beganMs = performance.now();
    if (beganMs - this.#listed.atMs < ageMs) return;
    const list = async (): Promise<void> => {
      const listed = await this.#options.blobs.list(FILES_PREFIX);
      this.#accounts = new Map();
      for (const blob of [...listed, ...this.#meanwhile]) {
        this.#accountOf(userOf(blob.name)).set(blob.name, blob);
      }
      this.#listed = { atMs: performance.now(), tookMs: performance.now() - beganMs };
    };
    this.#listing ??= list().finally(() => {
      this.#listing = undefined;
      this.#meanwhile = [];
    });
    await this.#listing;
  }
}
