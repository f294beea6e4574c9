/** Collects the statuses of children that Node does not know of. */
import type { Libc } from "../system/libc.ts";
import type { Ending } from "./launcher.ts";

const P_ALL = 0;
const WNOHANG = 1;
const WEXITED = 4;
const WNOWAIT = 0x0100_0000;

/** Where `si_pid` is in a siginfo_t, in 32-bit words. */
const SI_PID = /64|s390x/.test(process.arch) ? 4 : 3;
/** For a status that something else took, or a SIGCHLD listener that something else removed. */
const SWEEP_MS = 1000;

/** Collects only the children that it is given: the others belong to Node. */
export function createReaper(libc: Libc): (pid: number, ended: (ending: Ending) => void) => void {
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

  // At once, but only once in a turn of the event loop: libuv reads signals until none is left, and
  // a stream of short tasks that started from here would keep the loop from everything else.
  let signals = 0;
  const endTurn = (): void => {
    if (signals > 1) reap();
    signals = 0;
  };
  process.on("SIGCHLD", () => {
    if (signals++ > 0) return;
    setImmediate(endTurn);
    reap();
  });
  setInterval(sweep, SWEEP_MS).unref();
  return (pid, ended) => void children.set(pid, ended);
}

function decode(status: number): Ending {
  const signal = status & 0x7f;
  return signal === 0 ? { type: "exit", code: (status >> 8) & 0xff } : { type: "signal", signal };
}
