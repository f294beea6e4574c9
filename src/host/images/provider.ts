import { setMaxListeners } from "node:events";
import { statfsSync } from "node:fs";
import { appendFile, writeFile } from "node:fs/promises";
import { blobName } from "../../images/manifest.ts";
import type { UnpackedImage } from "../../protocol/process.ts";
import { Cache, type Draft } from "./cache.ts";
import { Copy } from "./copy.ts";
import { fetchParts, type Origin } from "./fetch.ts";
import type { ImageOptions } from "./options.ts";
import { Peers } from "./peers.ts";
import { unpack } from "./unpack.ts";

const SHARE_OF_DISK = 1 / 4;

/** Gets each image once, however many tasks wait for it, and shares it with other agents. */
export class ImageProvider {
  readonly #options: ImageOptions;
  readonly #cache: Cache;
  readonly #peers: Peers;
  readonly #arriving = new Map<string, { copy: Copy; image: Promise<UnpackedImage> }>();
  readonly #closing = new AbortController();

  constructor(folder: string, options: ImageOptions, isInUse: (digest: string) => boolean) {
    this.#options = options;
    const { blocks, bsize } = statfsSync(folder);
    const cache = new Cache({
      folder,
      maxBytes: options.cacheBytes ?? blocks * bsize * SHARE_OF_DISK,
      log: options.log,
      isInUse,
      evicted: (digest) => this.#peers.settle(digest),
    });
    this.#cache = cache;
    this.#peers = new Peers(options, {
      holds: (digest) => cache.has(digest),
      copyOf: (digest) =>
        this.#arriving.get(digest)?.copy ??
        new Copy(digest, cache.archiveOf(digest), cache.manifestOf(digest)),
      secretOf: (digest) => this.#arriving.get(digest)?.copy.secret ?? cache.secretOf(digest),
    });
    setMaxListeners(0, this.#closing.signal);
  }

  /** A fetch goes on when its tasks are cancelled, as other agents may be fed by it. */
  obtain(
    digest: string,
    origin: Origin = (part) =>
      this.#options.store.read(blobName(digest, part), this.#closing.signal),
  ): UnpackedImage | Promise<UnpackedImage> {
    const known = this.#cache.use(digest) ?? this.#arriving.get(digest)?.image;
    if (known) return known;
    this.#closing.signal.throwIfAborted();
    const copy = new Copy(digest, this.#cache.archiveOf(digest));
    const image = this.#receive(copy, origin).finally(() => {
      this.#arriving.delete(digest);
      this.#peers.settle(digest);
    });
    this.#arriving.set(digest, { copy, image });
    return image;
  }

  archiveOf(digest: string): string {
    return this.#cache.archiveOf(digest);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#peers.close();
    await Promise.allSettled([...this.#arriving.values()].map(({ image }) => image));
    await this.#cache.close();
  }

  /** Unpacks behind the transfer, so that a slow disk holds up no other agent. */
  async #receive(copy: Copy, origin: Origin): Promise<UnpackedImage> {
    const { digest } = copy;
    const { log } = this.#options;
    const path = this.#cache.archiveOf(digest);
    const failing = new AbortController();
    const signal = AbortSignal.any([this.#closing.signal, failing.signal]);
    const startMs = performance.now();
    let draft: Draft | undefined;
    let unpacking: Promise<void> | undefined;
    try {
      for await (const part of fetchParts(copy, { peers: this.#peers, origin, log, signal })) {
        if (draft) await appendFile(path, part);
        else {
          const { manifest } = copy.head;
          draft = await this.#cache.draft(digest, manifest);
          await writeFile(path, "");
          // What a user has sent is unpacked for each task.
          if (!manifest.sent)
            unpacking = unpack(copy.read(1, signal), draft.rootDir, manifest.diskBytes).catch(
              (error: unknown) => failing.abort(error),
            );
        }
        copy.advance();
      }
      await unpacking;
      signal.throwIfAborted();
      const image = await (draft as Draft).keep(copy.head.bytes);
      log.info({ digest, tookMs: Math.round(performance.now() - startMs) }, "has an image");
      return image;
    } catch (error) {
      const cause: unknown = signal.aborted ? signal.reason : error;
      failing.abort(cause);
      copy.fail(cause);
      await unpacking;
      await draft?.giveUp();
      throw cause;
    }
  }
}
