/**
 * The fast launcher. As with posix_spawn, the child shares the executor's memory until it has a
 * program, so nothing is copied. But this child also enters its cgroups and becomes its user, and
 * the executor does not wait for it: not for a slow disk, nor for a user who stops it half way.
 */
import { constants, release } from "node:os";
import { orUndefined } from "../errors.ts";
import type { Libc } from "../libc.ts";
import { inheritableDescriptors } from "../processes.ts";
import { CallList, type Room } from "./call-list.ts";
import type { Ending, Launch, Launcher } from "./launcher.ts";
import { MACHINE, type Machine } from "./machine.ts";
import { createReaper } from "./reaper.ts";

const { errno: ERRNO, signals: SIGNALS } = constants;

const CLONE_VM = 0x100;
const SIG_SETMASK = 2;
const LAST_SIGNAL = 64;
const SIGSET_BYTES = 8;
const TIOCSCTTY = 0x540e;
const PR_SET_DUMPABLE = 4;
const LAST_DESCRIPTOR = 0x7fff_ffff;
/** As the kernel's structures: the default action, and a set of no signals. */
const ZEROS = [0, 0, 0, 0, 0, 0, 0, 0];

/** Given a file that the kernel has refused, a shell runs it as a script. */
const THROUGH_SHELL = ["sh", "-c", 'exec "$0" "$@"'];
const NOT_EXECUTABLE = 126;

/** Besides those for signals, cgroups and inherited descriptors. */
const OTHER_CALLS = 16;
const OTHER_BYTES = 256;
const MAX_UTF8_BYTES_PER_UNIT = 3;

/** A child gets inside as soon as it has a processor. Only one that was killed first never does. */
const MAX_SETTLE_MS = 2000;
const SETTLE_POLL_MS = 0.05;

/** A child's list, and the positions in it that tell how far it got. */
interface Plan {
  readonly list: CallList;
  readonly inside: number;
  readonly exec: number;
}

let shared: { readonly launcher: Launcher | undefined } | undefined;

/**
 * One for the process, however many executors it holds, as all children share one SIGCHLD.
 * Undefined on a processor that it does not know, or where memory may not be made executable.
 */
export function cloneLauncher(libc: Libc): Launcher | undefined {
  shared ??= { launcher: orUndefined(() => MACHINE && createLauncher(libc, MACHINE)) };
  return shared.launcher;
}

function createLauncher(libc: Libc, machine: Machine): Launcher {
  const loop = libc.loadCode(machine.loop);
  const watch = createReaper(libc);
  // Since Linux 5.9.
  const closesRanges =
    libc.syscall(machine.calls.close_range, LAST_DESCRIPTOR, LAST_DESCRIPTOR, 0) === 0;
  const inherited = closesRanges ? undefined : inheritableDescriptors();
  const [allSignals, ownMask] = [Buffer.alloc(SIGSET_BYTES, 0xff), Buffer.alloc(SIGSET_BYTES)];
  const sharesWithUsers = isSharingSafe(release());
  const entering = new Set<Plan>();

  /** Returns the pid, or the negated errno. */
  function clone({ credentials, entrance }: Launch, { address }: CallList): number {
    // The OOM killer, too, ends all who share its victim's memory.
    const shares = !entrance?.isTight && (sharesWithUsers || !credentials);
    // Node's handlers must not run in the child.
    libc.maskSignals(machine.calls.rt_sigprocmask, SIG_SETMASK, allSignals, ownMask, SIGSET_BYTES);
    const pid = libc.clone(loop, address, (shares ? CLONE_VM : 0) | SIGNALS.SIGCHLD, address);
    const result = pid < 0 ? -libc.errno() : pid;
    libc.maskSignals(machine.calls.rt_sigprocmask, SIG_SETMASK, ownMask, null, SIGSET_BYTES);
    return result;
  }

  function start(launch: Launch, ended: (ending: Ending) => void): number | undefined {
    const list = CallList.take(libc, machine, roomFor(launch, inherited));
    const plan = planOf(list, launch, inherited);
    const pid = clone(launch, list);
    if (pid < 0) {
      list.release();
      queueMicrotask(() => ended(errorOf(-pid)));
      return undefined;
    }
    entering.add(plan);
    watch(pid, (ending) => {
      const failure = failureOf(plan, ending);
      entering.delete(plan);
      list.release();
      ended(failure ?? ending);
    });
    return pid;
  }

  return Object.assign(start, { settle: () => settle(entering) });
}

/** Before Linux 5.16, a core dump ends all who share the memory, and a user can ask for one. */
export function isSharingSafe(kernelRelease: string): boolean {
  const [major = 0, minor = 0] = kernelRelease.split(".").map((part) => Number.parseInt(part, 10));
  return major > 5 || (major === 5 && minor >= 16);
}

function roomFor(launch: Launch, inherited: readonly number[] | undefined): Room {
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

/** All that happens between `clone` and the task's program. */
function planOf(list: CallList, launch: Launch, inherited: readonly number[] | undefined): Plan {
  const { stdio, terminal, entrance, credentials } = launch;
  const zeros = list.integers(ZEROS);
  // A thread that names itself as "0" is spared the kernel's slow migration lock.
  const self = list.text("0");
  for (const fd of entrance?.fds ?? []) list.call("write", fd, self, 1);
  const inside = list.call("setsid");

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
    // From here its user can signal it, but not trace it: the kernel marks the memory as it changes.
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
function failureOf({ list, exec }: Plan, ending: Ending): Ending | undefined {
  const failed = list.failedCall();
  if (failed !== undefined) return errorOf(list.errnoOf(failed));
  const shellRefused =
    list.isMade(exec) && ending.type === "exit" && ending.code === NOT_EXECUTABLE;
  return shellRefused ? errorOf(ERRNO.ENOEXEC) : undefined;
}

function errorOf(errno: number | undefined): Ending {
  const name = Object.entries(ERRNO).find(([, each]) => each === errno)?.[0];
  return { type: "error", code: name ?? `errno ${errno}` };
}

const never = new Int32Array(new SharedArrayBuffer(4));

function settle(entering: Set<Plan>): void {
  const untilMs = performance.now() + MAX_SETTLE_MS;
  for (const { list, inside } of entering) {
    while (!list.isMade(inside) && list.failedCall() === undefined && performance.now() < untilMs) {
      Atomics.wait(never, 0, 0, SETTLE_POLL_MS);
    }
  }
  entering.clear();
}
