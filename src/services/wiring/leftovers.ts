/** What executors leave in an agent's folder, read while no agent is there to ask. */
import { existsSync } from "node:fs";
import { createOrphanKiller } from "../../host/agent/orphans.ts";
import { layoutOf } from "../../host/folder/layout.ts";
import { listGenerations, readRecord, readRoster } from "../../host/folder/roster.ts";
import { isRunning } from "../../host/system/processes.ts";
import { unlessItThrows } from "../../protocol/errors.ts";

const KILL_POLL_MS = 5;
const KILL_WAIT_MS = 5000;

function executorsOf(agentDir: string) {
  const layout = layoutOf(agentDir);
  if (!existsSync(layout.executors)) return [];
  return listGenerations(layout).flatMap((generation) => {
    const record = readRecord(layout, generation);
    return record ? [{ layout, record, tasks: () => readRoster(layout, generation) ?? [] }] : [];
  });
}

export function hasLiveExecutor(agentDir: string): boolean {
  return executorsOf(agentDir).some(({ record }) => !record.closed && isRunning(record));
}

/** Each kills its tasks as it ends. */
export function endExecutors(agentDir: string): void {
  for (const { record } of executorsOf(agentDir)) {
    if (!record.closed && isRunning(record)) unlessItThrows(() => process.kill(record.pid));
  }
}

/**
 * Kills the tasks of executors that have ended, or that end with this process, and tells whether
 * all are gone. It blocks, so that it can run as the process exits.
 */
export function killLeftovers(agentDir: string): boolean {
  const deadline = performance.now() + KILL_WAIT_MS;
  const pause = new Int32Array(new SharedArrayBuffer(4));
  let killers = executorsOf(agentDir)
    .filter(({ record }) => record.closed || record.pid === process.pid || !isRunning(record))
    .map(({ layout, record, tasks }) => createOrphanKiller(layout, record, tasks()));
  for (;;) {
    killers = killers.filter((foundNothing) => !foundNothing());
    if (killers.length === 0 || performance.now() > deadline) return killers.length === 0;
    Atomics.wait(pause, 0, 0, KILL_POLL_MS);
  }
}
