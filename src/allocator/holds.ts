/**
 * A hold is a count of tasks over a set of nodes, and binds none of them. Another task may take
 * free resources if it ends before the held demand could start, or leaves enough for it then.
 */

import { compareNumbers } from "../protocol/collections.ts";
import {
  add,
  dominantShare,
  excess,
  least,
  NONE,
  type Resources,
  times,
} from "../protocol/resources.ts";
import { advance } from "../statecharts/chart.ts";
import { type HoldEvent, holdChart } from "../statecharts/hold.ts";
import { openUntilMs } from "./closing.ts";
import { isWaiting } from "./demands.ts";
import { tasksIn } from "./fits.ts";
import { bookedBy } from "./gpus/devices.ts";
import { endMs, isPermanent } from "./grants.ts";
import { isOverdue } from "./loans/borrowers.ts";
import { ceilingFor } from "./nodes.ts";
import { fairShareOf, type Holding, type Pass, roomOn, type Shadow, wakeAt } from "./pass.ts";
import {
  durationOf,
  type Fit,
  fixedPortsOf,
  type Grant,
  type Node,
  type QueuedDemand,
  type Role,
  widthOf,
} from "./state.ts";
import { sitesWithinLimit } from "./whole.ts";

/** One for each kind of demand. More would leave less to backfill, and gain nothing. */
const MAX_HOLDS = 8;
/** Each frozen borrower holds its own node, and they must leave holds for other work. */
const MAX_HOLDS_BEFORE_BORROWER = 4;
/** A role under its fair share goes first once others were given this many times its demand. */
const MAX_TIMES_OVERTAKEN = 4;

export function moveHold(pass: Pass, queued: QueuedDemand, type: HoldEvent["type"]): void {
  const { state, nowMs } = pass;
  const { hold } = queued;
  if (hold === null) return;
  for (const action of advance(holdChart, hold, { type, nowMs })) {
    if (action === "anchor") {
      hold.anchor = state.serial;
      hold.deadlineMs = Infinity;
    } else if (action === "startPatience") {
      hold.deadlineMs = nowMs + state.settings.holdPatienceMs * 2 ** hold.expiries;
    } else {
      hold.expiries += 1;
      hold.deadlineMs = nowMs + state.settings.holdPatienceMs;
    }
  }
  if (hold.state === "granted") queued.hold = null;
  else wakeAt(pass, hold.deadlineMs);
}

/** The demand could fit one day, and does not now. */
export function holdFor(pass: Pass, queued: QueuedDemand, allSites: Set<Node>): void {
  const { state, holdings } = pass;
  const { role } = queued.share;
  const { gang, maxPerAgent } = queued.demand;
  // What it holds, or keeps waiting, is let go once it could no longer end before a drain.
  wakeAt(pass, openUntilMs(state, allSites, queued) + 1);
  // It may be waiting for a port or for its own tasks to end, which no hold would hasten.
  if (fixedPortsOf(queued).length > 0 || (maxPerAgent !== undefined && !gang)) return;
  const { borrower } = queued;
  if (borrower && (holdings.length >= MAX_HOLDS_BEFORE_BORROWER || !isOverdue(pass, borrower)))
    return;
  const sites = sitesWithinLimit(queued, allSites);
  if (sites === null) return;
  const mayHold =
    holdings.length < MAX_HOLDS && !holdings.some((other) => isOfAKind(other.queued, queued));
  if (!mayHold && role.blocked !== null) return;
  role.blocked ??= queued;
  queued.hold ??= {
    state: holdChart.initial,
    deadlineMs: Infinity,
    anchor: state.serial,
    expiries: 0,
    grantedBefore: state.granted,
  };
  if (!mayHold) return;
  moveHold(pass, queued, "tick");
  if (queued.hold.state !== "expired")
    holdings.push({ queued, sites, shadow: null, hasRefused: false });
}

/** False if no further demand of that size could get a hold in this pass. */
export function mayHoldKind({ holdings }: Pass, { kind }: Fit): boolean {
  return (
    holdings.length < MAX_HOLDS &&
    !holdings.some(({ queued }) => queued.fit.kind === kind && queued.demand.queue === undefined)
  );
}

/** Two demands that want the same resources on the same agents: the first one's hold comes first. */
function isOfAKind(
  { fit: a, demand: one }: QueuedDemand,
  { fit: b, demand: other }: QueuedDemand,
): boolean {
  if (one.queue !== other.queue && one.queue !== undefined && other.queue !== undefined)
    return false;
  return a.kind === b.kind;
}

/**
 * DRF alone would let small tasks pass a large one for ever, if the large one's role has other
 * tasks running. Returns the rank of a role to which that has happened, lowest first.
 */
