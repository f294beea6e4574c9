/**
 * The last stage of a pass: shares out the CPUs that are still idle among borrowers, and freezes
 * those that get none. Whoever has run least goes first, as a task that has run long tends to run
 * long yet, whatever its time limit says.
 */
import { append } from "../../protocol/collections.ts";
import { freezesAt, type Loan } from "../../protocol/loans.ts";
import type { Slot } from "../../protocol/slot.ts";
import { slotChange } from "../../statecharts/slot.ts";
import { visitOpen } from "../fits.ts";
import { changeSlot, growOffer, openOffer, ranMs, release } from "../grants.ts";
import { type Pass, wakeAt } from "../pass.ts";
import { weightedShare } from "../roles.ts";
import {
  type Allocator,
  durationOf,
  type Grant,
  type Node,
  type QueuedDemand,
  type Role,
  waitingTasks,
} from "../state.ts";
import {
  borrowedBy,
  cpusOf,
  demandOf,
  mayBorrow,
  rejoinQueue,
  startBorrowing,
} from "./borrowers.ts";
import { keep, memoryFor } from "./keeping.ts";
import { accountOf, hasSpare, type Ledger, openLedger, takeSpare, usedBy } from "./ledger.ts";
import { findLoan, MAX_BORROWERS, takeOpening } from "./openings.ts";

/** Demands that are tried in one pass. */
const MAX_APPLICANTS = 256;
/** No other borrower takes the CPUs of one that has run for less, or a burst would all start at once. */
const FIRST_RUN_MS = 10_000;
/** A frozen one takes a running one's CPUs if that has run this many times as long, so swaps are few. */
const SWAP_RATIO = 2;

export function settleLoans(pass: Pass): void {
  const { state, nowMs } = pass;
  if (state.borrowers.size === 0 && pass.refused.size === 0) return;
  const applicants = applicantsOf(pass);
  if (state.borrowers.size === 0 && applicants.length === 0) return;
  const ledger = openLedger(pass);
  const [young, others]: [Grant[], Grant[]] = [[], []];
  const borrowing = new Set<string>();
  for (const grant of state.borrowers) {
    (isYoung(grant, nowMs) ? young : others).push(grant);
    borrowing.add(grant.demand);
    rejoinQueue(pass, grant);
  }
  const rankOf = (grant: Grant): number =>
    ranMs(grant, nowMs) * (grant.slot?.suspended ? SWAP_RATIO : 1);
  others.sort((a, b) => rankOf(a) - rankOf(b) || a.serial - b.serial);

  for (const grant of young) serveBorrower(ledger, grant);
  // Only a demand's first task goes before others, or an array would freeze its own tasks in turn.
  const firsts = applicants.filter(({ demand }) => !borrowing.has(demand.id));
  takeTurns(ledger, firsts, "first");
  for (const grant of others) serveBorrower(ledger, grant);
  takeTurns(ledger, applicants, "rest");

  if (others.length > 0 || applicants.some((queued) => waitingTasks(queued) > 0)) {
    for (const grant of young)
      if (!grant.slot?.suspended)
        wakeAt(pass, nowMs + Math.ceil(FIRST_RUN_MS - ranMs(grant, nowMs)));
  }
  excuseHolds(pass);
}

export function isYoung(grant: Grant, nowMs: number): boolean {
  return !grant.slot?.suspended && ranMs(grant, nowMs) < FIRST_RUN_MS;
}

/** In the order of the pass. A hold refuses only the first of each shape, who stands for the rest. */
function applicantsOf({ state, refused, provided }: Pass): QueuedDemand[] {
  const applicants = new Set<QueuedDemand>();
  const firsts = [...refused].filter((queued) => mayBorrow(state, queued));
  const alike = firsts.flatMap(({ shape }) => shape?.demands.slice(0, MAX_APPLICANTS / 8) ?? []);
  for (const queued of [...firsts, ...alike]) {
    if (applicants.size === MAX_APPLICANTS) break;
    if (waitingTasks(queued) > 0 && !provided.has(queued)) applicants.add(queued);
  }
  return [...applicants];
}

