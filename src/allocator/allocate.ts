/**
 * One pass: claims first, then weighted Dominant Resource Fairness, a task at a time. It picks the
 * role with the least, then that role's framework with the least, then its first demand that fits.
 */

import { type Compare, insertSorted } from "../protocol/collections.ts";
import {
  add,
  dominantShare,
  excess,
  fits,
  isNone,
  least,
  NONE,
  overlaps,
  type Resources,
} from "../protocol/resources.ts";
import type { Slot } from "../protocol/slot.ts";
import { slotChange } from "../statecharts/slot.ts";
import { committed, serveClaims, timeStarvation } from "./claims.ts";
import { lacksRoomForParts, sitesFor } from "./fits.ts";
import { changeSlot, countTurn, isPermanent, unitOf } from "./grants.ts";
import { updateHistory } from "./history.ts";
import { holdFor, lendPastHolds, moveHold, overtakenRank } from "./holds.ts";
import { lend } from "./lend.ts";
import { settleLoans } from "./loans/settle.ts";
import { choose } from "./locality.ts";
import { ceilingFor } from "./nodes.ts";
import { byPlace } from "./order.ts";
import { awaitLimit, type Decision, earmark, type Pass, roomOn, startPass } from "./pass.ts";
import { awaitsPorts } from "./ports.ts";
import { pastLimit, weightedShare } from "./roles.ts";
import { grantsOf } from "./share-grants.ts";
import { forgetShutOut, maySkip, nextHopeful } from "./shut-out.ts";
import {
  type Allocator,
  type Grant,
  type Node,
  type Queue,
  type QueuedDemand,
  type Role,
  type Share,
  waitingTasks,
  wantedBy,
  widthOf,
} from "./state.ts";

/** Shapes of one framework and role that a pass passes over in search of one that fits. */
const MAX_BACKFILL_DEPTH = 2000;
/** And beside those, the ones that it skips, at a far smaller cost each. */
const MAX_SKIPPED = 20_000;

/** `served`: it got something. `passed`: it did not, but may yet. `done`: nothing, this pass. */
type Outcome = "served" | "passed" | "done";

interface RoleTurn {
  readonly role: Role;
  /** From the pass before, as `role.blocked` is being found anew. */
  readonly blocked: QueuedDemand | null;
  suspended: Grant[];
  shares: ShareTurn[] | null;
  rank: number;
}

interface ShareTurn {
  readonly share: Share;
  readonly queues: QueueTurn[];
  rank: number;
  depth: number;
  skipped: number;
}

interface QueueTurn {
  readonly queue: Queue;
  /** The shapes before this one do not fit. */
  at: number;
}

export function isDue(state: Allocator, nowMs: number): boolean {
  return state.isDirty || nowMs >= state.wakeAtMs;
}

/** The decisions are already accounted. The caller tells those whom they concern. */
export function allocate(state: Allocator, nowMs: number): Decision[] {
  if (state.history.atMs === null || state.roles.size > 1) updateHistory(state, nowMs);
  const pass = startPass(state, nowMs);
  const turns = [...state.waiting].map((role): RoleTurn => {
    const { blocked } = role;
    role.blocked = null;
    return { role, blocked, suspended: [], shares: null, rank: 0 };
  });
  serveClaims(pass);
  for (const turn of turns) {
    const { suspended } = turn.role;
    if (suspended.size > 0) turn.suspended = [...suspended].reverse();
    turn.rank = rankOf(pass, turn);
  }
  turns.sort(laterRole);
  while (takeTurn(turns, laterRole, (turn) => serveRole(pass, turn)) !== "done");
  settleLoans(pass);
  forgetShutOut(pass);
  timeStarvation(pass);
  for (const { queued, shadow, hasRefused } of pass.holdings) {
    if (hasRefused && shadow?.atMs === Infinity) moveHold(pass, queued, "idling");
  }
  state.holders = pass.holdings.map(({ queued }) => queued);
  state.earmarks = pass.earmarks;
  state.wakeAtMs = pass.wakeAtMs;
  // A role that lost work here may have had no turn, and there may be room for it elsewhere.
  state.isDirty = pass.decisions.some(({ type }) => type === "preempt" || type === "rescind");
  return pass.decisions;
}

