/**
 * A restored cluster is a new generation. The old one went on after the backup, and its ids are in
 * users' files and on agents' disks, so every counter leaps past what that can have reached.
 */
import { type Registry, restoreRegistry, snapshotRegistry } from "../../actors/master/registry.ts";
import type { JobTable } from "../../frameworks/batch/state/table.ts";
import { restoreTable, snapshotTable } from "../../frameworks/batch/stored/snapshot.ts";
import { encodeSnapshot } from "../../runtime/shell/records.ts";
import {
  closedAppsSnapshot,
  decodeContents,
  isVersion1,
  upgradedSnapshot,
} from "../wiring/batch-upgrade.ts";
import type { JournalName, Journals } from "./stores.ts";

const JOB_ID_LEAP = 1_000_000;
const ATTEMPT_LEAP = 100_000_000;

export interface State {
  readonly batch: JobTable;
  readonly registry: Registry;
}

export async function loadState({ apps, batch, registry }: Journals): Promise<State> {
  const jobs = decodeContents(
    isVersion1(batch)
      ? { snapshot: await upgradedSnapshot(decodeContents(batch), apps), entries: [] }
      : batch,
  );
  const rest = decodeContents(registry);
  return {
    batch: restoreTable(jobs.snapshot, jobs.records),
    registry: restoreRegistry(rest.snapshot, rest.records),
  };
}

export function snapshotsOf({ batch, registry }: State): Record<JournalName, Uint8Array> {
  return {
    apps: closedAppsSnapshot(),
    batch: encodeSnapshot(snapshotTable(batch)),
    registry: encodeSnapshot(snapshotRegistry(registry)),
  };
}

/** `term` is above that of every journal that the new generation will write to. */
export function startGeneration({ batch, registry }: State, term: number): void {
  batch.nextId = (Math.ceil(batch.nextId / JOB_ID_LEAP) + 1) * JOB_ID_LEAP;
  batch.packed.clear();
  for (const job of batch.jobs.values()) job.attempts += ATTEMPT_LEAP;

  // Agents register afresh. What ran on one that is not back at once is lost.
  registry.agents.clear();
  for (const [id, entry] of registry.frameworks) {
    registry.frameworks.set(id, { ...entry, term: entry.term + term, active: null });
  }
}
