/** The client's half of `fetch`. An agent made the tar, so nothing in it is trusted. */
import { randomBytes } from "node:crypto";
import { lstat, mkdir, rename, rm, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { type Bytes, readTar, type TarEntry } from "../images/tar.ts";
import { InputError } from "../job-file/errors.ts";
import { codeOf } from "../protocol/errors.ts";
import { leadsOut, stepsOf } from "./entries.ts";

export interface Extracted {
  files: number;
  bytes: number;
  /** The paths of links that lead out of the folder, and of what is no file, folder or link. */
  readonly leftOut: string[];
}

/** `dir` is made once there is something to put in it. Files that are there already are replaced. */
export async function extractTo(dir: string, tar: Bytes): Promise<Extracted> {
  const extracted: Extracted = { files: 0, bytes: 0, leftOut: [] };
  const folders = new Set<string>();
  async function makeFolders(steps: readonly string[]): Promise<void> {
    if (folders.size === 0) await mkdir(dir, { recursive: true });
    folders.add(dir);
    let path = dir;
    for (const step of steps) {
      path = join(path, step);
      if (!folders.has(path)) await makeTrueFolder(path);
      folders.add(path);
    }
  }
  for await (const entry of readTar(tar)) {
    const steps = stepsOf(entry.name);
    const path = join(dir, ...steps);
    const { type } = entry;
    if (type === "directory") {
      await makeFolders(steps);
    } else if (steps.length === 0) {
      throw new InputError("an entry has no name");
    } else if (type === "file" || (type === "symlink" && !leadsOut(entry))) {
      await makeFolders(steps.slice(0, -1));
      await replace(path, entry);
      extracted.files += 1;
      extracted.bytes += entry.size;
    } else {
      extracted.leftOut.push(path);
    }
  }
  return extracted;
}

async function makeTrueFolder(path: string): Promise<void> {
  try {
    await mkdir(path);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    if ((await lstat(path)).isDirectory()) return;
    throw new InputError(
      `${path} is in the way: it is a file or a link, and a folder belongs there`,
    );
  }
}

/** By a rename, which follows no link, and leaves the old file if the new one does not all come. */
async function replace(path: string, { content, target, mode, mtime }: TarEntry): Promise<void> {
  const draft = join(dirname(path), `.allot-${randomBytes(6).toString("hex")}`);
  try {
    if (content) {
      await writeFile(draft, content, { flag: "wx", mode: (mode & 0o777) | 0o400 });
      await utimes(draft, mtime, mtime);
    } else {
      await symlink(target, draft);
    }
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}