/** Serves the last of `turns`, which is the first in line, and puts it back unless it is done. */
function takeTurn<Turn>(
  turns: Turn[],
  later: Compare<Turn>,
  serve: (turn: Turn) => Outcome,
): Outcome {
  for (let turn = turns.pop(); turn !== undefined; turn = turns.pop()) {
    const outcome = serve(turn);
    if (outcome === "done") continue;
    insertSorted(turns, turn, later);
    if (outcome === "served") return outcome;
  }
  return "done";
}

function rankOf(pass: Pass, { role, blocked }: RoleTurn): number {
  const overtaken = overtakenRank(pass, role, blocked);
  return overtaken === undefined ? weightedShare(pass.state, role) : -1 / (1 + overtaken);
}

function laterRole(a: RoleTurn, b: RoleTurn): number {
  return b.rank - a.rank || b.role.servedAt - a.role.servedAt;
}

function laterShare(a: ShareTurn, b: ShareTurn): number {
  return b.rank - a.rank || b.share.servedAt - a.share.servedAt;
}

function laterQueue(a: QueueTurn, b: QueueTurn): number {
  return byPlace(headOf(b) as QueuedDemand, headOf(a) as QueuedDemand);
}

function headOf({ queue, at }: QueueTurn): QueuedDemand | undefined {
  return queue.shapes[at]?.demands[0];
}

function serveRole(pass: Pass, turn: RoleTurn): Outcome {
  const { state } = pass;
  // Until it knows all that runs, a new leader cannot tell how near a role is to its limit.
  if (turn.role.settings.limit && !state.isRecovered) return "done";
  turn.shares ??= shareTurns(state, turn.role);
  const outcome = resumeOne(pass, turn)
    ? "served"
    : takeTurn(turn.shares, laterShare, (share) => serveShare(pass, share));
  if (outcome === "served") turn.rank = rankOf(pass, turn);
  return outcome;
}

function shareTurns(state: Allocator, role: Role): ShareTurn[] {
  const turns: ShareTurn[] = [];
  for (const share of role.shares.values()) {
    if (share.queues.size === 0) continue;
    const queues: QueueTurn[] = [];
    for (const queue of share.queues.values()) queues.push({ queue, at: 0 });
    if (queues.length > 1) queues.sort(laterQueue);
    const rank = dominantShare(share.used, state.total);
    turns.push({ share, queues, rank, depth: 0, skipped: 0 });
  }
  return turns.length > 1 ? turns.sort(laterShare) : turns;
}

function serveShare(pass: Pass, turn: ShareTurn): Outcome {
  const { queues } = turn;
  for (let first = queues.pop(); first !== undefined; first = queues.pop()) {
    const outcome = serveEntry(pass, headOf(first) as QueuedDemand);
    if (outcome !== "served") {
      first.at += 1;
      turn.depth += 1;
      if (maySkip(pass, turn.share.role)) skipShutOut(pass, turn, first);
    }
    if (outcome === "done" || turn.depth > MAX_BACKFILL_DEPTH) break;
    if (first.at < first.queue.shapes.length) insertSorted(queues, first, laterQueue);
    if (outcome === "served") {
      turn.rank = dominantShare(turn.share.used, pass.state.total);
      return outcome;
    }
  }
  return "done";
}

function skipShutOut(pass: Pass, share: ShareTurn, turn: QueueTurn): void {
  const { queue, at } = turn;
  const end = Math.min(queue.shapes.length, at + MAX_SKIPPED - share.skipped);
  turn.at = nextHopeful(pass, queue, at, end);
  share.skipped += turn.at - at;
}

