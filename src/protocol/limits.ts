/** The resource limits of a process, which `ulimit` shows. */
import * as z from "zod";
import { extra, needs } from "./capabilities.ts";

/** In the order of their numbers on Linux, which is that of /proc/PID/limits. */
export const LIMIT_NAMES = [
  ...(["cpu", "fsize", "data", "stack", "core"] as const),
  ...(["rss", "nproc", "nofile", "memlock", "as"] as const),
] as const;
export type LimitName = (typeof LIMIT_NAMES)[number];

const limits = z.partialRecord(z.enum(LIMIT_NAMES), z.int().nonnegative().nullable());

/** Soft limits, in the kernel's units: seconds, bytes or a count. Null is no limit. */
export type Limits = z.infer<typeof limits>;

// Every Slurm job has both, and must still run where an older executor lives on after an upgrade.
const USUAL_UMASK = 0o022;
export const limitsSchema = extra("limits", limits.optional());
export const umaskSchema = needs(
  "limits",
  z.int().min(0).max(0o777).optional(),
  (umask) => umask !== USUAL_UMASK,
);
