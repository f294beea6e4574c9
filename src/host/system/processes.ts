/** What /proc says about processes. */
import { readdirSync, readFileSync } from "node:fs";
import { orUndefined } from "./errors.ts";

/** Names one process for good, although pids are used again. */
export interface ProcessId {
  readonly pid: number;
  /** Clock ticks from boot to its start. */
  readonly startTicks: number;
}

export interface ProcessStatus extends ProcessId {
  readonly parent: number;
  readonly session: number;
  /** False from its birth until it calls `execve`. */
  readonly hasProgram: boolean;
  /** Undefined while it is inside `execve`, where it has memory but no code yet. */
  readonly environmentBytes: number | undefined;
  /** It waits in the kernel where no signal wakes it, or it has ended but for some threads. */
  readonly isBlocked: boolean;
}

const FORKED_WITHOUT_EXEC = 0x40;

export function readText(path: string): string | undefined {
  return orUndefined(() => readFileSync(path, "utf8"));
}

/** Undefined once the process has ended, collected or not. */
export function statusOf(pid: number): ProcessStatus | undefined {
  const stat = readText(`/proc/${pid}/stat`);
  if (!stat) return undefined;
  // The program's name comes first, and may hold spaces and parentheses.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const threads = Number(fields[17]);
  if (fields[0] === "X" || (fields[0] === "Z" && threads <= 1)) return undefined;
  const isLoading = fields[20] !== "0" && fields[23] === "0";
  return {
    pid,
    parent: Number(fields[1]),
    session: Number(fields[3]),
    hasProgram: (Number(fields[6]) & FORKED_WITHOUT_EXEC) === 0,
    environmentBytes: isLoading ? undefined : Number(fields[48]) - Number(fields[47]),
    isBlocked: fields[0] === "D" || fields[0] === "Z",
    startTicks: Number(fields[19]),
  };
}

export function isRunning({ pid, startTicks }: ProcessId): boolean {
  return statusOf(pid)?.startTicks === startTicks;
}

export function listProcesses(): ProcessStatus[] {
  return readdirSync("/proc").flatMap((name) =>
    /^\d+$/.test(name) ? (statusOf(Number(name)) ?? []) : [],
  );
}

const SANDBOX_VARIABLE = "ALLOT_SANDBOX=";
/** For a process that is between two programs. Ask again soon. */
export const NOT_YET_KNOWN = Symbol("not yet known");
type Sandbox = string | undefined | typeof NOT_YET_KNOWN;
const sandboxes = new WeakMap<ProcessStatus, Sandbox>();

/** That of the task from which the process has its environment. It is read once for each status. */
export function sandboxOf(status: ProcessStatus): Sandbox {
  if (!sandboxes.has(status)) sandboxes.set(status, readSandbox(status.pid));
  return sandboxes.get(status);
}

function readSandbox(pid: number): Sandbox {
  // A read that meets an `execve` is cut short, and the kernel's count of the bytes shows that.
  const bytes = orUndefined(() => readFileSync(`/proc/${pid}/environ`));
  if (bytes === undefined) return undefined;
  const entries = bytes.toString().split("\0");
  const entry = entries.find((each) => each.startsWith(SANDBOX_VARIABLE));
  if (entry) return entry.slice(SANDBOX_VARIABLE.length);
  const now = statusOf(pid);
  return now && now.environmentBytes !== bytes.length ? NOT_YET_KNOWN : undefined;
}

const CLOSE_ON_EXEC = 0o2000000;

/** Those that a child would inherit. Node marks all that it opens, but not all that it is given. */
export function inheritableDescriptors(): number[] {
  const fds = (orUndefined(() => readdirSync("/proc/self/fdinfo")) ?? []).map(Number);
  return fds.filter((fd) => {
    const flags = /^flags:\s*(\d+)/m.exec(readText(`/proc/self/fdinfo/${fd}`) ?? "")?.[1];
    return fd > 2 && flags !== undefined && (Number.parseInt(flags, 8) & CLOSE_ON_EXEC) === 0;
  });
}

export function bootId(): string {
  return readText("/proc/sys/kernel/random/boot_id")?.trim() ?? "";
}

/** Harmless if the process has ended. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  // A process of another pid namespace is listed as 0, which to kill() means our own group.
  if (pid > 1 && pid !== process.pid) orUndefined(() => process.kill(pid, signal));
}
