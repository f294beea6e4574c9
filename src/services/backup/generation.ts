/**
 * A restored or repaired cluster is a new generation. The old one went further, and its ids are in
 * users' files and on agents' disks, so every counter leaps past what that can have reached.
 */

import {
  keyOfFormer,
  type Registry,
  restoreRegistry,
  snapshotRegistry,
} from "../../actors/master/registry.ts";
import { holdTokens } from "../../actors/master/token-holds.ts";
import { holdSchedules } from "../../frameworks/batch/state/schedules.ts";
import type { JobTable } from "../../frameworks/batch/state/table.ts";
import { restoreTable, snapshotTable } from "../../frameworks/batch/stored/snapshot.ts";
import { hashOf } from "../../gateway/access/auth.ts";
import { idOf } from "../../protocol/tokens.ts";
import type { Lease } from "../../runtime/ports.ts";
import { encodeSnapshot } from "../../runtime/shell/records.ts";
import { ServiceError } from "../settings/options.ts";
import { markOf, readToken } from "../state/folder.ts";
import {
  closedAppsSnapshot,
  decodeContents,
  isVersion1,
  upgradedSnapshot,
} from "../wiring/batch-upgrade.ts";
import type { JournalName, Journals, Stores } from "./stores.ts";

const JOB_ID_LEAP = 1_000_000;
const ATTEMPT_LEAP = 100_000_000;
/** Agents refuse an epoch below one that they have seen. Past this, each costs them an election. */
const EPOCH_LEAP = 100;
/** In the registry's counters, where it outlasts the loss of the batch journal. */
const FIRST_JOB_ID = "firstJobId";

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

/** How many were put on hold. */
export interface Held {
  readonly jobs: number;
  readonly schedules: number;
  readonly tokens: number;
}

/** Stores `state` in place of what is `present`. `epoch` is the highest that is known to be used. */
export async function startGeneration(
  dir: string,
  stores: Stores,
  state: State,
  { epoch, present }: { epoch: number; present: Journals },
): Promise<Held> {
  const marks = { batch: markOf(dir, "batch"), registry: markOf(dir, "registry") };
  const marked = marks.batch.salvage();
  const epochs = [epoch, present.registry.term, marks.registry.salvage().term];
  leap(state, marked.nextId, Math.max(present.batch.term, marked.term));
  const held = putOnHold(state, idOf(hashOf(readToken(dir))));
  // From here until the end, no service of this machine starts.
  for (const mark of Object.values(marks)) mark.set({ isUnderRepair: true }).close();
  await raiseEpoch(stores.lease, Math.max(...epochs) + EPOCH_LEAP);
  const reset = (name: JournalName, snapshot: Uint8Array) => stores.journal(name).reset(snapshot);
  const registry = await reset("registry", encodeSnapshot(snapshotRegistry(state.registry)));
  const batch = await reset("batch", encodeSnapshot(snapshotTable(state.batch)));
  // Only now, as a batch journal of version 1 is not whole without it.
  await reset("apps", closedAppsSnapshot());
  marks.registry.set(registry).close();
  marks.batch.set({ ...batch, nextId: state.batch.nextId }).close();
  return held;
}

function leap({ batch, registry }: State, markedId: number, term: number): void {
  const nextId = Math.max(batch.nextId, markedId, registry.counters.get(FIRST_JOB_ID) ?? 0);
  batch.nextId = (Math.ceil(nextId / JOB_ID_LEAP) + 1) * JOB_ID_LEAP;
  registry.counters.set(FIRST_JOB_ID, batch.nextId);
  batch.packed.clear();
  for (const job of batch.jobs.values()) job.attempts += ATTEMPT_LEAP;

  // Agents register afresh. What ran on one that is not back at once is lost.
  for (const id of registry.agents.keys()) registry.counters.set(keyOfFormer(id), 1);
  registry.agents.clear();
  for (const [id, entry] of registry.frameworks) {
    registry.frameworks.set(id, { ...entry, term: entry.term + term, active: null });
  }
}

/**
 * What was forgotten may have finished or cancelled any job, and revoked any token. So all that
 * would start work or let someone in waits for an admin, and whatever else does so belongs here.
 */
function putOnHold({ batch, registry }: State, ownerToken: string): Held {
  for (const job of batch.jobs.values()) job.isOnHold = true;
  const schedules = holdSchedules(batch.schedules);
  return { jobs: batch.jobs.size, schedules, tokens: holdTokens(registry, ownerToken) };
}

async function raiseEpoch(lease: Lease, least: number): Promise<void> {
  let { revision } = await lease.read();
  do {
    const won = await lease.claim(revision, "master.restore._");
    if (won === null)
      throw new ServiceError("failed", "A service started meanwhile. Stop it, then try again.");
    revision = won;
  } while (revision < least);
}
