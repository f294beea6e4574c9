/** Folders, one for each task, through which a layer and the task pass files. */
import { chmodSync, chownSync, mkdirSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { ProcessSpec, TaskRef } from "../protocol/process.ts";
import type { User } from "./launch/users.ts";
import { nameOfTask } from "./layout.ts";

export class TaskFolders {
  readonly #root: string;
  #exists = false;

  /** No task outlives its executor, so what is there from before is rubbish. */
  constructor(agentDir: string, name: string) {
    this.#root = join(agentDir, name);
    rmSync(this.#root, { recursive: true, force: true });
  }

  pathOf(task: TaskRef): string {
    return join(this.#root, nameOfTask(task));
  }

  /** With an `owner` it is theirs alone. Without, it is the executor's, and others may only pass. */
  make(task: TaskRef, owner?: User): string {
    if (!this.#exists) {
      mkdirSync(this.#root, { recursive: true });
      chmodSync(this.#root, 0o711);
      this.#exists = true;
    }
    const path = this.pathOf(task);
    rmSync(path, { recursive: true, force: true });
    mkdirSync(path);
    chmodSync(path, owner === undefined ? 0o711 : 0o700);
    if (owner?.other) chownSync(path, owner.other.uid, owner.other.gid);
    return path;
  }

  /** What cannot be removed now goes when the next executor starts. */
  remove(task: TaskRef): Promise<void> {
    return rm(this.pathOf(task), { recursive: true, force: true }).catch(() => {});
  }
}

/** The process, told of a file or folder by a variable, and able to reach it from a container. */
export function sharing(
  process: ProcessSpec,
  folder: string,
  env: Record<string, string>,
): ProcessSpec {
  const folders = [...(process.prepared?.folders ?? []), folder];
  return {
    ...process,
    env: { ...process.env, ...env },
    prepared: { ...process.prepared, folders },
  };
}
