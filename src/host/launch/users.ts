/** Who a task runs as, and acting with that user's permissions. */

import { spawnSync } from "node:child_process";
import { userInfo } from "node:os";
import { codeOf } from "../../protocol/errors.ts";
import { CannotStart, orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import { readText } from "../system/processes.ts";
import { DEFAULT_PATH } from "./command.ts";
import { MACHINE } from "./machine.ts";

const LOOKUP_TIMEOUT_MS = 5000;
/** A change to a user or their groups takes effect within this time. */
const REMEMBER_MS = 30_000;
const MAX_REMEMBERED = 1024;
const NO_UID = 2 ** 32 - 1;

export interface Credentials {
  readonly uid: number;
  readonly gid: number;
  readonly groups: readonly number[];
}

export interface User {
  readonly name: string;
  readonly home: string;
  /** Missing for the user that the executor itself runs as. */
  readonly other?: Credentials;
}

export function ownUser(): User {
  // A container may run as a uid that has no name.
  const info = orUndefined(() => userInfo());
  return { name: info?.username ?? String(process.getuid?.()), home: info?.homedir ?? "/" };
}

/** The function throws CannotStart for a user whose tasks cannot run here. */
export function createUserFinder(anyUser: boolean): (name: string) => User {
  const own = ownUser();
  const isRoot = process.geteuid?.() === 0;
  const known = new Map<string, { user: User | undefined; untilMs: number }>();
  return (name) => {
    if (isRoot ? name === "root" : anyUser || name === own.name) return own;
    if (!isRoot) {
      const advice = "run the agent as root, or with --any-user";
      throw new CannotStart("no-user", `this agent runs only the tasks of ${own.name}: ${advice}`);
    }
    let entry = known.get(name);
    if (entry === undefined || entry.untilMs < performance.now()) {
      if (known.size >= MAX_REMEMBERED) known.clear();
      entry = { user: lookUp(name), untilMs: performance.now() + REMEMBER_MS };
      known.set(name, entry);
    }
    if (entry.user) return entry.user;
    throw new CannotStart("no-user", `the agent's machine has no user ${JSON.stringify(name)}`);
  };
}

/** Through the system's programs, so that users from LDAP and the like are found too. */
function lookUp(name: string): User | undefined {
  if (name.includes("\0")) return undefined;
  const ask = (program: string, question: string): string => {
    const { error, stdout } = spawnSync(program, [question, "--", name], {
      encoding: "utf8",
      env: { PATH: DEFAULT_PATH },
      timeout: LOOKUP_TIMEOUT_MS,
    });
    if (error)
      throw new CannotStart(
        "no-user",
        `cannot look up user ${name}: ${error.message}`,
        codeOf(error),
      );
    return stdout.trim();
  };
  const [found, , uid, gid, , home] = ask("getent", "passwd").split(":");
  // getent also takes a number, and "0" must not come to mean root.
  if (found !== name || !uid || !gid) return undefined;
  refuseUnsafe(name, Number(uid));
  const groups = (ask("id", "-G") || gid).split(" ").map(Number);
  return { name, home: home || "/", other: { uid: Number(uid), gid: Number(gid), groups } };
}

function refuseUnsafe(name: string, uid: number): void {
  // Only admins may be root, and the cluster knows root by its name.
  if (uid === 0) {
    throw new CannotStart("no-user", `user ${name} is root by another name on the agent's machine`);
  }
  // To `setresuid` it means "leave as it is", which is root.
  if (uid === NO_UID) throw new CannotStart("no-user", `user ${name} has no valid uid`);
  // Giving the child a copy of the executor's memory would not help: that holds its credentials too.
  if (readText("/proc/sys/fs/suid_dumpable")?.trim() === "1") {
    const problem = "fs.suid_dumpable is 1 on the agent's machine, which would let a user trace it";
    throw new CannotStart("no-user", `${problem}: set it to 0 or 2`);
  }
}

interface Switch {
  groups(groups: readonly number[]): void;
  gid(gid: number): void;
  uid(uid: number): void;
}

/** By system calls where it can, as the C library's functions would change every thread. */
function switchOf(libc: Libc | undefined): Switch {
  const numbers = MACHINE?.calls;
  if (!libc || !numbers) {
    return {
      groups: (groups) => process.setgroups?.(groups),
      gid: (gid) => process.setgid?.(gid),
      uid: (uid) => process.seteuid?.(uid),
    };
  }
  const check = (result: number): void => {
    if (result !== 0) throw new Error(`cannot change user (errno ${libc.errno()})`);
  };
  return {
    groups: (list) =>
      check(libc.syscallWithList(numbers.setgroups, list.length, Uint32Array.from(list))),
    gid: (gid) => check(libc.syscall(numbers.setresgid, gid, gid, gid)),
    uid: (uid) => check(libc.syscall(numbers.setresuid, -1, uid, -1)),
  };
}

/**
 * Runs `act` with the user's groups and effective uid, so that the kernel decides what it may open. The real
 * uid stays root's, or the user could send the executor signals meanwhile.
 */
export function actAs<Result>(
  user: Pick<User, "other">,
  libc: Libc | undefined,
  act: () => Result,
): Result {
  if (!user.other) return act();
  const set = switchOf(libc);
  const [groups, gid] = [process.getgroups?.() ?? [], process.getegid?.() ?? 0];
  try {
    set.groups(user.other.groups);
    set.gid(user.other.gid);
    set.uid(user.other.uid);
    return act();
  } finally {
    set.uid(0);
    set.gid(gid);
    set.groups(groups);
  }
}
