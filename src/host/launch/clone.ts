/**
 * The fast launcher. As with posix_spawn, the child shares the executor's memory until it has a
 * program, so nothing is copied. But this child also enters its cgroups and becomes its user, and
 * the executor does not wait for it: not for a slow disk, nor for a user who stops it half way.
 */
import { constants, release } from "node:os";
import { orUndefined } from "../system/errors.ts";
import type { Libc } from "../system/libc.ts";
import { inheritableDescriptors } from "../system/processes.ts";
import { CallList } from "./call-list.ts";
import { type Ending, type Launch, type Launcher, waitForChild } from "./launcher.ts";
import { codeOfLoop, MACHINE, type Machine } from "./machine.ts";
import {
  errorOf,
  failureOf,
  LAST_DESCRIPTOR,
  type Plan,
  planOf,
  roomFor,
  SIG_SETMASK,
  SIGSET_BYTES,
} from "./plan.ts";
import { createReaper } from "./reaper.ts";

const CLONE_VM = 0x100;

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
  const loop = libc.loadCode(codeOfLoop(machine));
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
    const pid = libc.clone(
      loop,
      address,
      (shares ? CLONE_VM : 0) | constants.signals.SIGCHLD,
      address,
    );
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

function settle(entering: Set<Plan>): void {
  waitForChild(() => {
    for (const plan of entering) {
      if (!plan.list.isMade(plan.inside) && plan.list.failedCall() === undefined) return false;
      entering.delete(plan);
    }
    return true;
  });
  entering.clear();
}
