import { isMainThread } from "node:worker_threads";
import type { Logger } from "../../runtime/log.ts";
import type { Libc } from "../system/libc.ts";
import { childProcessLauncher } from "./child-process.ts";
import { cloneLauncher } from "./clone.ts";
import type { Launcher } from "./launcher.ts";

/** The fastest that works here. */
export function chooseLauncher(libc: Libc | undefined, log: Logger): Launcher {
  // Only the main thread hears SIGCHLD.
  const fast = isMainThread && libc && cloneLauncher(libc);
  if (!fast) log.info("tasks start through child_process, which is slower: see allot doctor");
  return fast || childProcessLauncher;
}
