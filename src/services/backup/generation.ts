/**
 * A restored cluster is a new generation. The old one went on after the backup, and its ids are in
 * users' files and on agents' disks, so every counter leaps past what that can have reached.
 */
import { type Registry, restoreRegistry, snapshotRegistry } from "../../actors/master/registry.ts";
import { newestVersion } from "../../actors/versions.ts";
import {
  LEDGER_VERSION,
  type Ledger,
  restoreLedger,
  snapshotLedger,
} from "../../frameworks/apps/ledger.ts";
import type { JobTable } from "../../frameworks/batch/state/table.ts";
import {
  BOOK_VERSION,
  restoreTable,
  snapshotTable,
} from "../../frameworks/batch/stored/snapshot.ts";
import type { JournalContents } from "../../runtime/ports.ts";
import { decodeEntry, decodeSnapshot, encodeSnapshot } from "../../runtime/shell/records.ts";
import { ServiceError } from "../settings/options.ts";
import type { JournalName, Journals } from "./stores.ts";

const JOB_ID_LEAP = 1_000_000;
const ATTEMPT_LEAP = 100_000_000;

export interface State {
  readonly apps: Ledger;
  readonly batch: JobTable;
  readonly registry: Registry;
}

function load<Loaded>(
  { snapshot: packed, entries }: JournalContents,
  version: number,
  restore: (snapshot: unknown, records: readonly unknown[]) => Loaded,
): Loaded {
  const snapshot = packed && decodeSnapshot(packed);
  const records = entries.flatMap((entry, at) => decodeEntry(entry, `entry ${at} of a journal`));
  if (newestVersion(snapshot, records) <= version) return restore(snapshot, records);
  throw new ServiceError("usage", "A newer release of allot wrote this state. Upgrade allot.");
}

export function loadState({ apps, batch, registry }: Journals): State {
  return {
    apps: load(apps, LEDGER_VERSION, restoreLedger),
    batch: load(batch, BOOK_VERSION, restoreTable),
    registry: load(registry, Infinity, restoreRegistry),
  };
}

export function snapshotsOf({ apps, batch, registry }: State): Record<JournalName, Uint8Array> {
  return {
    apps: encodeSnapshot(snapshotLedger(apps)),
    batch: encodeSnapshot(snapshotTable(batch)),
    registry: encodeSnapshot(snapshotRegistry(registry)),
  };
}

/** `term` is above that of every journal that the new generation will write to. */
export function startGeneration({ apps, batch, registry }: State, term: number): void {
  batch.nextId = (Math.ceil(batch.nextId / JOB_ID_LEAP) + 1) * JOB_ID_LEAP;
  batch.packed.clear();
  for (const job of batch.jobs.values()) job.attempts += ATTEMPT_LEAP;

  // Its journal was read first, so it may still hold an application that has ended.
  apps.since = 0;
  for (const [job, { progress }] of apps.apps) {
    if (batch.apps.has(job)) progress.nextId += ATTEMPT_LEAP;
    else apps.apps.delete(job);
  }

  // Agents register afresh. What ran on one that is not back at once is lost.
  registry.agents.clear();
  for (const [id, entry] of registry.frameworks) {
    registry.frameworks.set(id, { ...entry, term: entry.term + term, active: null });
  }
}
