/** Moves what was unpacked for a task into its sandbox, as it starts. */
import { randomUUID } from "node:crypto";
import { readdirSync, renameSync } from "node:fs";
import { orUndefined } from "../system/errors.ts";

/** No user can swap these folders, and a rename follows no link that lies in one. */
export function placeSent(folders: readonly string[], sandbox: string): void {
  const within = (folder: string, name: Buffer) => Buffer.concat([Buffer.from(`${folder}/`), name]);
  for (const folder of folders) {
    for (const name of readdirSync(folder, "buffer")) {
      // An instance's sandbox still has the copy of its last attempt, which goes with the folder.
      orUndefined(() => renameSync(within(sandbox, name), `${folder}/${randomUUID()}`));
      renameSync(within(folder, name), within(sandbox, name));
    }
  }
}
