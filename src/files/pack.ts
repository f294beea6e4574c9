/** The client's half of `--send`: a file or a folder as a tar, the same bytes each time. */
import { createReadStream, type Stats } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { type TarEntry, writeTar } from "../images/tar.ts";
import { InputError } from "../job-file/errors.ts";
import { MAX_ENTRIES } from "./entries.ts";

const READ_BYTES = 256 << 10;

interface Found extends TarEntry {
  readonly path: string;
}

export interface Packed {
  /** Of its files together. */
  readonly bytes: number;
  /** Of the files as they were found, so one that has been added to since reads as it did. */
  tar(): AsyncGenerator<Uint8Array>;
}

/** Only the path itself is followed if it is a link. Sockets, pipes and devices are left out. */
export async function packPath(path: string): Promise<Packed> {
  const found: Found[] = [];
  await walk(path, basename(path), await stat(path), found);
  if (found.length === 0) throw new InputError("it is neither a file nor a folder");
  function* entries(): Generator<TarEntry> {
    for (const entry of found) yield { ...entry, content: contentOf(entry) };
  }
  return { bytes: found.reduce((sum, { size }) => sum + size, 0), tar: () => writeTar(entries()) };
}

async function walk(path: string, name: string, stats: Stats, found: Found[]): Promise<void> {
  if (found.length >= MAX_ENTRIES) throw new InputError(`it has more than ${MAX_ENTRIES} files`);
  const [mode, mtime] = [stats.mode & 0o777, Math.max(0, Math.floor(stats.mtimeMs / 1000))];
  const entry = { path, name, mode, mtime, uid: 0, gid: 0, size: 0, target: "" };
  if (stats.isFile()) found.push({ ...entry, type: "file", size: stats.size });
  if (stats.isSymbolicLink())
    found.push({ ...entry, type: "symlink", target: await readlink(path) });
  if (!stats.isDirectory()) return;
  // The copy is the task's own, to write in and to be moved.
  found.push({ ...entry, type: "directory", mode: mode | 0o700 });
  for (const child of (await readdir(path)).sort()) {
    await walk(join(path, child), `${name}/${child}`, await lstat(join(path, child)), found);
  }
}

async function* contentOf({ path, size }: Found): AsyncGenerator<Uint8Array> {
  if (size === 0) return;
  const stream = createReadStream(path, {
    end: size - 1,
    highWaterMark: Math.min(size, READ_BYTES),
  });
  yield* stream;
  if (stream.bytesRead < size) throw new InputError(`${path} changed while it was being read`);
}
