import { copyFileSync, statSync, truncateSync } from "node:fs";

/** A log keeps this much, and as much again in `NAME.1`. */
export const MAX_LOG_BYTES = 10 << 20;

/** Copies and truncates, so that whoever has the file open for appending just carries on. */
export function trimLog(path: string): void {
  try {
    if (statSync(path).size <= MAX_LOG_BYTES) return;
    try {
      copyFileSync(path, `${path}.1`);
    } finally {
      truncateSync(path);
    }
  } catch {
    // A missing log or a full disk is no reason to stop a service.
  }
}
