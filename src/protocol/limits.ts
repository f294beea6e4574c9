/** The resource limits of a process, which `ulimit` shows. */
import * as z from "zod";

/** In the order of their numbers on Linux, which is that of /proc/PID/limits. */
export const LIMIT_NAMES = [
  ...(["cpu", "fsize", "data", "stack", "core"] as const),
  ...(["rss", "nproc", "nofile", "memlock", "as"] as const),
] as const;
export type LimitName = (typeof LIMIT_NAMES)[number];

/** Soft limits, in the kernel's units: seconds, bytes or a count. Null is no limit. */
export const limitsSchema = z.partialRecord(z.enum(LIMIT_NAMES), z.int().nonnegative().nullable());
export type Limits = z.infer<typeof limitsSchema>;

export const umaskSchema = z.int().min(0).max(0o777);
