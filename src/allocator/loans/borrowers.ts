/**
 * A borrower's grant holds none of its CPUs, so the rest of a pass takes them for free. The borrower
 * waits for them in the queue, as a demand for one task on its own node.
 */
import { BATCH_ID } from "../../protocol/address.ts";
import { add, NONE, type Resources } from "../../protocol/resources.ts";
import { heldBy, keptWhileSuspended, type Slot } from "../../protocol/slot.ts";
import { findDemand, makeQueued, putDemand, setCount } from "../demands.ts";
import { type Pass, wakeAt } from "../pass.ts";
import type { Allocator, Borrowing, Grant, Place, QueuedDemand } from "../state.ts";

/** Whether it may, the batch scheduler says. The other policies are kept as they are published. */
export function mayBorrow({ settings }: Allocator, { demand, share }: QueuedDemand): boolean {
  return demand.mayBorrow === true && share.framework === BATCH_ID && settings.policy === "default";
}

/** One that is told to leave may be thawed to do so, and is counted as any other task. */
function isOnLoan({ loan, leaving }: Slot): boolean {
  return loan !== undefined && !leaving;
}

/** What the slot's grant holds. */
export function heldFirmly(slot: Slot): Resources {
  if (!isOnLoan(slot)) return heldBy(slot);
  return add(keptWhileSuspended(slot.resources), { mem: slot.loan?.allowance ?? 0 });
}

export function cpusOf({ slot, queued }: Grant): number {
  return (slot ?? queued?.demand)?.resources.cpus ?? 0;
}

/** The CPUs that these run on, or are offered, beyond what they hold. */
export function borrowedBy(grants: Iterable<Grant>, counts?: (grant: Grant) => boolean): Resources {
  let cpus = 0;
  for (const grant of grants) {
    if (grant.borrowing && !grant.slot?.suspended && counts?.(grant) !== false)
      cpus += cpusOf(grant);
  }
  return add(NONE, { cpus });
}

export function startBorrowing(state: Allocator, grant: Grant): void {
  grant.borrowing = { frozenMs: 0, rejoining: null };
  state.borrowers.add(grant);
}

export function stopBorrowing(state: Allocator, grant: Grant): void {
  grant.borrowing = null;
  state.borrowers.delete(grant);
  setCount(state, grant.share.framework, demandIdOf(grant), 0);
}

/** Call it when a slot with a loan is added or has changed. */
export function trackLoan(state: Allocator, grant: Grant): void {
  if (!isOnLoan(grant.slot as Slot)) return stopBorrowing(state, grant);
  if (grant.borrowing === null) return startBorrowing(state, grant);
  const queued = demandOf(state, grant);
  if (queued && queued.demand.durationMs !== timeLeftMs(grant))
    queueBorrower(state, grant, queued.submittedMs, queued);
}

function demandIdOf({ serial }: Grant): string {
  return `loan ${serial}`;
}

/** None from when its framework's demands are dropped until it has rejoined the queue. */
export function demandOf(state: Allocator, grant: Grant): QueuedDemand | undefined {
  return findDemand(state, grant.share.framework, demandIdOf(grant));
}

/** Lanes go by whole time limits. */
function timeLeftMs({ slot, node }: Grant): number | undefined {
  if (slot?.timeLimitMs === undefined) return undefined;
  return Math.max(1, slot.timeLimitMs - (node.lanes.length > 0 ? 0 : slot.ranMs));
}

/** Without a place, it is worked out from what the loan says. */
export function queueBorrower(
  state: Allocator,
  grant: Grant,
  submittedMs: number,
  place?: Place,
): void {
  const { role, job, loan } = grant.slot as Slot;
  const { user, order, priority, deferralMs = 0 } = loan?.place ?? {};
  const durationMs = timeLeftMs(grant);
  const demand = {
    ...{ id: demandIdOf(grant), role, job, user, order, priority, durationMs },
    ...{ resources: { cpus: cpusOf(grant) }, count: 1, require: { name: [grant.node.name] } },
  };
  const made = makeQueued(state, grant.share, demand, submittedMs);
  const { eraMs, deadlineMs } = place ?? {
    eraMs: made.eraMs,
    deadlineMs: durationMs === undefined ? made.deadlineMs : submittedMs + deferralMs,
  };
  putDemand(state, { ...made, eraMs, deadlineMs, borrower: grant });
}

/** After a failover, once the work that it was behind is in the queue again. */
export function rejoinQueue(pass: Pass, grant: Grant): void {
  const { state, nowMs } = pass;
  const borrowing = grant.borrowing as Borrowing;
  if (borrowing.rejoining === null || !state.isRecovered) return;
  const { atMs, submittedMs } = borrowing.rejoining;
  wakeAt(pass, Math.max(atMs, nowMs));
  if (nowMs < atMs) return;
  borrowing.rejoining = null;
  queueBorrower(state, grant, submittedMs);
}

/** Whether it is frozen, and has been for so long in all that it gets a hold. */
export function isOverdue(pass: Pass, { slot, sinceMs, borrowing }: Grant): boolean {
  if (!slot?.suspended || borrowing === null) return false;
  const dueAtMs = sinceMs + pass.state.settings.holdPatienceMs - borrowing.frozenMs;
  if (dueAtMs > pass.nowMs) wakeAt(pass, dueAtMs);
  return dueAtMs <= pass.nowMs;
}
