/** Replacing a file in one step: readers see its old bytes or its new ones, never a mix. */

import { randomUUID } from "node:crypto";
import {
  chownSync,
  closeSync,
  fsyncSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";

/** Ends the name of a file that is still being written, or that a crash left behind. */
export const DRAFT = ".draft";
const OWNER_ONLY = 0o600;

interface ReplaceOptions {
  /**
   * What is synced to the disk. After a power cut, `all` leaves the new bytes, `file` leaves the old
   * or the new, and `nothing` may leave an empty file.
   */
  readonly sync?: "all" | "file" | "nothing";
}

const draftOf = (path: string): string => `${path}.${randomUUID()}${DRAFT}`;

/** Only its owner can read the new file. On a failure, no draft stays. */
export async function replaceFile(
  path: string,
  data: string | Uint8Array | AsyncIterable<Uint8Array>,
  { sync = "all" }: ReplaceOptions = {},
): Promise<void> {
  const draft = draftOf(path);
  try {
    await writeFile(draft, data, { flag: "wx", mode: OWNER_ONLY, flush: sync !== "nothing" });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
  if (sync === "all") await syncFolder(dirname(path));
}

/** The same, for small files and callers that cannot wait. */
export function replaceFileSync(
  path: string,
  text: string,
  {
    sync = "all",
    owner,
  }: ReplaceOptions & { owner?: { uid: number; gid: number } | undefined } = {},
): void {
  const draft = draftOf(path);
  try {
    writeFileSync(draft, text, { flag: "wx", mode: OWNER_ONLY, flush: sync !== "nothing" });
    if (owner) chownSync(draft, owner.uid, owner.gid);
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
  if (sync !== "all") return;
  const folder = openSync(dirname(path), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

export async function syncFolder(dir: string): Promise<void> {
  const folder = await open(dir, "r");
  await folder.sync().finally(() => folder.close());
}
