/** The Node that runs shipped programs. It is the executor's own, which may lie under /root. */
import { constants, realpathSync, statSync } from "node:fs";
import { chmod, copyFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { User } from "../launch/users.ts";
import { TaskFolders } from "../layers/task-folders.ts";

const FOLDER = { framework: "allot", task: "node" };

function isOpenToAll(path: string): boolean {
  return (statSync(path).mode & 0o001) !== 0 && (path === "/" || isOpenToAll(dirname(path)));
}

/** Where other users cannot run `own`, they get a copy, made when the first one needs it. */
export function createNodeFinder(dir: string, own = process.execPath) {
  const folders = new TaskFolders(dir, "programs");
  let forOthers: Promise<string> | undefined;

  async function share(): Promise<string> {
    if (isOpenToAll(realpathSync(own))) return own;
    const copy = join(folders.make(FOLDER), "node");
    await copyFile(own, copy, constants.COPYFILE_FICLONE);
    await chmod(copy, 0o755);
    folders.open(FOLDER);
    return copy;
  }

  return async ({ other }: User): Promise<string> => {
    if (!other) return own;
    forOthers ??= share().catch((error: unknown) => {
      forOthers = undefined;
      throw error;
    });
    return forOthers;
  };
}
