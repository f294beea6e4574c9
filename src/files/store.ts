/** The gateway's half of `--send`: it checks a tar as it streams into the store. */
import { createHash, randomBytes } from "node:crypto";
import { describeBytes } from "../images/limits.ts";
import { CHUNKS_PER_BLOB, encodeManifest, hashOfChunk } from "../images/manifest.ts";
import { type Bytes, readTar } from "../images/tar.ts";
import { InputError } from "../job-file/errors.ts";
import { messageOf } from "../runtime/log.ts";
import type { Blobs } from "../runtime/ports.ts";
import { entryChecker, stepsOf } from "./entries.ts";
import { MAX_ARCHIVE_BYTES, partName, type Sent, sentName } from "./names.ts";
import type { Quotas } from "./quotas.ts";
import { renewSent } from "./sent.ts";

const CHUNK_BYTES = 512 << 10;
/** Each is moved into the sandbox by itself, while other tasks wait. */
const MAX_TOP_NAMES = 1000;

interface Store {
  readonly blobs: Blobs;
  readonly quotas: Quotas;
}

/** Gathers a blob's worth at a time, and hashes each chunk of it for the agents. */
class Parts {
  readonly upload = randomBytes(6).toString("hex");
  readonly names: string[] = [];
  readonly chunks: string[] = [];
  bytes = 0;
  readonly #buffer = Buffer.allocUnsafe(CHUNK_BYTES * CHUNKS_PER_BLOB);
  readonly #quotas: Quotas;
  readonly #sent: Sent;
  #filled = 0;

  constructor(quotas: Quotas, sent: Sent) {
    this.#quotas = quotas;
    this.#sent = sent;
  }

  async add(piece: Uint8Array): Promise<void> {
    this.bytes += piece.length;
    if (this.bytes > MAX_ARCHIVE_BYTES) {
      throw new InputError(`it is over the limit of ${describeBytes(MAX_ARCHIVE_BYTES)}`);
    }
    for (let at = 0; at < piece.length; ) {
      const some = piece.subarray(at, at + this.#buffer.length - this.#filled);
      this.#buffer.set(some, this.#filled);
      this.#filled += some.length;
      at += some.length;
      if (this.#filled === this.#buffer.length) await this.flush();
    }
  }

  async flush(): Promise<void> {
    const chunks = Array.from({ length: Math.ceil(this.#filled / CHUNK_BYTES) }, (_, at) =>
      this.#buffer.subarray(at * CHUNK_BYTES, Math.min((at + 1) * CHUNK_BYTES, this.#filled)),
    );
    if (chunks.length === 0) return;
    const name = partName(this.#sent, this.upload, this.names.length);
    this.names.push(name);
    this.chunks.push(...chunks.map(hashOfChunk));
    await this.#quotas.put(name, chunks);
    this.#filled = 0;
  }
}

/** Stores it whole or not at all. Throws InputError for a bad archive, and StorageFull. */
export async function storeSent({ blobs, quotas }: Store, sent: Sent, tar: Bytes): Promise<void> {
  const parts = new Parts(quotas, sent);
  let isKept = false;
  try {
    await receive(tar, parts, sent.digest);
    // Another upload of it has been quicker.
    if (await renewSent(blobs, sent)) return;
    const { bytes, chunks, upload } = parts;
    const manifest = encodeManifest({
      ...{ bytes, chunks, chunkBytes: CHUNK_BYTES, diskBytes: 0, env: {}, command: [] },
      sent: { digest: sent.digest, upload },
    });
    await quotas.put(sentName(sent, "manifest"), [manifest]);
    isKept = true;
  } finally {
    // What this cannot remove expires.
    if (!isKept) await Promise.allSettled(parts.names.map((name) => quotas.remove(name)));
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
  await parts.flush();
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
