/**
 * An agent's images. `HEX/` holds one's record, its manifest and its `root/`, and `HEX.tar.gz` is
 * what other agents are served. What a user has sent is kept alike, with an empty root and a plain tar.
 * Whatever is called `scrap-*` is being made or removed.
 */

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describeBytes } from "../../images/limits.ts";
import { decodeManifest, hexOf, type Manifest, secretOfManifest } from "../../images/manifest.ts";
import type { UnpackedImage } from "../../protocol/process.ts";
import type { Stored } from "../../protocol/stored-format.ts";
import { NewerFormat } from "../../protocol/stored-format.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { cachedImageFormat } from "../folder/formats.ts";
import { orUndefined } from "../system/errors.ts";
import { bootId } from "../system/processes.ts";
import { digestsIn } from "./folder.ts";

const MAX_CACHED_IMAGES = 1000;
/** By then the kernel has written most of it by itself. */
const SYNC_AFTER_MS = 60_000;
const NOTE_USE_MS = 60_000;
const SCRAP = "scrap-";

interface Held {
  readonly image: UnpackedImage;
  readonly bytes: number;
  readonly secret: string | undefined;
  usedAtMs: number;
  notedAtMs: number;
}

interface CacheOptions {
  readonly folder: string;
  readonly maxBytes: number;
  readonly log: Logger;
  isInUse(digest: string): boolean;
  evicted(digest: string): void;
}

/** Room for one image, until it is kept or given up. */
export interface Draft {
  readonly rootDir: string;
  keep(manifestBytes: Buffer): Promise<UnpackedImage>;
  giveUp(): Promise<void>;
}

export class Cache {
  readonly #options: CacheOptions;
  readonly #boot = bootId();
  readonly #held = new Map<string, Held>();
  readonly #reserved = new Map<string, number>();
  /** Left by a newer release, and left alone. */
  readonly #unreadable = new Map<string, Error>();
  readonly #timers = new Set<NodeJS.Timeout>();
  #removals: Promise<unknown> = Promise.resolve();

  constructor(options: CacheOptions) {
    this.#options = options;
    const { folder, log } = options;
    for (const name of readdirSync(folder)) {
      if (name.startsWith(SCRAP)) this.#remove(join(folder, name));
    }
    for (const digest of digestsIn(folder)) {
      try {
        this.#adopt(digest);
      } catch (error) {
        log.warn({ digest, problem: messageOf(error) }, "cannot use a cached image");
        if (error instanceof NewerFormat) this.#unreadable.set(digest, error);
        else this.#discard(digest);
      }
    }
    const names = new Set(readdirSync(folder));
    for (const name of names) {
      const hex = /^([0-9a-f]{64})\.tar\.gz$/.exec(name)?.[1];
      if (hex !== undefined && !names.has(hex)) rmSync(join(folder, name));
    }
  }

  has(digest: string): boolean {
    return this.#held.has(digest);
  }

