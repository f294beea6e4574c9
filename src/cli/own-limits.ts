/** The umask and the resource limits of whoever has started this process. */
import { readFileSync } from "node:fs";
import { LIMIT_NAMES, type Limits } from "../protocol/limits.ts";

/** Empty where there is no /proc. */
function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return "";
  }
}

function softLimitsOf(pid: number | "self"): Limits {
  const lines = readProc(`${pid}/limits`).split("\n").slice(1);
  const entries = LIMIT_NAMES.flatMap((name, at) => {
    const soft = /\s(\d+|unlimited)\s/.exec(lines[at] ?? "")?.[1];
    return soft === undefined ? [] : [[name, Number.isSafeInteger(+soft) ? +soft : null]];
  });
  return Object.fromEntries(entries);
}

export function ownLimits(): Limits {
  const own = softLimitsOf("self");
  // Node raises its limit of open files to the hard one as it starts, so only its parent tells.
  const { nofile } = softLimitsOf(process.ppid);
  return nofile && own.nofile ? { ...own, nofile: Math.min(nofile, own.nofile) } : own;
}

export function ownUmask(): number | undefined {
  const digits = /^Umask:\s*([0-7]+)/m.exec(readProc("self/status"))?.[1];
  return digits === undefined ? undefined : Number.parseInt(digits, 8);
}
