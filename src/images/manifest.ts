/**
 * An image is one gzipped tar, cut into chunks, and a manifest with each chunk's hash. Its digest is
 * the manifest's hash, so a single chunk can be checked against it.
 */

import { createHash } from "node:crypto";
import * as z from "zod";
import { digestSchema } from "../protocol/images.ts";
import { StorageUnreadable, type Stored, StoredFormat } from "../protocol/stored-format.ts";
import { parseStored, storedText } from "../runtime/stored.ts";

const MAX_CHUNKS = 4096;
const MIN_CHUNK_BYTES = 64 * 1024;
/** Above any manifest and any chunk. */
export const MAX_PART_BYTES = 16 * 2 ** 20;
/** A blob holds this many, so that a reader can start in the middle, and buffers little. */
export const CHUNKS_PER_BLOB = 16;

const manifestV1 = z.object({
  /** Of the gzipped tar. */
  bytes: z.int().positive(),
  /** Of its files, in whole blocks. */
  diskBytes: z.int().nonnegative(),
  env: z.record(z.string(), z.string()),
  workingDir: z.string().optional(),
  command: z.array(z.string()),
  chunkBytes: z.int().positive().max(MAX_PART_BYTES),
  chunks: z.array(z.base64()),
  /** It is no image, but a plain tar that a user has sent: see files/names.ts. */
  sent: z
    .object({ digest: z.string(), upload: z.string(), chunksPerBlob: z.int().positive() })
    .optional(),
});
export const manifestFormat = StoredFormat.of("an image's manifest", manifestV1, "format");
export type Manifest = Stored<typeof manifestFormat>;
export type ImageConfig = Pick<Manifest, "env" | "workingDir" | "command">;

export function chunkBytesFor(bytes: number): number {
  return MIN_CHUNK_BYTES * Math.ceil(bytes / MAX_CHUNKS / MIN_CHUNK_BYTES);
}

export function hashOfChunk(chunk: Uint8Array): string {
  return createHash("sha256").update(chunk).digest("base64");
}

export function digestOf(manifest: Uint8Array): string {
  return `sha256:${createHash("sha256").update(manifest).digest("hex")}`;
}

/** Every agent hears an archive's digest. Only one that was given its manifest can work this out. */
export function secretOfManifest(manifest: Uint8Array): string {
  return createHash("sha256").update("secret of ").update(manifest).digest("base64");
}

export function encodeManifest(manifest: Manifest): Buffer {
  return Buffer.from(storedText(manifestFormat, manifest));
}

export function decodeManifest(digest: string, bytes: Buffer): Manifest {
  if (digestOf(bytes) !== digest) {
    throw new StorageUnreadable("its manifest does not match its digest");
  }
  return parseStored(manifestFormat, bytes.toString(), "its manifest");
}

/** Safe as the name of a file. */
export function hexOf(digest: string): string {
  if (!digestSchema.safeParse(digest).success) throw new Error("that is not an image's digest");
  return digest.slice("sha256:".length);
}

export const BLOB_PREFIX = "images/";

/** `unnamed` is empty: it was stored when the image was first seen to have no name. */
export function blobName(digest: string, part: "manifest" | "unnamed" | number): string {
  return `${BLOB_PREFIX}${hexOf(digest)}/${part}`;
}

/** Of the image that this is a part of, if it is one that agents fetch. */
export function digestOfBlob(name: string): string | undefined {
  const hex = /^images\/([0-9a-f]{64})\/(?:manifest|\d+)$/.exec(name)?.[1];
  return hex && `sha256:${hex}`;
}
