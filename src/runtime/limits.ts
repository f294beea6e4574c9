/** The resource limits of a process, as the kernel shows them. */
import { readFileSync } from "node:fs";
import { LIMIT_NAMES, type Limits } from "../protocol/limits.ts";

/** Empty where there is no /proc. */
export function readProc(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "latin1");
  } catch {
    return "";
  }
}

export function limitsOf(pid: number | "self", kind: "soft" | "hard"): Limits {
  const lines = readProc(`${pid}/limits`).split("\n").slice(1);
  const entries = LIMIT_NAMES.flatMap((name, at) => {
    const value = lines[at]?.match(/\b(\d+|unlimited)\b/g)?.[kind === "soft" ? 0 : 1];
    return value === undefined ? [] : [[name, Number.isSafeInteger(+value) ? +value : null]];
  });
  return Object.fromEntries(entries);
}
