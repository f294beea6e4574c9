import { EventEmitter, once } from "node:events";
import { type FileHandle, open } from "node:fs/promises";
import {
  decodeManifest,
  hashOfChunk,
  type Manifest,
  secretOfManifest,
} from "../../images/manifest.ts";
import { readExactly } from "../../images/spool.ts";

/**
 * An agent's copy of an image, which can be read while it arrives. It comes in parts: part 0 is the
 * manifest, and the chunks follow.
 */
export class Copy {
  readonly digest: string;
  readonly #path: string;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #head: { readonly bytes: Buffer; readonly manifest: Manifest } | undefined;
  #secret: string | undefined;
  #parts = 0;
  #failure: unknown;

  /** With a manifest, the file is whole already. */
  constructor(digest: string, path: string, manifest?: Buffer) {
    this.digest = digest;
    this.#path = path;
    if (manifest === undefined) return;
    this.check(manifest);
    this.#parts = this.#total;
  }

  /** How many it has. */
  get parts(): number {
    return this.#parts;
  }

  get isWhole(): boolean {
    return this.#parts === this.#total;
  }

  get head(): { readonly bytes: Buffer; readonly manifest: Manifest } {
    if (this.#head === undefined) throw new Error("the manifest has not come yet");
    return this.#head;
  }

  /** Undefined until the manifest has come. */
  get secret(): string | undefined {
    this.#secret ??= this.#head && secretOfManifest(this.#head.bytes);
    return this.#secret;
  }

  get #total(): number {
    return this.#head ? 1 + this.#head.manifest.chunks.length : Infinity;
  }

  /** Throws unless this is the next part. */
  check(part: Buffer): void {
    if (this.#parts === 0) {
      this.#head = { bytes: part, manifest: decodeManifest(this.digest, part) };
    } else if (hashOfChunk(part) !== this.head.manifest.chunks[this.#parts - 1]) {
      throw new Error(`its chunk ${this.#parts} does not match its digest`);
    }
  }

  /** The next part is checked and, if it is a chunk, in the file. */
  advance(): void {
    this.#parts++;
    this.#changes.emit("change");
  }

  fail(error: unknown): void {
    this.#failure = error;
    this.#changes.emit("change");
  }

  async *read(from: number, signal: AbortSignal): AsyncGenerator<Buffer> {
    let file: FileHandle | undefined;
    try {
      for (let at = from; at < this.#total; at++) {
        while (at >= this.#parts && !this.#failure) await once(this.#changes, "change", { signal });
        if (this.#failure) throw this.#failure;
        signal.throwIfAborted();
        if (at === 0) {
          yield this.head.bytes;
          continue;
        }
        const { bytes, chunkBytes } = this.head.manifest;
        const offset = (at - 1) * chunkBytes;
        file ??= await open(this.#path);
        yield await readExactly(file, { offset, size: Math.min(chunkBytes, bytes - offset) });
      }
    } finally {
      await file?.close();
    }
  }
}
