/** Each task's TMPDIR. One that was never used goes to the next task under a new name. */
import { randomBytes } from "node:crypto";
import {
  chownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmdirSync,
  utimesSync,
} from "node:fs";
import { PRIVATE_FOLDER } from "../folder/layout.ts";
import type { User } from "../launch/users.ts";
import { removeTrees } from "../layers/task-folders.ts";
import { orUndefined, succeeds } from "../system/errors.ts";

/** A new folder is dated in the past, so that one stat tells whether anything was put in it. */
const UNTOUCHED_SECONDS = 1_000_000_000;
/** For one run of `rm`. */
const MAX_REMOVED_AT_ONCE = 1000;

export function makeUntouched(path: string, { other }: User): void {
  mkdirSync(path, PRIVATE_FOLDER);
  utimesSync(path, UNTOUCHED_SECONDS, UNTOUCHED_SECONDS);
  if (other) chownSync(path, other.uid, other.gid);
}

export function isUntouched(path: string): boolean {
  const stats = orUndefined(() => lstatSync(path));
  return stats?.mtimeMs === UNTOUCHED_SECONDS * 1000 && (stats.mode & 0o7777) === PRIVATE_FOLDER;
}

export class TemporaryFolders {
  readonly #root: string;
  /** Names are short, as programs make sockets in here, whose paths have at most 107 bytes. */
  readonly #prefix = randomBytes(3).toString("hex");
  #count = 0;
  readonly #rubbish: string[];
  #isRemoving = false;

  /** No task outlives its executor, so what is there from before is rubbish. */
  constructor(root: string) {
    this.#root = root;
    this.#rubbish = readdirSync(root).map((name) => `${root}/${name}`);
  }

  make(user: User): string {
    const path = this.#newPath();
    makeUntouched(path, user);
    return path;
  }

  /** The path is gone at once. Returns the folder's new one, if it will do for the same user again. */
  end(path: string): string | undefined {
    const isReusable = isUntouched(path);
    if (!isReusable && succeeds(() => rmdirSync(path))) return undefined;
    const next = this.#newPath();
    const isMoved = succeeds(() => renameSync(path, next));
    if (isMoved && isReusable) return next;
    this.#rubbish.push(isMoved ? next : path);
    return undefined;
  }

  /** Of one that no task has had under this name. */
  discard(path: string): void {
    if (!succeeds(() => rmdirSync(path))) this.#rubbish.push(path);
  }

  /** Removes what tasks have left, in the background. Call it now and then. */
  sweep(): void {
    if (this.#isRemoving || this.#rubbish.length === 0) return;
    this.#isRemoving = true;
    void removeTrees(this.#rubbish.splice(0, MAX_REMOVED_AT_ONCE))
      .catch(() => {})
      .then(() => {
        this.#isRemoving = false;
      });
  }

  #newPath(): string {
    return `${this.#root}/${this.#prefix}${(this.#count++).toString(36)}`;
  }
}
