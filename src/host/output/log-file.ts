/**
 * A task's kept output on its agent's disk. To make room, a long log is cut: `NAME.stdout` becomes
 * `NAME.stdout-end`, a sparse file of the same size that holds only the last `END_BYTES`.
 */
import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";
import { open, rename, rm, stat } from "node:fs/promises";
import { codeOf } from "../../protocol/errors.ts";
import type { LogChunk } from "../../protocol/views.ts";
import { DRAFT } from "../../runtime/files.ts";
import { PRIVATE_FILE } from "../folder/layout.ts";

export const OUTPUT_MAX_AGE_MS = 7 * 24 * 3600_000;
/** Cut logs are read by this number, so another needs another suffix. */
export const END_BYTES = 1 << 20;
const CUT = "-end";

/** Undefined if there is no such log. Synchronous, as it is nearly always in the page cache. */
export function readLog(path: string, offset: number, maxBytes: number): LogChunk | undefined {
  return read(path, offset, maxBytes, Infinity) ?? read(path + CUT, offset, maxBytes, END_BYTES);
}

function read(path: string, offset: number, maxBytes: number, keptBytes: number) {
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
  try {
    const { size, ino } = fstatSync(fd);
    // An empty log is renamed for the next task, so since the open it may have become another's.
    if (statSync(path, { throwIfNoEntry: false })?.ino !== ino) return undefined;
    if (offset < size - keptBytes)
      return { bytes: new Uint8Array(), size, start: size - keptBytes };
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(maxBytes, size - offset)));
    const length = bytes.length > 0 ? readSync(fd, bytes, 0, bytes.length, offset) : 0;
    return { bytes: bytes.subarray(0, length), size };
  } finally {
    closeSync(fd);
  }
}

/** Of a task that has ended. It keeps the log's owner and age. */
export async function cutLog(path: string): Promise<void> {
  const { size, uid, gid, mtime } = await stat(path);
  const end = size > END_BYTES && !path.endsWith(CUT) && readLog(path, size - END_BYTES, END_BYTES);
  if (!end) return;
  const draft = `${path}${CUT}${DRAFT}`;
  const write = async (): Promise<void> => {
    const file = await open(draft, "w", PRIVATE_FILE);
    try {
      const { bytesWritten } = await file.write(end.bytes, 0, END_BYTES, size - END_BYTES);
      if (bytesWritten < END_BYTES) throw new Error("the disk is full");
      await file.chown(uid, gid);
      await file.utimes(mtime, mtime);
    } finally {
      await file.close();
    }
    await rename(draft, path + CUT);
  };
  try {
    // On a full disk, the log has to go before its end can be written.
    await write().catch(() => rm(path).then(write));
  } finally {
    await Promise.all([path, draft].map((each) => rm(each, { force: true })));
  }
}
