/** The umask and the resource limits of whoever has started this process. */
import type { Limits } from "../protocol/limits.ts";
import { limitsOf, readProc } from "../runtime/limits.ts";

export function ownLimits(): Limits {
  const own = limitsOf("self", "soft");
  // Node raises its limit of open files to the hard one as it starts, so only its parent tells.
  const { nofile } = limitsOf(process.ppid, "soft");
  return nofile && own.nofile ? { ...own, nofile: Math.min(nofile, own.nofile) } : own;
}

export function ownUmask(): number | undefined {
  const digits = /^Umask:\s*([0-7]+)/m.exec(readProc("self/status"))?.[1];
  return digits === undefined ? undefined : Number.parseInt(digits, 8);
}
