/** The Node that runs shipped programs. It is the executor's own, which may lie under /root. */
import { constants, realpathSync } from "node:fs";
import { chmod, copyFile } from "node:fs/promises";
import { join } from "node:path";
import { lazily } from "../../runtime/retry.ts";
import { isOpenToAll } from "../folder/layout.ts";
import type { User } from "../launch/users.ts";
import { TaskFolders } from "../layers/task-folders.ts";

const FOLDER = { framework: "allot", task: "node" };

/** Where other users cannot run `own`, they get a copy, made when the first one needs it. */
export function createNodeFinder(dir: string, own = process.execPath) {
  const folders = new TaskFolders(dir, "programs");
  const forOthers = lazily(async () => {
    if (isOpenToAll(realpathSync(own))) return own;
    const copy = join(folders.make(FOLDER), "node");
    await copyFile(own, copy, constants.COPYFILE_FICLONE);
    await chmod(copy, 0o755);
    folders.open(FOLDER);
    return copy;
  });
  return async ({ other }: User): Promise<string> => (other ? forOthers() : own);
}