export function overtakenRank(pass: Pass, role: Role, queued = role.blocked): number | undefined {
  const { state } = pass;
  if (!queued?.hold || !isWaiting(state, queued)) return undefined;
  const size = dominantShare(times(queued.demand.resources, widthOf(queued)), state.total);
  if (state.granted - queued.hold.grantedBefore < MAX_TIMES_OVERTAKEN * size) return undefined;
  const isUnderShare = dominantShare(role.used, state.total) < fairShareOf(pass, role) - 1e-9;
  return isUnderShare ? queued.hold.grantedBefore : undefined;
}

export function shadowOf(pass: Pass, holding: Holding): Shadow {
  holding.shadow ??= project(pass, holding);
  return holding.shadow;
}

function project(pass: Pass, { queued, sites }: Holding): Shadow {
  const { nowMs } = pass;
  const free = new Map<Node, Resources>();
  const ends: { grant: Grant; atMs: number; rank: number }[] = [];
  const anchor = queued.hold?.anchor ?? pass.state.serial;
  let hasServices = false;
  let surplus = -widthOf(queued);
  for (const node of sites) {
    const room = roomOn(pass, node, durationOf(queued));
    free.set(node, room);
    surplus += tasksIn(queued, node, room);
    for (const grant of node.grants) {
      hasServices ||= isPermanent(grant);
      if (isPermanent(grant)) continue;
      // Of tasks with no limit, the young tend to end first. Those that started after the hold
      // come last, so that the hold waits for the same tasks in every pass.
      const rank = grant.serial <= anchor ? -grant.serial : grant.serial;
      // A borrower is waited for only if nothing else will do.
      const lateness = grant.borrowing === null ? 0 : 2 * pass.state.serial;
      ends.push({ grant, atMs: endMs(grant, nowMs), rank: rank + lateness });
    }
  }
  ends.sort((a, b) => compareNumbers(a.atMs, b.atMs) || a.rank - b.rank);
  let atMs = nowMs;
  let awaitsBorrowers = false;
  for (const { grant, atMs: endsAtMs } of ends) {
    if (surplus >= 0 && (endsAtMs > atMs || atMs === Infinity)) break;
    const { node } = grant;
    const before = free.get(node) ?? NONE;
    const after = least(add(before, bookedBy(grant)), ceilingFor(node, durationOf(queued)));
    free.set(node, after);
    surplus += tasksIn(queued, node, after) - tasksIn(queued, node, before);
    atMs = endsAtMs;
    awaitsBorrowers ||= grant.borrowing !== null;
  }
  // It could start only if a service ended, so it holds nothing.
  if (surplus < 0 && hasServices) free.clear();
  if (surplus < 0) return { atMs: Infinity, free, surplus: 0, awaitsBorrowers: false };
  return { atMs, free, surplus, awaitsBorrowers };
}

export interface Use {
  readonly queued?: QueuedDemand;
  readonly node: Node;
  /** A booking, with its devices. */
  readonly resources: Resources;
  readonly durationMs: number;
}

/** Whether the hold has a say in this use. */
export function binds(
  { queued: holder, sites }: Holding,
  { queued, node }: Pick<Use, "queued" | "node">,
): boolean {
  if (queued === holder || !sites.has(node)) return false;
  return (
    queued?.share.framework !== holder.share.framework ||
    queued.demand.queue === holder.demand.queue
  );
}

/** How many fewer of the held tasks would fit at their start, were these resources lent now. */
export function costTo(pass: Pass, holding: Holding, use: Use): number {
  const { node, resources, durationMs } = use;
  if (!binds(holding, use)) return 0;
  if (isAwaited(pass, use)) return 0;
  const { atMs, free } = shadowOf(pass, holding);
  if (durationMs < Infinity && pass.nowMs + durationMs <= atMs) return 0;
  const then = free.get(node) ?? NONE;
  return (
    tasksIn(holding.queued, node, then) - tasksIn(holding.queued, node, excess(then, resources))
  );
}

/**
 * A borrower that can get no more memory goes on only in its turn. No hold may put that off while
 * one waits for its end, as the others may be waiting for that one.
 */
function isAwaited(pass: Pass, { queued, node }: Use): boolean {
  if (!queued?.borrower?.slot?.loan?.outgrown) return false;
  return pass.holdings.some((one) => one.sites.has(node) && shadowOf(pass, one).awaitsBorrowers);
}

/** Call it before the resources are lent. */
export function lendPastHolds(pass: Pass, use: Use): void {
  for (const holding of pass.holdings) {
    if (!binds(holding, use)) continue;
    const shadow = shadowOf(pass, holding);
    if (use.durationMs < Infinity && pass.nowMs + use.durationMs <= shadow.atMs) continue;
    shadow.surplus -= costTo(pass, holding, use);
    shadow.free.set(use.node, excess(shadow.free.get(use.node) ?? NONE, use.resources));
  }
}
