/** Ending what is left of a dead executor's tasks. */
import { existsSync } from "node:fs";
import { basename } from "node:path";
import { removeBundles } from "../container/bundle.ts";
import { keptSandboxesOf, type Layout, nameOfTask } from "../folder/layout.ts";
import type { ExecutorRecord, StartedAttempt } from "../folder/roster.ts";
import { killUnder, removeCgroups } from "../isolation/cgroup-files.ts";
import { listProcesses, NOT_YET_KNOWN, sandboxOf, sendSignal } from "../system/processes.ts";

/** Searches that are repeated because some process was between two programs. */
const MAX_DOUBTS = 10;

/** Returns a function that kills what it finds, and tells whether there was nothing to find. */
export function createOrphanKiller(
  layout: Layout,
  { cgroups }: ExecutorRecord,
  tasks: readonly StartedAttempt[],
): () => boolean {
  if (cgroups.length === 0) return sessionKiller(layout, tasks);
  return () => {
    const empty = killUnder(cgroups);
    if (!empty) return false;
    removeCgroups(cgroups);
    // A child that was on its way in has arrived since. Once they are gone, none can.
    if (cgroups.some((cgroup) => existsSync(cgroup)) && !killUnder(cgroups)) return false;
    removeBundles(layout, `${basename(cgroups[0] as string)}-`);
    return true;
  };
}

/**
 * A session's number may since have gone to another program, so it counts as a task's only on proof: its
 * leader is the process that was noted, or a member has the task's sandbox in its environment.
 */
function sessionKiller(layout: Layout, tasks: readonly StartedAttempt[]): () => boolean {
  const live = tasks.filter((task) => task.live);
  const leaders = new Map(live.map(({ leader }) => [leader?.pid, leader?.startTicks]));
  const sandboxes = new Set(live.map((ref) => `${layout.sandboxes}/${nameOfTask(ref)}`));
  const sessions = new Set<number>();
  let doubts = 0;
  return () => {
    if (live.length === 0) return true;
    const all = listProcesses();
    const own = all.find(({ pid }) => pid === process.pid)?.session;
    let isInDoubt = false;
    for (const status of all) {
      const isLeader = leaders.get(status.pid) === status.startTicks;
      const found = sandboxOf(status);
      const sandbox = typeof found === "string" ? found : "";
      isInDoubt ||= found === NOT_YET_KNOWN;
      if (isLeader || sandboxes.has(sandbox) || sandbox.startsWith(`${keptSandboxesOf(layout)}/`))
        sessions.add(status.session);
    }
    const orphans = all.filter(({ session }) => session !== own && sessions.has(session));
    for (const { pid } of orphans) sendSignal(pid, "SIGKILL");
    return orphans.length === 0 && !(isInDoubt && doubts++ < MAX_DOUBTS);
  };
}