function serveEntry(pass: Pass, queued: QueuedDemand): Outcome {
  const { state } = pass;
  const { demand, share } = queued;
  const width = widthOf(queued);
  if (waitingTasks(queued) <= (pass.provided.get(queued) ?? 0)) return "passed";
  if (share.role.settings.limit && isCapped(pass, queued, wantedBy(queued))) return "passed";
  if (demand.parts && (lacksRoomForParts(state, queued) || awaitsPorts(state, queued)))
    return "passed";
  const placements = choose(pass, queued, width);
  if (placements === "waits") return "passed";
  if (placements !== "full") {
    lend(pass, queued, placements);
    return "served";
  }
  // What cannot fit, or declines what does, holds nothing and blocks nobody.
  const sites = demand.openEnded || queued.refusals?.size ? null : sitesFor(state, queued);
  if (sites === null) return "passed";
  holdFor(pass, queued, sites);
  return state.settings.policy === "fcfs" && demand.queue === undefined ? "done" : "passed";
}

/** A demand that waits for its role's limit keeps smaller ones from using that up again. */
function isCapped(pass: Pass, queued: QueuedDemand, wanted: Resources): boolean {
  const { role } = queued.share;
  const capped = pass.capped.get(role) ?? NONE;
  if (overlaps(wanted, capped) && !hasKeptSlot(queued)) return true;
  const over = pastLimit(role, wanted, committed(pass, role));
  if (isNone(over)) return false;
  if (sitesFor(pass.state, queued) !== null) awaitLimit(pass, role, wanted, over);
  return true;
}

/** Such a slot may wait for this very demand, and whoever waits for the limit may wait for that slot. */
function hasKeptSlot({ share, demand }: QueuedDemand): boolean {
  if (!demand.choice) return false;
  for (const { slot } of grantsOf(share))
    if (slot?.isKept && !slot.service && slot.job === demand.job) return true;
  return false;
}

/** Suspended tasks go before their role's new work, and keep the CPUs that they wait for. */
function resumeOne(pass: Pass, { role, suspended }: RoleTurn): boolean {
  const { state, nowMs } = pass;
  for (let first = suspended.pop(); first !== undefined; first = suspended.pop()) {
    const unit = unitOf(state, first).filter((grant) => role.suspended.has(grant));
    if (unit[0] !== first) continue;
    const needs = new Map<Node, Resources>();
    let all = NONE;
    for (const { node, slot, held } of unit) {
      const cpus = excess(slot?.resources ?? NONE, held);
      needs.set(node, add(needs.get(node) ?? NONE, cpus));
      all = add(all, cpus);
    }
    const over = pastLimit(role, all, committed(pass, role));
    if (!isNone(over)) {
      awaitLimit(pass, role, all, over);
      continue;
    }
    const { durationMs } = first;
    // An agent that came back smaller must not keep a task frozen for ever.
    const hasRoom = [...needs].every(([node, cpus]) =>
      fits(least(cpus, ceilingFor(node, durationMs)), roomOn(pass, node, durationMs)),
    );
    if (!hasRoom) {
      if ([...needs].some(([node, cpus]) => awaitsService(node, cpus, durationMs))) continue;
      for (const [node, resources] of needs) earmark(pass, { queued: null, node, resources });
      continue;
    }
    for (const [node, resources] of needs) lendPastHolds(pass, { node, resources, durationMs });
    for (const grant of unit) {
      const slot = grant.slot as Slot;
      const preemptedMs = (slot.preemptedMs ?? 0) + nowMs - grant.sinceMs;
      changeSlot(state, grant, { ...slotChange(slot, "resume"), preemptedMs }, nowMs);
      pass.decisions.push({ type: "resume", grant });
    }
    countTurn(state, first, all);
    return true;
  }
  return false;
}

/** A service may never end, so nothing is kept idle for a task that needs its CPUs. */
function awaitsService(node: Node, needed: Resources, durationMs: number): boolean {
  const ceiling = ceilingFor(node, durationMs);
  const left = node.grants
    .filter(isPermanent)
    .reduce((sum, { held }) => excess(sum, held), ceiling);
  return !fits(least(needed, ceiling), left);
}
