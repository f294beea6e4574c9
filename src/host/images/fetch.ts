/** Where an image's parts come from: from another agent while one will serve, else from the store. */

import { setTimeout as sleep } from "node:timers/promises";
import { Gatherer } from "../../images/gatherer.ts";
import { CHUNKS_PER_BLOB, MAX_PART_BYTES } from "../../images/manifest.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import { pauseAfterFailure, persist } from "../files/store-client.ts";
import type { Copy } from "./copy.ts";
import type { Peers } from "./peers.ts";

const STORE_SILENCE_MS = 60_000;
const MAX_PARENTS = 32;

/** Reads an archive's manifest, or one of its blobs, from the cluster's store. */
export type Origin = (part: "manifest" | number) => AsyncIterable<Uint8Array>;

interface Sources {
  readonly peers: Peers;
  readonly origin: Origin;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Each part is checked. The reader calls `copy.advance` before it takes the next. */
export async function* fetchParts(copy: Copy, sources: Sources): AsyncGenerator<Buffer> {
  const { peers, origin, log, signal } = sources;
  const { digest } = copy;
  /** Agents that have failed or refused it. */
  const excluded = new Set<string>();
  let parents = 0;
  /** In a row, with no part received between them. */
  let storeFailures = 0;
  const hasParent = (): boolean => parents < MAX_PARENTS && peers.hasParent(digest, excluded);
  // Only a master gives out the manifest, and other agents serve only those who have it.
  const manifest = await persist(() => readManifest(origin, signal), signal);
  copy.check(manifest);
  yield manifest;
  await peers.join(digest, signal);
  while (!copy.isWhole) {
    const parent = hasParent() ? await peers.attach(copy, excluded, signal) : undefined;
    const from = parent?.agent ?? "the store";
    if (parent) parents++;
    log.info({ digest, from, part: copy.parts }, "fetching an image");
    try {
      for await (const part of parent?.parts ?? fromStore(copy, sources, hasParent)) {
        signal.throwIfAborted();
        copy.check(part);
        storeFailures = 0;
        yield part;
      }
      if (parent && !copy.isWhole) throw new Error("it closed the connection");
    } catch (error) {
      signal.throwIfAborted();
      if (copy.isWhole) return;
      log.warn({ digest, from, problem: messageOf(error) }, "an image's source failed");
      if (parent) {
        excluded.add(parent.agent);
        peers.forget(digest, parent.agent);
      } else if (!hasParent()) {
        const pauseMs = pauseAfterFailure(error, ++storeFailures);
        if (pauseMs === undefined) throw error;
        await sleep(pauseMs, undefined, { signal });
      }
    }
  }
}

/** Ends early, between two blobs, if it learns of an agent that can take the store's place. */
async function* fromStore(
  copy: Copy,
  { peers, origin, signal }: Sources,
  hasParent: () => boolean,
): AsyncGenerator<Buffer> {
  const { digest } = copy;
  const { bytes, chunkBytes, sent } = copy.head.manifest;
  const perBlob = sent?.chunksPerBlob ?? CHUNKS_PER_BLOB;
  while (!copy.isWhole && !hasParent()) {
    const blob = Math.floor((copy.parts - 1) / perBlob);
    const gatherer = new Gatherer();
    let chunk = blob * perBlob;
    const take = (): Buffer | undefined => {
      const size = Math.min(chunkBytes, bytes - chunk * chunkBytes);
      return size > 0 ? gatherer.take(size) : undefined;
    };
    for await (const piece of piecesOf(origin(blob), signal)) {
      gatherer.add(piece);
      for (let part = take(); part; part = take()) if (++chunk === copy.parts) yield part;
    }
    if (!copy.isWhole && chunk < (blob + 1) * perBlob) {
      throw new Error("its stored copy is cut short");
    }
    // The bus may have dropped the first call.
    if (!copy.isWhole) peers.call(digest);
  }
}

async function readManifest(origin: Origin, signal: AbortSignal): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of piecesOf(origin("manifest"), signal)) {
    bytes += piece.length;
    if (bytes > MAX_PART_BYTES) throw new Error("its manifest is too large");
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

/** A store's reader may wait for ever, so this one stops waiting for it. */
async function* piecesOf(
  blob: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array> {
  const soon = <Value>(work: Promise<Value>): Promise<Value> =>
    new Promise((resolve, reject) => {
      const end = (): void => {
        clearTimeout(timer);
        signal.removeEventListener("abort", end);
        reject(new Error(`the store sent nothing for ${STORE_SILENCE_MS / 1000} s`));
      };
      const timer = setTimeout(end, signal.aborted ? 0 : STORE_SILENCE_MS);
      signal.addEventListener("abort", end);
      void work.then(resolve, reject).finally(end);
    });
  const reader = blob[Symbol.asyncIterator]();
  try {
    for (let next = await soon(reader.next()); !next.done; next = await soon(reader.next())) {
      yield next.value;
    }
  } finally {
    reader.return?.().catch(() => {});
  }
}
