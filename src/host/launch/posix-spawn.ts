/** The fast launcher: posix_spawn shares the executor's memory until exec, and copies none of it. */
import { constants } from "node:os";
import type { Libc } from "../libc.ts";
import { inheritableDescriptors } from "../processes.ts";
import { throughShell } from "./command.ts";
import type { Ending, Launch, Launcher } from "./launcher.ts";

const SETSIGDEF = 0x04;
const SETSIGMASK = 0x08;
const SETSID = 0x80;
const O_RDWR = 2;
const P_ALL = 0;
const WNOHANG = 1;
const WEXITED = 4;
const WNOWAIT = 0x0100_0000;

/** More than any C library's posix_spawnattr_t, posix_spawn_file_actions_t or sigset_t. */
const OPAQUE_BYTES = 1024;
/** Where `si_pid` is in a siginfo_t, in 32-bit words. */
const SI_PID = /64|s390x/.test(process.arch) ? 4 : 3;
/** For a status that something else took, or a SIGCHLD listener that something else removed. */
const SWEEP_MS = 1000;

let shared: Launcher | undefined;

/** One for the process, however many executors it holds, as all children share one SIGCHLD. */
export function posixSpawnLauncher(libc: Libc): Launcher {
  shared ??= createLauncher(libc);
  return shared;
}

function createLauncher(libc: Libc): Launcher {
  const attributes = Buffer.alloc(OPAQUE_BYTES);
  libc.initAttributes(attributes);
  // Node ignores SIGPIPE, and a task must not inherit that.
  libc.setDefaultSignals(attributes, Buffer.alloc(OPAQUE_BYTES, 0xff));
  libc.setSignalMask(attributes, Buffer.alloc(OPAQUE_BYTES));
  libc.setFlags(attributes, SETSID | SETSIGDEF | SETSIGMASK);
  const actions = Buffer.alloc(OPAQUE_BYTES);
  const pid = new Int32Array(new ArrayBuffer(4));
  const watch = createReaper(libc);

  const inherited = libc.addCloseFrom ? [] : inheritableDescriptors();
  const closeOthers = (): number =>
    libc.addCloseFrom?.(actions, 3) ??
    inherited.reduce((errno, fd) => errno || libc.addClose(actions, fd), 0);

  function spawn({ program, argv, env, cwd, stdio, terminal }: Launch): number {
    const envp: (string | null)[] = [];
    for (const [name, value] of env) envp.push(`${name}=${value}`);
    envp.push(null);
    libc.initActions(actions);
    try {
      return (
        // The first terminal that a session's leader opens becomes its controlling one.
        (terminal === undefined
          ? libc.addDup2(actions, stdio[0], 0)
          : libc.addOpen(actions, 0, terminal, O_RDWR, 0)) ||
        libc.addDup2(actions, stdio[1], 1) ||
        libc.addDup2(actions, stdio[2], 2) ||
        closeOthers() ||
        libc.addChdir(actions, cwd) ||
        libc.spawn(pid, program, actions, attributes, [...argv, null], envp)
      );
    } finally {
      libc.destroyActions(actions);
    }
  }

  return (launch, ended) => {
    let errno = spawn(launch);
    const script = errno === constants.errno.ENOEXEC && throughShell(launch);
    if (script) errno = spawn(script);
    if (errno !== 0) {
      queueMicrotask(() => ended({ type: "error", code: nameOfErrno(errno) }));
      return undefined;
    }
    watch(pid[0] as number, ended);
    return pid[0];
  };
}

/** Collects only the children that it is given: the others belong to Node. */
function createReaper(libc: Libc): (pid: number, ended: (ending: Ending) => void) => void {
  const children = new Map<number, (ending: Ending) => void>();
  const status = new Int32Array(new ArrayBuffer(4));
  const info = new Int32Array(new ArrayBuffer(128));

  function collect(pid: number): void {
    const result = libc.waitpid(pid, status, WNOHANG);
    if (result === 0) return;
    const ended = children.get(pid);
    children.delete(pid);
    const ending = result === pid ? decode(status[0] as number) : ({ type: "unknown" } as const);
    // Later, so that no task is spawned while the children are being walked.
    queueMicrotask(() => ended?.(ending));
  }

  function sweep(): void {
    for (const pid of children.keys()) collect(pid);
  }

  /** Peeking at who has ended keeps the cost independent of how many run. */
  function reap(): void {
    while (children.size > 0) {
      info[SI_PID] = 0;
      const failed = libc.waitid(P_ALL, 0, info, WEXITED | WNOHANG | WNOWAIT) !== 0;
      const pid = info[SI_PID] as number;
      if (!failed && pid === 0) return;
      if (failed || !children.has(pid)) break;
      collect(pid);
    }
    sweep();
  }

  // Not in the listener: libuv reads signals until none is left, and a stream of short tasks that
  // started from there would keep the event loop from everything else.
  let due = false;
  process.on("SIGCHLD", () => {
    if (due) return;
    due = true;
    setImmediate(() => {
      due = false;
      reap();
    });
  });
  setInterval(sweep, SWEEP_MS).unref();
  return (pid, ended) => void children.set(pid, ended);
}

function nameOfErrno(errno: number): string {
  return (
    Object.entries(constants.errno).find(([, each]) => each === errno)?.[0] ?? `errno ${errno}`
  );
}

function decode(status: number): Ending {
  const signal = status & 0x7f;
  return signal === 0 ? { type: "exit", code: (status >> 8) & 0xff } : { type: "signal", signal };
}
