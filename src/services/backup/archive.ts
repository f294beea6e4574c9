/**
 * A backup as a file: a gzipped tar of `manifest.json`, then `journals/NAME` in msgpack, then
 * `blobs/NAME`. gzip's checksum and length show any damage.
 */

import { createReadStream, existsSync } from "node:fs";
import { dirname } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { decode, encode } from "@msgpack/msgpack";
import { extract, type Pack, pack } from "tar-stream";
import * as z from "zod";
import { MAX_PACK_BYTES } from "../../host/output/pack.ts";
import { sizeOf } from "../../images/tar.ts";
import { NewerFormat, type Stored, StoredFormat } from "../../protocol/stored-format.ts";
import { replaceFile } from "../../runtime/files.ts";
import { messageOf } from "../../runtime/log.ts";
import type { Blobs, JournalContents } from "../../runtime/ports.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import { ServiceError } from "../settings/options.ts";
import { JOURNALS, type Journals } from "./stores.ts";

const MANIFEST = "manifest.json";
const SEALED_JOURNAL = "batch.sealed";
const MAX_MANIFEST_BYTES = 16_384;
const MAX_JOURNAL_BYTES = 2 ** 31 - 1;

export const backupFormat = StoredFormat.of(
  "a backup",
  z.object({
    takenAt: z.iso.datetime(),
    epoch: z.int(),
    /** Not the key itself: its id, where it was, and how many secrets it guards. */
    key: z.object({ id: z.string(), path: z.string(), secrets: z.int() }).optional(),
  }),
  "allotBackup",
);
const bytes = z.custom<Uint8Array>((value) => value instanceof Uint8Array);
export const backupJournalFormat = StoredFormat.of(
  "a journal in a backup",
  z.object({ term: z.number(), snapshot: bytes.nullable(), entries: z.array(bytes).readonly() }),
);

export interface Backup extends Stored<typeof backupFormat> {
  readonly journals: Journals;
  /** The batch journal whole, where that of `journals` lacks its secrets: see keys.ts. */
  readonly sealed?: JournalContents | undefined;
}

/** The file appears whole or not at all. Only its owner can read it. */
export async function writeArchive(path: string, backup: Backup, blobs: Blobs): Promise<void> {
  const archive = pack();
  try {
    const filled = fill(archive, backup, blobs).catch((error: Error) => archive.destroy(error));
    const write = (gzipped: AsyncIterable<Uint8Array>) => replaceFile(path, gzipped);
    await Promise.all([pipeline(archive, createGzip({ level: 1 }), write), filled]);
  } catch (error) {
    archive.destroy();
    const problem = existsSync(dirname(path)) ? messageOf(error) : "its folder does not exist";
    throw new ServiceError("failed", `Cannot write ${path}: ${problem}`);
  }
}

async function fill(archive: Pack, backup: Backup, blobs: Blobs): Promise<void> {
  const { journals, sealed, ...rest } = backup;
  const add = (
    name: string,
    size: number,
    data: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  ) => pipeline(data, archive.entry({ name, size, mode: 0o600 }));
  const manifest = Buffer.from(storedText(backupFormat, rest));
  await add(MANIFEST, manifest.length, [manifest]);
  for (const name of [...JOURNALS, SEALED_JOURNAL] as const) {
    const contents = name === SEALED_JOURNAL ? sealed : journals[name];
    if (contents === undefined) continue;
    const packed = encode(backupJournalFormat.write(contents));
    await add(`journals/${name}`, packed.length, [packed]);
  }
  // By name, checkpoints come first, and they are what is collected soonest.
  const listed = (await blobs.list("")).toSorted((a, b) => (a.name < b.name ? -1 : 1));
  for (const { name, bytes } of listed) {
    // It may have been collected since the list was made.
    const data = await blobs.get(name);
    if (!data) continue;
    // A small one may well have been replaced too, as a pack of output is while it grows.
    const whole =
      bytes <= MAX_PACK_BYTES ? await buffer(data).catch(() => reread(blobs, name)) : undefined;
    if (whole === null) continue;
    await add(`blobs/${encodeURIComponent(name)}`, whole?.length ?? bytes, whole ? [whole] : data);
  }
  archive.finalize();
}

async function reread(blobs: Blobs, name: string): Promise<Buffer | null> {
  const data = await blobs.get(name);
  return data && buffer(data);
}

type Visit = (name: string, size: number, data: AsyncIterable<Uint8Array>) => Promise<void>;

async function walk(path: string, visit: Visit): Promise<void> {
  const entries = extract();
  const visitAll = async (): Promise<void> => {
    for await (const entry of entries) {
      await visit(entry.header.name, sizeOf(entry.header), entry as AsyncIterable<Uint8Array>);
      entry.resume();
    }
  };
  await Promise.all([pipeline(createReadStream(path), createGunzip(), entries), visitAll()]);
}

/** Reads the file to its end, so that damage anywhere is found before anything is restored. */
export async function readArchive(path: string): Promise<Backup> {
  let manifest: Stored<typeof backupFormat> | undefined;
  const journals: Partial<Record<string, JournalContents>> = {};
  const visit: Visit = async (name, size, data) => {
    if (manifest === undefined) {
      if (name !== MANIFEST || size > MAX_MANIFEST_BYTES) throw new Error("it has no manifest");
      manifest = parseStored(backupFormat, await text(data), MANIFEST);
    } else if (name.startsWith("journals/") && size <= MAX_JOURNAL_BYTES) {
      // The first release wrote no version here.
      const stored = { version: 1, ...(decode(await buffer(data)) as object) };
      journals[name.slice("journals/".length)] = backupJournalFormat.read(stored, name);
    }
  };
  try {
    await walk(path, visit);
    const { apps, batch, registry, [SEALED_JOURNAL]: sealed } = journals;
    if (!manifest || !apps || !batch || !registry || (manifest.key && !sealed))
      throw new Error("a journal is missing");
    return { ...manifest, journals: { apps, batch, registry }, sealed };
  } catch (error) {
    if (error instanceof NewerFormat) {
      throw new ServiceError("usage", `${path} has a newer format. Upgrade allot to restore it.`);
    }
    if (!existsSync(path)) throw new ServiceError("usage", `${path}: no such file`);
    throw new ServiceError(
      "usage",
      `${path} is damaged, or no backup of allot: ${messageOf(error)}.`,
    );
  }
}

export function restoreBlobs(path: string, blobs: Blobs): Promise<void> {
  return walk(path, async (name, _, data) => {
    if (name.startsWith("blobs/"))
      await blobs.put(decodeURIComponent(name.slice("blobs/".length)), data);
  });
}
