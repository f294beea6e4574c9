/** All that a new process does between `clone` and the task's program, as a list of system calls. */
import { constants as fileConstants } from "node:fs";
import { constants } from "node:os";
import { LIMIT_NAMES } from "../../protocol/limits.ts";
import type { CallList, Room } from "./call-list.ts";
import type { Ending, Launch, OutputFiles, Step } from "./launcher.ts";
import type { Limit } from "./limits.ts";
import { OUTPUT_MODE, openFlags } from "./outputs.ts";
import type { Credentials } from "./users.ts";

const { errno: ERRNO, signals: SIGNALS } = constants;

export const SIG_SETMASK = 2;
const LAST_SIGNAL = 64;
export const SIGSET_BYTES = 8;
const TIOCSCTTY = 0x540e;
const PR_SET_DUMPABLE = 4;
const AT_FDCWD = -100;
const F_SETFL = 4;
const UNCHANGED = -1;
const FOLDER_MODE = 0o777;
export const LAST_DESCRIPTOR = 0x7fff_ffff;
/** As the kernel's structures: the default action, and a set of no signals. */
const ZEROS = [0, 0, 0, 0, 0, 0, 0, 0];

/** Given a file that the kernel has refused, a shell runs it as a script. */
const THROUGH_SHELL = ["sh", "-c", 'exec "$0" "$@"'];
const NOT_EXECUTABLE = 126;

/** Besides those for signals, cgroups, inherited descriptors and folders. */
const OTHER_CALLS = 32;
const OTHER_BYTES = 256;
const MAX_UTF8_BYTES_PER_UNIT = 3;

/** A child's list, and the positions in it that tell how far it got. */
export interface Plan {
  readonly list: CallList;
  readonly inside: number;
  /** The first call of each, in order. */
  readonly steps: readonly (readonly [Step, number])[];
  readonly exec: number;
}

export function roomFor(launch: Launch, inherited: readonly number[] | undefined): Room {
  const { program, cwd, argv, env, entrance, credentials, files, limits = [] } = launch;
  const paths = [files?.stdout, files?.stderr].flatMap((path) =>
    path ? [path, ...foldersOf(path)] : [],
  );
  const groups = files?.opener ? files.opener.groups.length + ownGroups().length : 0;
  let units = program.length + cwd.length;
  for (const path of paths) units += path.length + 1;
  for (const arg of argv) units += arg.length + 1;
  for (const [name, value] of env) units += name.length + value.length + 2;
  return {
    calls:
      LAST_SIGNAL +
      (entrance?.fds.length ?? 0) +
      (inherited?.length ?? 0) +
      paths.length +
      limits.length +
      OTHER_CALLS,
    pointers:
      2 * argv.length + 3 * limits.length + env.size + (credentials?.groups.length ?? groups),
    bytes: units * MAX_UTF8_BYTES_PER_UNIT + OTHER_BYTES,
  };
}

/** `inherited` are the descriptors to close one by one, where the kernel cannot close a range. */
export function planOf(
  list: CallList,
  launch: Launch,
  inherited: readonly number[] | undefined,
): Plan {
  const { socket, terminal, entrance, credentials } = launch;
  const kept = socket === undefined ? launch.stdio : [...launch.stdio, socket];
  const zeros = list.integers(ZEROS);
  // A thread that names itself as "0" is spared the kernel's slow migration lock.
  const self = list.text("0");
  for (const fd of entrance?.fds ?? []) list.call("write", fd, self, 1);
  const inside = list.call("setsid");

  // The child is born with Node's handlers and ignored signals, and with all of them blocked.
  for (let signal = 1; signal <= LAST_SIGNAL; signal++) {
    if (signal === SIGNALS.SIGKILL || signal === SIGNALS.SIGSTOP) continue;
    list.call("rt_sigaction", signal, zeros, 0, SIGSET_BYTES);
  }
  kept.forEach((fd, target) => {
    if (fd !== target) list.call("dup3", fd, target);
  });
  if (terminal !== undefined) list.call("ioctl", 0, TIOCSCTTY);
  if (inherited === undefined) list.call("close_range", kept.length, LAST_DESCRIPTOR);
  for (const fd of inherited ?? []) {
    if (fd >= kept.length) list.tolerate(list.call("close", fd), ERRNO.EBADF);
  }

  if (credentials) {
    const { uid } = credentials;
    planGroups(list, credentials);
    // From here its user can signal it, but not trace it: the kernel marks the memory as it changes,
    // unless fs.suid_dumpable is 1, in which case users.ts has refused the task.
    list.call("setresuid", uid, uid, uid);
    list.call("prctl", PR_SET_DUMPABLE, 0);
  }
  // What follows may hang on the user's file system, and a signal must then end it.
  list.call("rt_sigprocmask", SIG_SETMASK, zeros, 0, SIGSET_BYTES);
  if (launch.umask !== undefined) list.call("umask", launch.umask);
  const steps: [Step, number][] = [["cwd", list.call("chdir", list.text(launch.cwd))]];
  if (launch.files) steps.push(...planFiles(list, launch.files));
  for (const limit of launch.limits ?? []) planLimit(list, limit);
  return { list, inside, steps, exec: planExec(list, launch) };
}

