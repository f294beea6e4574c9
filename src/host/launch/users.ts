/** Who a task runs as, and acting with that user's permissions. */
import { spawnSync } from "node:child_process";
import { userInfo } from "node:os";
import { CannotStart, orUndefined } from "../errors.ts";
import type { Libc } from "../libc.ts";
import { DEFAULT_PATH, findSystemProgram } from "./command.ts";
import type { Launch } from "./launcher.ts";

const LOOKUP_TIMEOUT_MS = 5000;
/** A change to a user or their groups takes effect within this time. */
const REMEMBER_MS = 30_000;
const MAX_REMEMBERED = 1024;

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
    if (name === own.name || (anyUser && !isRoot)) return own;
    if (!isRoot) {
      const advice = "run the agent as root, or let it run any user's tasks";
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
    if (error) throw new CannotStart("no-user", `cannot look up user ${name}: ${error.message}`);
    return stdout.trim();
  };
  const [found, , uid, gid, , home] = ask("getent", "passwd").split(":");
  // getent also takes a number, and "0" must not come to mean root.
  if (found !== name || !uid || !gid) return undefined;
  const groups = (ask("id", "-G") || gid).split(" ").map(Number);
  return { name, home: home || "/", other: { uid: Number(uid), gid: Number(gid), groups } };
}

interface Switch {
  groups(groups: readonly number[]): void;
  gid(gid: number): void;
  uid(uid: number): void;
}

/** setgroups, setresgid and setresuid. The C library's own would change every thread. */
const SYSCALLS: Partial<Record<string, readonly [number, number, number]>> = {
  x64: [116, 119, 117],
  arm64: [159, 149, 147],
};

function switchOf(libc: Libc | undefined): Switch {
  const numbers = SYSCALLS[process.arch];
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
    groups: (list) => check(libc.syscallWithList(numbers[0], list.length, Uint32Array.from(list))),
    gid: (gid) => check(libc.syscall(numbers[1], gid, gid, gid)),
    uid: (uid) => check(libc.syscall(numbers[2], -1, uid, -1)),
  };
}

/**
 * Runs `act` with the user's groups and effective uid, so that the kernel decides what it may open. The real
 * uid stays root's, or the user could send the executor signals meanwhile.
 */
export function actAs<Result>(user: User, libc: Libc | undefined, act: () => Result): Result {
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

/** What the dynamic loader removes from the environment while real and effective ids differ. */
const UNSAFE_VARIABLE =
  /^(LD_.*|MALLOC_.*|GCONV_PATH|GETCONF_DIR|GLIBC_TUNABLES|HOSTALIASES|LOCALDOMAIN|LOCPATH|NIS_PATH|NLSPATH|RESOLV_HOST_CONF|RES_OPTIONS|TMPDIR|TZDIR)$/;

/**
 * To be spawned within `actAs`. posix_spawn cannot set the real uid, so setpriv does. Variables
 * that could steer setpriv are set only after it.
 */
export function droppingRoot(launch: Launch, { name: user }: User): Launch {
  const [setpriv, envProgram] = [findSystemProgram("setpriv"), findSystemProgram("env")];
  if (!setpriv || !envProgram) {
    const message = "running a task as another user needs setpriv (from util-linux) on the agent";
    throw new CannotStart("spawn-failed", message);
  }
  const env = new Map(launch.env);
  const late: string[] = [];
  for (const [name, value] of launch.env) {
    if (!UNSAFE_VARIABLE.test(name)) continue;
    env.delete(name);
    late.push(`${name}=${value}`);
  }
  // By name, as setpriv would first ask every user database for a number as a name.
  const argv = [setpriv, `--reuid=${user}`, "--"];
  if (late.length > 0) argv.push(envProgram, ...late);
  // env would take such a name for one more variable, or for an option.
  if (late.length > 0 && /^-|=/.test(launch.argv[0] ?? "")) argv.push(setpriv, "--");
  return { ...launch, program: setpriv, argv: [...argv, ...launch.argv], env };
}
