/** Blobs as files, for an embedded cluster. Each is a header, its bytes, and their SHA-256. */

import { createHash } from "node:crypto";
import { type FileHandle, mkdir, open, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { codeOf } from "../../protocol/errors.ts";
import { StorageUnreadable, StoredFormat } from "../../protocol/stored-format.ts";
import { DRAFT, replaceFile } from "../files.ts";
import { ABANDONED_UPLOAD_MS, type Blobs } from "../ports.ts";
import { parseStored, storedText } from "../stored.ts";

export const blobHeaderFormat = StoredFormat.of("a blob", z.object({ name: z.string() }), "format");
/** One line of JSON, padded: room for a name of 512 bytes, however it is escaped. */
const HEADER_BYTES = 4096;
const DIGEST_BYTES = 32;

function ifPresent<Result>(work: Promise<Result>): Promise<Result | null> {
  return work.catch((error: unknown) => {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  });
}

export function fileBlobs(dir: string): Blobs {
  const pathOf = (name: string): string =>
    join(dir, createHash("sha256").update(name).digest("hex"));
  const paths = async (): Promise<string[]> =>
    ((await ifPresent(readdir(dir))) ?? []).map((name) => join(dir, name));
  return {
    async put(name, bytes) {
      await mkdir(dir, { recursive: true, mode: 0o700 });
      await replaceFile(pathOf(name), framed(name, bytes));
    },
    async get(name) {
      const file = await ifPresent(open(pathOf(name)));
      return file && read(file, pathOf(name));
    },
    remove: (name) => rm(pathOf(name), { force: true }),
    async list(prefix) {
      const found = [];
      for (const path of await paths()) {
        const blob = path.endsWith(DRAFT) ? null : await ifPresent(describe(path));
        if (blob?.name.startsWith(prefix)) found.push(blob);
      }
      return found;
    },
    async sweep(nowMs) {
      for (const path of await paths()) {
        const draft = path.endsWith(DRAFT) ? await ifPresent(stat(path)) : null;
        if (draft && nowMs - draft.mtimeMs > ABANDONED_UPLOAD_MS) await rm(path, { force: true });
      }
    },
  };
}

async function* framed(name: string, bytes: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const header = Buffer.alloc(HEADER_BYTES, " ");
  header.write(storedText(blobHeaderFormat, { name }));
  yield header;
  const hash = createHash("sha256");
  for await (const chunk of bytes) {
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

async function nameIn(file: FileHandle, path: string): Promise<string> {
  return parseStored(blobHeaderFormat, (await readAt(file, 0, HEADER_BYTES)).toString(), path).name;
}

async function* read(file: FileHandle, path: string): AsyncGenerator<Uint8Array> {
  const CHUNK_BYTES = 256 * 1024;
  try {
    await nameIn(file, path);
    const end = (await file.stat()).size - DIGEST_BYTES;
    const hash = createHash("sha256");
    for (let at = HEADER_BYTES; at < end; at += CHUNK_BYTES) {
      const chunk = await readAt(file, at, Math.min(CHUNK_BYTES, end - at));
      hash.update(chunk);
      yield chunk;
    }
    if (!hash.digest().equals(await readAt(file, end, DIGEST_BYTES))) {
      throw new StorageUnreadable(`${path} is damaged: its checksum differs`);
    }
  } finally {
    await file.close();
  }
}

async function describe(path: string): Promise<{ name: string; bytes: number; storedAt: number }> {
  const { size, mtimeMs } = await stat(path);
  const file = await open(path);
  const name = await nameIn(file, path).finally(() => file.close());
  return { name, bytes: size - HEADER_BYTES - DIGEST_BYTES, storedAt: mtimeMs };
}
