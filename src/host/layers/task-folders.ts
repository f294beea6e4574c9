/** Folders, one for each task, through which a layer and the task pass files, and their removal. */
import { execFile, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, chownSync, existsSync, mkdirSync, renameSync, rmdirSync } from "node:fs";
import { join } from "node:path";
import type { ProcessSpec, TaskRef } from "../../protocol/process.ts";
import { layoutOf, nameOfTask, PASSAGE, PRIVATE_FOLDER } from "../folder/layout.ts";
import { DEFAULT_PATH } from "../launch/command.ts";
import type { User } from "../launch/users.ts";
import { succeeds } from "../system/errors.ts";

const SYSTEM = { PATH: DEFAULT_PATH };

export class TaskFolders {
  readonly #root: string;
  #exists = false;

  /** No task outlives its executor, so what is there from before is rubbish. */
  constructor(agentDir: string, name: string) {
    this.#root = join(layoutOf(agentDir).shared, name);
    if (existsSync(this.#root)) removeTreeSync(this.#root);
  }

  pathOf(task: TaskRef): string {
    return join(this.#root, nameOfTask(task));
  }

  /** It is new, and `owner`'s alone. Without one it is the executor's, and closed until `open`. */
  make(task: TaskRef, owner?: User): string {
    if (!this.#exists) {
      mkdirSync(this.#root, { recursive: true, mode: PRIVATE_FOLDER });
      chmodSync(this.#root, PASSAGE);
      this.#exists = true;
    }
    const path = this.pathOf(task);
    this.remove(task);
    mkdirSync(path, PRIVATE_FOLDER);
    if (owner) giveTo(owner, path, PRIVATE_FOLDER);
    return path;
  }

  /** Lets anyone pass, once each file in it is closed to all but its task's user. */
  open(task: TaskRef): void {
    chmodSync(this.pathOf(task), PASSAGE);
  }

  /** The name is free at once. What cannot be removed now goes when the next executor starts. */
  remove(task: TaskRef): void {
    const [path, trash] = [this.pathOf(task), join(this.#root, `+${randomUUID()}`)];
    if (succeeds(() => rmdirSync(path)) || !succeeds(() => renameSync(path, trash))) return;
    removeTrees([trash]).catch(() => {});
  }
}

/** For a path in a folder that no task can write to, as this follows links. */
export function giveTo({ other }: User, path: string, mode: number): void {
  chmodSync(path, mode);
  if (other) chownSync(path, other.uid, other.gid);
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

/**
 * A user may swap a folder for a link in the middle of a walk. The system's own programs are safe
 * from that, and Node's `rm` is not.
 */
function removal(): string[][] {
  const remove = ["rm", "-rf", "--one-file-system", "--"];
  // Only root can empty a folder that a task made read-only.
  return process.geteuid?.() === 0 ? [remove] : [["chmod", "-Rf", "u+rwX", "--"], remove];
}

/** Returns what it printed, whatever its exit code: such programs fail in part when files vanish. */
function runOn(
  paths: readonly string[],
  [program = "", ...flags]: readonly string[],
  signal?: AbortSignal,
): Promise<string> {
  return new Promise((resolve, reject) => {
    if (paths.length === 0) return resolve("");
    // A tree can draw any number of complaints, which nobody reads.
    const args = ["-c", 'exec "$@" 2>/dev/null', "sh", program, ...flags, ...paths];
    execFile("/bin/sh", args, { env: SYSTEM, signal }, (error, stdout) => {
      if (error && typeof error.code !== "number") reject(error);
      else resolve(stdout);
    });
  });
}

/** The room that each takes on its disk. */
export async function measureTrees(paths: readonly string[], signal: AbortSignal) {
  const lines = (await runOn(paths, ["du", "-skx"], signal)).matchAll(/^(\d+)\t(.*)$/gm);
  return new Map([...lines].map(([, kib, path = ""]) => [path, Number(kib) * 1024]));
}

/** As far as it can. Each path must lie in a folder that no task can write to. */
export async function removeTrees(paths: readonly string[], signal?: AbortSignal): Promise<void> {
  for (const command of removal()) await runOn(paths, command, signal);
}

export function removeTreeSync(path: string): void {
  for (const [program = "", ...flags] of removal()) {
    spawnSync(program, [...flags, path], { env: SYSTEM, stdio: "ignore" });
  }
}
