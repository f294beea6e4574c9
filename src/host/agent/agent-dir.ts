import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, ftruncateSync, mkdirSync, openSync, writeSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { replaceFileSync } from "../../runtime/files.ts";
import { parseStored, readIfPresent, storedText } from "../../runtime/stored.ts";
import { identityFormat } from "../folder/formats.ts";
import { layoutOf, makeLayout, PASSAGE, PRIVATE_FILE, placeShared } from "../folder/layout.ts";
import { orUndefined } from "../system/errors.ts";
import { loadLibc } from "../system/libc.ts";
import { readText } from "../system/processes.ts";

const LOCK_EX = 2;
const LOCK_NB = 4;

interface AgentDir {
  /** `newId` or a random one, and the same for as long as the folder lasts. */
  readonly id: string;
  /** The folder, as an absolute path. */
  readonly dir: string;
  readonly journalDir: string;
  release(): void;
}

export class AgentDirInUse extends Error {
  override readonly name = "AgentDirInUse";
}

/** Makes the folder if need be, and keeps other agents out until `release` or this process's end. */
export function openAgentDir(dir: string, newId?: string): AgentDir {
  const { root, journal } = layoutOf(dir);
  mkdirSync(root, { recursive: true, mode: PASSAGE });
  const lockPath = join(root, "lock");
  let lock: number | undefined = openSync(lockPath, "a", PRIVATE_FILE);
  const release = (): void => {
    if (lock !== undefined) closeSync(lock);
    lock = undefined;
  };
  try {
    if (!tryLock(lock, lockPath)) {
      const holder = readText(lockPath)?.trim() || "unknown";
      throw new AgentDirInUse(
        `another agent (process ${holder}) is using ${root}: stop it, or use another folder`,
      );
    }
    noteHolder(lock);
    const id = readOrMakeId(root, newId);
    makeLayout(root);
    return { id, dir: root, journalDir: journal, release };
  } catch (error) {
    release();
    throw error;
  }
}

function tryLock(fd: number, path: string): boolean {
  const libc = loadLibc();
  if (libc) {
    if (libc.flock(fd, LOCK_EX | LOCK_NB) === 0) return true;
    if (libc.errno() === constants.errno.EWOULDBLOCK) return false;
    throw new Error(`cannot lock ${path}: its file system does not support flock`);
  }
  // The lock belongs to the open file, so it stays with us when the program exits.
  const { status } = spawnSync("flock", ["-n", "3"], { stdio: ["ignore", "ignore", "ignore", fd] });
  if (status === 0 || status === 1) return status === 0;
  throw new Error(`cannot lock ${path}: an agent needs Linux, with koffi or the flock program`);
}

/** Only for the refusal's message, so a full disk is no reason to fail. */
function noteHolder(lock: number): void {
  orUndefined(() => {
    ftruncateSync(lock);
    writeSync(lock, `${process.pid}\n`);
  });
}

function readOrMakeId(root: string, newId: string | undefined): string {
  const path = join(root, "agent.json");
  const text = readIfPresent(path);
  if (text !== undefined) return parseStored(identityFormat, text, path).id;
  placeShared(root);
  const id = newId ?? randomBytes(8).toString("hex");
  replaceFileSync(path, `${storedText(identityFormat, { id })}\n`);
  return id;
}