/** The role with the least goes first, counting what it has borrowed. */
function takeTurns(ledger: Ledger, applicants: QueuedDemand[], tasks: "first" | "rest"): void {
  const { state } = ledger.pass;
  const byRole = new Map<Role, QueuedDemand[]>();
  for (const queued of applicants) append(byRole, queued.share.role, queued);
  const rankOf = (role: Role): number => weightedShare(state, role, usedBy(ledger, role));
  while (byRole.size > 0 && state.borrowers.size < MAX_BORROWERS) {
    const [role, line] = [...byRole].reduce((a, b) => (rankOf(b[0]) < rankOf(a[0]) ? b : a));
    const isServed = offerLoan(ledger, line[0] as QueuedDemand, tasks === "first");
    if (!isServed || tasks === "first") line.shift();
    if (line.length === 0) byRole.delete(role);
  }
}

/** One offer is for one task. */
function offerLoan(ledger: Ledger, queued: QueuedDemand, mayFreezeOthers: boolean): boolean {
  const { state, nowMs, decisions } = ledger.pass;
  const opening = waitingTasks(queued) > 0 && findLoan(ledger, queued, mayFreezeOthers);
  if (!opening) return false;
  takeOpening(ledger, queued, opening);
  const grant = openOffer(state, queued, opening.node, durationOf(queued), nowMs);
  startBorrowing(state, grant);
  growOffer(state, grant, 1, opening.kept);
  decisions.push({ type: "offer", queued, grants: [grant] });
  return true;
}

function serveBorrower(ledger: Ledger, grant: Grant): void {
  const { node, slot, share } = grant;
  const cpus = cpusOf(grant);
  if (!slot?.suspended) accountOf(ledger, node).inUse -= cpus;
  const mayRun =
    hasSpare(ledger, share.role, node, cpus) && (!slot?.suspended || thaw(ledger, grant, slot));
  if (mayRun) takeSpare(ledger, share.role, node, cpus);
  else if (!slot?.suspended) takeBack(ledger.pass, grant);
}

function takeBack(pass: Pass, grant: Grant): void {
  const { state, nowMs, decisions } = pass;
  if (grant.slot === null) {
    release(state, grant, nowMs);
    decisions.push({ type: "rescind", grant });
    return;
  }
  changeSlot(state, grant, slotChange(grant.slot, "suspend"), nowMs);
  // Its agent must hear of this before it resumes the task that the CPUs go to.
  decisions.unshift({ type: "preempt", grant, way: "suspend" });
}

/** False if it has outgrown its allowance, and can have no more. */
function thaw(ledger: Ledger, grant: Grant, slot: Slot): boolean {
  const { state, nowMs, decisions } = ledger.pass;
  const { outgrown, ...before } = slot.loan as Loan;
  const loan = { ...before, turn: before.turn + 1 };
  if (outgrown !== undefined) {
    const { allowance = 0 } = before;
    // While it is out of the queue, so may be the work that its memory must leave room for.
    if (outgrown.isShort || !grant.node.isUsable || !demandOf(state, grant)) return false;
    const keeper = { role: grant.share.role, node: grant.node, hasStarted: true };
    const wanted = 2 * Math.max(allowance, outgrown.usedMem) - allowance;
    const mem = memoryFor(ledger, keeper, {}, wanted);
    if (outgrown.usedMem >= freezesAt(allowance + mem)) return false;
    keep(ledger, grant.node, { mem });
    loan.allowance = allowance + mem;
  }
  if (grant.borrowing) grant.borrowing.frozenMs += nowMs - grant.sinceMs;
  changeSlot(state, grant, { ...slotChange(slot, "resume"), loan }, nowMs);
  decisions.push({ type: "resume", grant });
  return true;
}

/** A hold that only makes work borrow idles nothing, and so need not let go. */
function excuseHolds(pass: Pass): void {
  const { state, holdings, refused } = pass;
  if (!holdings.some(({ shadow }) => shadow?.atMs === Infinity)) return;
  const isKeptIdle = (queued: QueuedDemand): boolean => {
    if (queued.borrower === null && !mayBorrow(state, queued)) return true;
    if (queued.borrower ? !queued.borrower.slot?.suspended : waitingTasks(queued) === 0)
      return false;
    return findsIdleCpus(state, queued);
  };
  if (![...refused].some(isKeptIdle)) for (const holding of holdings) holding.hasRefused = false;
}

/** Whether some node has room for one of its tasks, on CPUs that not even a borrower runs on. */
export function findsIdleCpus(state: Allocator, { fit, demand }: QueuedDemand): boolean {
  const isIdle = ({ free, grants }: Node): boolean =>
    (free.cpus ?? 0) - (borrowedBy(grants).cpus ?? 0) >= (demand.resources.cpus ?? 0);
  return visitOpen(state, fit, isIdle);
}
