import { open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { StorageFull } from "./ports.ts";

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Turns the ways of having no room into StorageFull, and leaves other errors as they are. */
export function asStorageError(error: unknown, place: string): unknown {
  const errno = (error as NodeJS.ErrnoException | undefined)?.errno;
  // Node 20 has no name for EDQUOT.
  const full = errno === -122 || ["ENOSPC", "EDQUOT", "EFBIG"].includes(codeOf(error) ?? "");
  return full ? new StorageFull(`no room on the disk that holds ${place}`) : error;
}

export async function syncFolder(dir: string): Promise<void> {
  const folder = await open(dir, "r");
  await folder.sync().finally(() => folder.close());
}

/** After a crash, `path` holds the old bytes or the new; surely the new once its folder is synced. */
export async function replaceFile(path: string, bytes: Uint8Array | string): Promise<void> {
  const draft = `${path}.draft`;
  try {
    const file = await open(draft, "w", 0o600);
    try {
      await file.writeFile(bytes);
      await file.datasync();
    } finally {
      await file.close();
    }
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw asStorageError(error, dirname(path));
  }
}
