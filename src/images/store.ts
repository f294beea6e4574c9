/** The gateway's half of `image add`. */
import { tmpdir } from "node:os";
import { InputError } from "../job-file/errors.ts";
import type { Blobs } from "../runtime/ports.ts";
import { gzip } from "./compression.ts";
import { flatten } from "./flatten.ts";
import { describeBytes, IMAGE_LIMITS, type ImageLimits } from "./limits.ts";
import {
  blobName,
  CHUNKS_PER_BLOB,
  chunkBytesFor,
  digestOf,
  encodeManifest,
  hashOfChunk,
} from "./manifest.ts";
import { Spool } from "./spool.ts";
import type { Bytes } from "./tar.ts";

interface StoreOptions {
  /** Needs room for the image about three times. By default, the system's temporary folder. */
  readonly scratchDir?: string | undefined;
  readonly limits?: Partial<ImageLimits> | undefined;
}

/** Throws InputError for a bad archive, before it has stored anything, and StorageFull. */
export async function storeImage(
  blobs: Blobs,
  upload: Bytes,
  options: StoreOptions = {},
): Promise<{ digest: string; bytes: number }> {
  const limits = { ...IMAGE_LIMITS, ...options.limits };
  const spool = await Spool.open(options.scratchDir ?? tmpdir());
  try {
    const { config, diskBytes, tar } = await flatten(atMost(upload, limits), spool, limits);
    const archive = await spool.append(gzip(tar));
    const bytes = archive.size;
    const chunkBytes = chunkBytesFor(bytes);
    const chunks: string[] = [];
    for await (const chunk of spool.read(archive, chunkBytes)) chunks.push(hashOfChunk(chunk));
    const manifest = encodeManifest({ bytes, diskBytes, ...config, chunkBytes, chunks });
    const digest = digestOf(manifest);

    const blobBytes = chunkBytes * CHUNKS_PER_BLOB;
    const parts = Array.from({ length: Math.ceil(bytes / blobBytes) }, (_, at) => {
      const size = Math.min(blobBytes, bytes - at * blobBytes);
      return spool.read({ offset: archive.offset + at * blobBytes, size });
    });
    await putAll(blobs, digest, parts, manifest);
    return { digest, bytes };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`cannot add this image: ${error.message}`);
  } finally {
    await spool.close();
  }
}

async function* atMost(upload: Bytes, { uploadBytes }: ImageLimits): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  for await (const chunk of upload) {
    bytes += chunk.length;
    if (bytes > uploadBytes) {
      throw new InputError(`it is over the limit of ${describeBytes(uploadBytes)}`);
    }
    yield chunk;
  }
}

/** Writes over an earlier copy, which mends a damaged one. The manifest comes last. */
async function putAll(
  blobs: Blobs,
  digest: string,
  parts: readonly Bytes[],
  manifest: Uint8Array,
): Promise<void> {
  await blobs.remove(blobName(digest, "unnamed"));
  for (const [at, part] of parts.entries()) await blobs.put(blobName(digest, at), part);
  await blobs.put(blobName(digest, "manifest"), bytesOf(manifest));
}

export async function* bytesOf(...chunks: Uint8Array[]): AsyncGenerator<Uint8Array> {
  yield* chunks;
}
