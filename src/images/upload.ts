/** The client's half of `image add`. */
import { createReadStream } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { join } from "node:path";
import { InputError } from "../job-file/errors.ts";
import { codeOf } from "../protocol/errors.ts";
import { messageOf } from "../runtime/log.ts";
import { describeBytes, MAX_IMAGE_BYTES } from "./limits.ts";
import { type Bytes, type TarEntry, writeTar } from "./tar.ts";

/**
 * A file as it is, or a folder as a tar. Throws InputError at once if there is nothing to send, and
 * while it is read if a file cannot be.
 */
export async function openUpload(path: string): Promise<Bytes> {
  const status = await stat(path).catch((error: unknown) => {
    throw unreadable(path, error);
  });
  if (status.size > MAX_IMAGE_BYTES) {
    throw new InputError(`${path} is over the limit of ${describeBytes(MAX_IMAGE_BYTES)}`);
  }
  return status.isDirectory() ? writeTar(entriesUnder(path)) : contentOf(path);
}

function unreadable(path: string, error: unknown): InputError {
  const known = { ENOENT: "there is no such file or folder", EACCES: "permission denied" };
  return new InputError(
    `cannot read ${path}: ${known[codeOf(error) as "ENOENT"] ?? messageOf(error)}`,
  );
}

async function* contentOf(path: string, size?: number): AsyncGenerator<Uint8Array> {
  let bytes = 0;
  try {
    for await (const chunk of createReadStream(path)) {
      bytes += chunk.length;
      if (bytes > (size ?? bytes)) break;
      yield chunk;
    }
  } catch (error) {
    throw unreadable(path, error);
  }
  if (bytes !== (size ?? bytes)) throw new InputError(`${path} changed while it was read`);
}

/** Leaves out devices, sockets and named pipes. */
async function* entriesUnder(root: string): AsyncGenerator<TarEntry> {
  const firstNames = new Map<string, string>();
  const folders = [""];
  let path = root;
  try {
    for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
      path = join(root, folder);
      for (const child of await readdir(path)) {
        const name = join(folder, child);
        path = join(root, name);
        const status = await lstat(path, { bigint: true });
        const entry = {
          name,
          mode: Number(status.mode) & 0o7777,
          uid: Number(status.uid),
          gid: Number(status.gid),
          mtime: Math.max(0, Number(status.mtimeMs / 1000n)),
          size: 0,
          target: "",
        };
        const inode = `${status.dev} ${status.ino}`;
        const first = firstNames.get(inode);
        if (status.isDirectory()) {
          folders.push(name);
          yield { ...entry, type: "directory" };
        } else if (status.isSymbolicLink()) {
          yield { ...entry, type: "symlink", target: await readlink(path) };
        } else if (first !== undefined) {
          yield { ...entry, type: "link", target: first };
        } else if (status.isFile()) {
          if (status.nlink > 1) firstNames.set(inode, name);
          const size = Number(status.size);
          yield { ...entry, type: "file", size, content: contentOf(path, size) };
        }
      }
    }
  } catch (error) {
    throw unreadable(path, error);
  }
}
