/** The gateway's half of `--send`: it checks a tar as it streams into the store. */
import { createHash, randomBytes } from "node:crypto";
import { Gatherer } from "../images/gatherer.ts";
import { describeBytes } from "../images/limits.ts";
import { encodeManifest, hashOfChunk } from "../images/manifest.ts";
import { type Bytes, readTar } from "../images/tar.ts";
import { InputError } from "../job-file/errors.ts";
import { messageOf } from "../runtime/log.ts";
import type { Blobs } from "../runtime/ports.ts";
import { entryChecker, stepsOf } from "./entries.ts";
import { Feed } from "./feed.ts";
import { MAX_ARCHIVE_BYTES, partName, type Sent, sentName } from "./names.ts";
import type { Quotas } from "./quotas.ts";
import { renewSent } from "./sent.ts";

const CHUNK_BYTES = 512 << 10;
/** Blobs are few, as listing them has nats-server load megabytes around each. */
const CHUNKS_PER_BLOB = 2048;
/** Each is moved into the sandbox by itself, while other tasks wait. */
const MAX_TOP_NAMES = 1000;

interface Store {
  readonly blobs: Blobs;
  readonly quotas: Quotas;
  readonly chunksPerBlob?: number;
}

/** Cuts a stream into blobs, and hashes each chunk of it for the agents. */
class Parts {
  readonly upload = randomBytes(6).toString("hex");
  readonly names: string[] = [];
  readonly chunks: string[] = [];
  readonly chunksPerBlob: number;
  bytes = 0;
  readonly #quotas: Quotas;
  readonly #sent: Sent;
  readonly #gatherer = new Gatherer();
  #blob: Feed | undefined;

  constructor({ quotas, chunksPerBlob = CHUNKS_PER_BLOB }: Store, sent: Sent) {
    this.chunksPerBlob = chunksPerBlob;
    this.#quotas = quotas;
    this.#sent = sent;
  }

  async add(piece: Uint8Array): Promise<void> {
    this.bytes += piece.length;
    if (this.bytes > MAX_ARCHIVE_BYTES) {
      throw new InputError(`it is over the limit of ${describeBytes(MAX_ARCHIVE_BYTES)}`);
    }
    this.#gatherer.add(piece);
    const take = (): Buffer | undefined => this.#gatherer.take(CHUNK_BYTES);
    for (let chunk = take(); chunk; chunk = take()) await this.#store(chunk);
  }

  async end(): Promise<void> {
    const last = this.#gatherer.take(this.bytes % CHUNK_BYTES);
    if (last?.length) await this.#store(last);
    await this.#blob?.end();
  }

  /** What this cannot remove expires. */
  async remove(): Promise<void> {
    await this.#blob?.abort();
    await Promise.allSettled(this.names.map((name) => this.#quotas.remove(name)));
  }

  async #store(chunk: Buffer): Promise<void> {
    if (this.chunks.length % this.chunksPerBlob === 0) {
      await this.#blob?.end();
      const name = partName(this.#sent, this.upload, this.names.length);
      this.names.push(name);
      this.#blob = new Feed((bytes) => this.#quotas.put(name, bytes));
    }
    this.chunks.push(hashOfChunk(chunk));
    await this.#blob?.write(chunk);
  }
}

/** Stores it whole or not at all. Throws InputError for a bad archive, and StorageFull. */
export async function storeSent(store: Store, sent: Sent, tar: Bytes): Promise<void> {
  const { blobs, quotas } = store;
  const parts = new Parts(store, sent);
  let isKept = false;
  try {
    await receive(tar, parts, sent.digest);
    // Another upload of it has been quicker.
    if (await renewSent(blobs, sent)) return;
    const { bytes, chunks, upload, chunksPerBlob } = parts;
    const manifest = encodeManifest({
      ...{ bytes, chunks, chunkBytes: CHUNK_BYTES, diskBytes: 0, env: {}, command: [] },
      sent: { digest: sent.digest, upload, chunksPerBlob },
    });
    await quotas.put(sentName(sent, "manifest"), [manifest]);
    isKept = true;
  } finally {
    if (!isKept) await parts.remove();
  }
}

async function receive(tar: Bytes, parts: Parts, digest: string): Promise<void> {
  const hash = createHash("sha256");
  let ownFailure: unknown;
  let adding: Promise<void> | undefined;
  async function* stored(): AsyncGenerator<Uint8Array> {
    try {
      for await (const piece of tar) {
        hash.update(piece);
        adding = parts.add(piece);
        await adding;
        yield piece;
      }
    } catch (error) {
      ownFailure = error;
      throw error;
    }
  }
  try {
    await checkTar(stored());
  } catch (error) {
    await adding?.catch(() => {});
    throw ownFailure ?? new InputError(`cannot take these files: ${messageOf(error)}`);
  }
  if (`sha256:${hash.digest("hex")}` !== digest) {
    throw new InputError("the files do not match their digest: they may have changed meanwhile");
  }
  await parts.end();
}

async function checkTar(tar: Bytes): Promise<void> {
  const check = entryChecker();
  const top = new Set<string | undefined>();
  for await (const entry of readTar(tar)) {
    check(entry);
    if (top.add(stepsOf(entry.name)[0]).size > MAX_TOP_NAMES) {
      throw new InputError(`it has more than ${MAX_TOP_NAMES} names at its top`);
    }
    for await (const _ of entry.content ?? []);
  }
  if (top.size === 0) throw new InputError("it is empty, or no tar");
}