  use(digest: string): UnpackedImage | undefined {
    const problem = this.#unreadable.get(digest);
    if (problem) throw problem;
    const held = this.#held.get(digest);
    if (held === undefined) return undefined;
    if (!existsSync(held.image.rootDir)) {
      // Someone has freed the disk by hand.
      this.#discard(digest);
      return undefined;
    }
    const now = new Date();
    held.usedAtMs = performance.timeOrigin + performance.now();
    if (held.usedAtMs - held.notedAtMs >= NOTE_USE_MS) {
      held.notedAtMs = held.usedAtMs;
      // Only the order of eviction after a restart depends on it.
      utimes(this.#dirOf(digest), now, now).catch(() => {});
    }
    return held.image;
  }

  secretOf(digest: string): string | undefined {
    return this.#held.get(digest)?.secret;
  }

  archiveOf(digest: string): string {
    return `${this.#dirOf(digest)}.tar.gz`;
  }

  manifestOf(digest: string): Buffer {
    return readFileSync(join(this.#dirOf(digest), "manifest.json"));
  }

  /** Evicts what was used longest ago, and nothing if that would not be enough. */
  async draft(digest: string, manifest: Manifest): Promise<Draft> {
    for (const victim of this.#victimsFor(sizeOf(manifest))) {
      this.#discard(victim);
      this.#options.evicted(victim);
    }
    const scrap = this.#newScrap();
    const rootDir = join(scrap, "root");
    mkdirSync(rootDir, { recursive: true });
    this.#reserved.set(digest, sizeOf(manifest));
    await this.#removals;
    return {
      rootDir,
      keep: async (manifestBytes) => {
        await writeFile(join(scrap, "manifest.json"), manifestBytes);
        writeRecord(scrap, { unsyncedIn: this.#boot });
        renameSync(scrap, this.#dirOf(digest));
        this.#reserved.delete(digest);
        return this.#adopt(digest);
      },
      giveUp: async () => {
        this.#remove(scrap);
        this.#remove(this.archiveOf(digest));
        await this.#removals;
        this.#reserved.delete(digest);
      },
    };
  }

  async close(): Promise<void> {
    this.#timers.forEach(clearTimeout);
    await this.#removals;
  }

  #victimsFor(needed: number): string[] {
    const { maxBytes, isInUse } = this.#options;
    const sizes = [...this.#reserved.values(), ...[...this.#held.values()].map((it) => it.bytes)];
    let over = sizes.reduce((sum, bytes) => sum + bytes, needed - maxBytes);
    const victims: string[] = [];
    const fits = (): boolean => over <= 0 && sizes.length - victims.length < MAX_CACHED_IMAGES;
    const oldestFirst = [...this.#held].sort(([, a], [, b]) => a.usedAtMs - b.usedAtMs);
    for (const [digest, { bytes }] of oldestFirst) {
      if (fits() || isInUse(digest)) continue;
      victims.push(digest);
      over -= bytes;
    }
    if (fits()) return victims;
    const cache = `the agent's cache of ${describeBytes(maxBytes)}`;
    const problem = needed > maxBytes ? `more than ${cache}` : `and images in use fill ${cache}`;
    throw new Error(`it needs ${describeBytes(needed)}, ${problem}`);
  }

  #adopt(digest: string): UnpackedImage {
    const dir = this.#dirOf(digest);
    const path = join(dir, "record.json");
    const { unsyncedIn } = parseStored(cachedImageFormat, readFileSync(path, "utf8"), path);
    if (unsyncedIn !== undefined && unsyncedIn !== this.#boot) {
      throw new Error("the machine went down before it was surely on the disk");
    }
    const bytes = this.manifestOf(digest);
    const manifest = decodeManifest(digest, bytes);
    const { env, workingDir, command } = manifest;
    const image = { rootDir: join(dir, "root"), env, workingDir, command };
    // Throws if someone has removed it.
    statSync(image.rootDir);
    const usedAtMs = statSync(dir).mtimeMs;
    const secret = secretOfManifest(bytes);
    const held = { image, secret, bytes: sizeOf(manifest), usedAtMs, notedAtMs: usedAtMs };
    this.#held.set(digest, held);
    if (unsyncedIn !== undefined) this.#syncLater(digest, held);
    return image;
  }

  /** Syncing each file as it is unpacked would keep its first task waiting. */
  #syncLater(digest: string, held: Held): void {
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      execFile("sync", ["-f", this.#options.folder], (error) => {
        if (error || this.#held.get(digest) !== held) return;
        orUndefined(() => writeRecord(this.#dirOf(digest), {}));
      });
    }, SYNC_AFTER_MS).unref();
    this.#timers.add(timer);
  }

  #discard(digest: string): void {
    const scrap = this.#newScrap();
    this.#held.delete(digest);
    orUndefined(() => renameSync(this.#dirOf(digest), scrap));
    orUndefined(() => renameSync(this.archiveOf(digest), `${scrap}.tar.gz`));
    this.#remove(scrap);
    this.#remove(`${scrap}.tar.gz`);
  }

  #remove(path: string): void {
    this.#removals = this.#removals
      .then(() => rm(path, { recursive: true, force: true }))
      .catch((err: unknown) => this.#options.log.warn({ err, path }, "cannot remove an image"));
  }

  #dirOf(digest: string): string {
    return join(this.#options.folder, hexOf(digest));
  }

  #newScrap(): string {
    return join(this.#options.folder, SCRAP + randomUUID());
  }
}

function sizeOf({ bytes, diskBytes }: Manifest): number {
  return bytes + diskBytes;
}

function writeRecord(dir: string, record: Stored<typeof cachedImageFormat>): void {
  replaceFileSync(join(dir, "record.json"), storedText(cachedImageFormat, record), {
    sync: "nothing",
  });
}