const ownGroups = (): number[] => process.getgroups?.() ?? [];

function planGroups(list: CallList, { gid, groups }: Omit<Credentials, "uid">): void {
  list.call("setgroups", groups.length, list.integers(groups));
  list.call("setresgid", gid, gid, gid);
}

function planLimit(list: CallList, { name, soft, hard }: Limit): void {
  // Two words, each as its halves. No limit has every bit set.
  const halves = [soft, hard].flatMap((n) =>
    n === null ? [-1, -1] : [n, Math.floor(n / 2 ** 32)],
  );
  list.call("prlimit64", 0, LIMIT_NAMES.indexOf(name), list.integers(halves), 0);
}

/** Those above a path, from the top. */
function foldersOf(path: string): string[] {
  return Array.from(path.matchAll(/(?<=.)\//gs), ({ index }) => path.slice(0, index));
}

function planFiles(list: CallList, files: OutputFiles): [Step, number][] {
  const { opener } = files;
  if (opener) {
    planGroups(list, opener);
    list.call("setresuid", UNCHANGED, opener.uid, UNCHANGED);
    list.call("prctl", PR_SET_DUMPABLE, 0);
  }
  const steps = (["stdout", "stderr"] as const).flatMap((stream, at): [Step, number][] => {
    const [path, fd] = [files[stream], at + 1];
    if (path === undefined) return [];
    const first = list.call("close", fd);
    for (const folder of foldersOf(path)) {
      list.tolerate(list.call("mkdirat", AT_FDCWD, list.text(folder), FOLDER_MODE), ERRNO.EEXIST);
    }
    // It gets the lowest free descriptor, which is the one that was just closed.
    list.call("openat", AT_FDCWD, list.text(path), openFlags(files), OUTPUT_MODE);
    list.call("fcntl", fd, F_SETFL, fileConstants.O_APPEND);
    return [[stream, first]];
  });
  if (opener) {
    list.call("setresuid", UNCHANGED, 0, UNCHANGED);
    planGroups(list, { gid: process.getegid?.() ?? 0, groups: ownGroups() });
  }
  return steps;
}

function planExec(list: CallList, { program, argv, env }: Launch): number {
  const path = list.text(program);
  const args = argv.map((arg) => list.text(arg));
  const variables: number[] = [];
  for (const [name, value] of env) variables.push(list.text(`${name}=${value}`));
  const envp = list.pointers(variables);
  const exec = list.call("execve", path, list.pointers(args), envp);
  list.tolerate(exec, ERRNO.ENOEXEC);
  const shell = THROUGH_SHELL.map((arg) => list.text(arg)).concat(path, args.slice(1));
  list.call("execve", list.text("/bin/sh"), list.pointers(shell), envp);
  return exec;
}

/** Undefined if the program started, and so the ending is its own. */
export function failureOf({ list, steps, exec }: Plan, ending: Ending): Ending | undefined {
  const failed = list.failedCall();
  if (failed !== undefined) {
    const step = failed < exec ? steps.findLast(([, first]) => first <= failed) : undefined;
    return errorOf(list.errnoOf(failed), step?.[0]);
  }
  const shellRefused =
    list.isMade(exec) && ending.type === "exit" && ending.code === NOT_EXECUTABLE;
  return shellRefused ? errorOf(ERRNO.ENOEXEC) : undefined;
}

export function errorOf(errno: number | undefined, at?: Step): Ending {
  const name = Object.entries(ERRNO).find(([, each]) => each === errno)?.[0];
  return { type: "error", code: name ?? `errno ${errno}`, at };
}
