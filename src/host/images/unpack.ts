import { chmod, lchown, link, lutimes, mkdir, symlink, writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { gunzip } from "../../images/compression.ts";
import { type Bytes, readTar, type TarEntry } from "../../images/tar.ts";
import { codeOf } from "../../protocol/errors.ts";

/** Any user may add an image, so no program in one may run as its owner or group. */
const SET_ID = 0o6000;

/**
 * Unpacks a stored image into an empty folder. The gateway has checked it, but this runs as root, and
 * so checks again: each entry is new, and lies directly in a folder that was made here.
 */
export async function unpack(archive: Bytes, rootDir: string, maxBytes: number): Promise<void> {
  const folders = new Map<string, TarEntry>();
  const isInside = (name: string): boolean => {
    const parent = posix.dirname(name);
    return (parent === "." || folders.has(parent)) && !/(^|\/)\.{0,2}$/.test(name);
  };
  let bytes = 0;
  await chmod(rootDir, 0o755);
  for await (const entry of readTar(gunzip(archive))) {
    const { name, type, target, content } = entry;
    if (!isInside(name) || (type === "link" && !isInside(target))) {
      throw new Error(`its entry ${JSON.stringify(name)} would land outside the image`);
    }
    if (type === "special" || type === "unknown") {
      throw new Error(`its entry ${JSON.stringify(name)} is no file, folder or link`);
    }
    bytes += entry.size;
    if (bytes > maxBytes) throw new Error("it is larger than its manifest says");
    const path = join(rootDir, name);
    if (type === "directory") {
      await mkdir(path);
      folders.set(name, entry);
    } else if (type === "link") {
      await link(join(rootDir, target), path);
    } else {
      await (content ? writeFile(path, content, { flag: "wx" }) : symlink(target, path));
      await setAttributes(path, entry);
    }
  }
  // Last, as making an entry changes its folder's time.
  for (const [name, entry] of folders) await setAttributes(join(rootDir, name), entry);
}

async function setAttributes(path: string, entry: TarEntry): Promise<void> {
  const { type, mode, uid, gid, mtime } = entry;
  const isRoot = process.getuid?.() === 0;
  if (isRoot) {
    // In a user namespace, an id may have no mapping.
    await lchown(path, uid, gid).catch((error: unknown) => {
      if (codeOf(error) !== "EINVAL") throw error;
    });
  }
  // Any other user must be able to empty the folder again.
  const extra = type === "directory" && !isRoot ? 0o700 : 0;
  if (type !== "symlink") await chmod(path, (mode & ~SET_ID) | extra);
  await lutimes(path, mtime, mtime);
}
