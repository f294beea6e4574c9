/** All that a new process does between `clone` and the task's program, as a list of system calls. */
import { constants } from "node:os";
import type { CallList, Room } from "./call-list.ts";
import type { Ending, Launch } from "./launcher.ts";

const { errno: ERRNO, signals: SIGNALS } = constants;

export const SIG_SETMASK = 2;
const LAST_SIGNAL = 64;
export const SIGSET_BYTES = 8;
const TIOCSCTTY = 0x540e;
const PR_SET_DUMPABLE = 4;
export const LAST_DESCRIPTOR = 0x7fff_ffff;
/** As the kernel's structures: the default action, and a set of no signals. */
const ZEROS = [0, 0, 0, 0, 0, 0, 0, 0];

/** Given a file that the kernel has refused, a shell runs it as a script. */
const THROUGH_SHELL = ["sh", "-c", 'exec "$0" "$@"'];
const NOT_EXECUTABLE = 126;

/** Besides those for signals, cgroups and inherited descriptors. */
const OTHER_CALLS = 16;
const OTHER_BYTES = 256;
const MAX_UTF8_BYTES_PER_UNIT = 3;

/** A child's list, and the positions in it that tell how far it got. */
export interface Plan {
  readonly list: CallList;
  readonly inside: number;
  readonly exec: number;
}

export function roomFor(launch: Launch, inherited: readonly number[] | undefined): Room {
  const { program, cwd, argv, env, entrance, credentials } = launch;
  let units = program.length + cwd.length;
  for (const arg of argv) units += arg.length + 1;
  for (const [name, value] of env) units += name.length + value.length + 2;
  return {
    calls: LAST_SIGNAL + (entrance?.fds.length ?? 0) + (inherited?.length ?? 0) + OTHER_CALLS,
    pointers: 2 * argv.length + env.size + (credentials?.groups.length ?? 0),
    bytes: units * MAX_UTF8_BYTES_PER_UNIT + OTHER_BYTES,
  };
}

/** `inherited` are the descriptors to close one by one, where the kernel cannot close a range. */
export function planOf(
  list: CallList,
  launch: Launch,
  inherited: readonly number[] | undefined,
): Plan {
  const { stdio, terminal, entrance, credentials } = launch;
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
  stdio.forEach((fd, target) => {
    if (fd !== target) list.call("dup3", fd, target);
  });
  if (terminal !== undefined) list.call("ioctl", 0, TIOCSCTTY);
  if (inherited === undefined) list.call("close_range", 3, LAST_DESCRIPTOR);
  for (const fd of inherited ?? []) list.tolerate(list.call("close", fd), ERRNO.EBADF);

  if (credentials) {
    const { uid, gid, groups } = credentials;
    list.call("setgroups", groups.length, list.integers(groups));
    list.call("setresgid", gid, gid, gid);
    // From here its user can signal it, but not trace it: the kernel marks the memory as it changes,
    // unless fs.suid_dumpable is 1, in which case users.ts has refused the task.
    list.call("setresuid", uid, uid, uid);
    list.call("prctl", PR_SET_DUMPABLE, 0);
  }
  list.call("chdir", list.text(launch.cwd));
  list.call("rt_sigprocmask", SIG_SETMASK, zeros, 0, SIGSET_BYTES);
  return { list, inside, exec: planExec(list, launch) };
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
export function failureOf({ list, exec }: Plan, ending: Ending): Ending | undefined {
  const failed = list.failedCall();
  if (failed !== undefined) return errorOf(list.errnoOf(failed));
  const shellRefused =
    list.isMade(exec) && ending.type === "exit" && ending.code === NOT_EXECUTABLE;
  return shellRefused ? errorOf(ERRNO.ENOEXEC) : undefined;
}

export function errorOf(errno: number | undefined): Ending {
  const name = Object.entries(ERRNO).find(([, each]) => each === errno)?.[0];
  return { type: "error", code: name ?? `errno ${errno}` };
}
