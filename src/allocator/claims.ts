/** Demands that go before fair sharing, and may preempt: interactive, guaranteed, or starved. */

import {
  add,
  dominantShare,
  excess,
  fits,
  isNone,
  type Resources,
  times,
} from "../protocol/resources.ts";
import { slotChange } from "../statecharts/slot.ts";
import { notePreemption } from "./circles.ts";
import { sitesFor } from "./fits.ts";
import { changeSlot, release } from "./grants.ts";
import { holdFor } from "./holds.ts";
import { lend } from "./lend.ts";
import { choose } from "./locality.ts";
import type { Preemption } from "./openings.ts";
import { byPlace, byPriority } from "./order.ts";
import { awaitLimit, earmark, fairShareOf, type Pass, roomOn, wakeAt } from "./pass.ts";
import { awaitsPorts } from "./ports.ts";
import { isGuaranteed, pastLimit, queuedIn, weightedShare } from "./roles.ts";
import {
  durationOf,
  type Ground,
  leastFor,
  type Node,
  type QueuedDemand,
  type Role,
  type Shape,
  waitingTasks,
  wantedBy,
  widthOf,
} from "./state.ts";
import { planPreemption } from "./victims.ts";

/** Of one shape, in one pass. The rest follow in the next. */
const MAX_CLAIMANTS = 256;
/** Tasks of one demand for which victims are sought in one pass. */
const MAX_CLAIMED_TASKS = 1024;

/** Whoever may revoke another goes before it, or that one would take back what was freed. */
export function serveClaims(pass: Pass): void {
  const { state } = pass;
  const people = [...state.interactive].sort(
    (a, b) => a.submittedMs - b.submittedMs || byPlace(a, b),
  );
  const owed = new Set(
    people.filter((queued) => entitledTasks(pass, queued, "guarantee") >= waitingTasks(queued)),
  );
  const roles = [...state.waiting]
    .filter(({ settings }) => settings.guarantee || settings.reclaimAfterMs !== undefined)
    .sort((a, b) => weightedShare(state, a) - weightedShare(state, b));
  for (const queued of owed) claim(pass, queued, "interactive");
  for (const role of roles) {
    if (!role.settings.guarantee) continue;
    // Under a limit, the role's own people may revoke its guaranteed batch work.
    const isOnlyForPeople =
      role.settings.limit !== undefined &&
      people.some((queued) => queued.share.role === role && canClaimNow(pass, queued));
    claimFor(pass, role, "guarantee", isOnlyForPeople);
  }
  for (const queued of people) if (!owed.has(queued)) claim(pass, queued, "interactive");
  for (const role of roles) {
    if (pass.nowMs >= reclaimAtMs(role)) claimFor(pass, role, "fair-share");
  }
}

export function reclaimAtMs(role: Role): number {
  return role.starvedSinceMs + (role.settings.reclaimAfterMs ?? Infinity);
}

/** After a pass: starts or stops the clock of each role that may reclaim its fair share. */
export function timeStarvation(pass: Pass): void {
  for (const role of pass.state.waiting) {
    if (role.settings.reclaimAfterMs === undefined) continue;
    const isStarved = [...queuedIn(role, 1)].some(
      (queued) =>
        sitesFor(pass.state, queued) !== null &&
        isEntitled(pass, queued, "fair-share", widthOf(queued), role.used),
    );
    const wasStarved = role.starvedSinceMs < Infinity;
    role.starvedSinceMs = isStarved ? Math.min(role.starvedSinceMs, pass.nowMs) : Infinity;
    if (!wasStarved || reclaimAtMs(role) > pass.nowMs) wakeAt(pass, reclaimAtMs(role));
  }
}

/** Whether an interactive demand would get room in this pass, if need be by preempting. */
function canClaimNow(pass: Pass, queued: QueuedDemand): boolean {
  if (waitingTasks(queued) <= (pass.provided.get(queued) ?? 0) || queued.refusals?.size)
    return false;
  if (sitesFor(pass.state, queued) === null || awaitsPorts(pass.state, queued)) return false;
  if (entitledTasks(pass, queued, "interactive") === 0)
    return planWithinLimit(pass, queued) !== undefined;
  const width = widthOf(queued);
  return plannedTasks(planPreemption(pass, queued, "interactive", width)) >= width;
}

function claimFor(pass: Pass, role: Role, ground: Ground, isOnlyForPeople = false): void {
  const demands = [...queuedIn(role, 1)]
    .filter((first) => entitledTasks(pass, first, ground) > 0)
    .flatMap((first) => first.shape?.demands.slice(0, MAX_CLAIMANTS) ?? [])
    .filter(({ demand }) => demand.interactive || !isOnlyForPeople);
  const isOneUser = demands.every(({ demand }) => demand.user === demands[0]?.demand.user);
  const stuck = new Set<Shape | null>();
  for (const queued of demands.sort(isOneUser ? byPriority : byPlace)) {
    const { shape } = queued;
    if (!stuck.has(shape) && !claim(pass, queued, ground)) stuck.add(shape);
  }
}

/** What the role will use once its claims so far are met. */
export function committed(pass: Pass, role: Role): Resources {
  let used = role.used;
  for (const [queued, tasks] of pass.provided) {
    if (queued.share.role === role) used = add(used, leastFor(queued, tasks));
  }
  return used;
}

function isEntitled(
  pass: Pass,
  queued: QueuedDemand,
  ground: Ground,
  tasks: number,
  used: Resources,
): boolean {
  const { state } = pass;
  const { role } = queued.share;
  const more = queued.demand.gang ? wantedBy(queued) : times(queued.demand.resources, tasks);
  if (queued.demand.openEnded || !isNone(pastLimit(role, more, used))) return false;
  if (role.settings.limit && !state.isRecovered) return false;
  switch (ground) {
    case "interactive":
      return isWithinInteractiveShare(pass, more);
    case "guarantee":
      return isGuaranteed(role, more, add(used, more));
    case "fair-share":
      return dominantShare(add(used, more), state.total) <= fairShareOf(pass, role) + 1e-9;
  }
}

function isWithinInteractiveShare({ state, provided }: Pass, more: Resources): boolean {
  let all = add(state.interactiveUsed, more);
  for (const [{ demand }, count] of provided) {
    if (demand.interactive) all = add(all, demand.resources, count);
  }
  return dominantShare(all, state.total) <= state.settings.interactiveShare;
}

/** How many more of its tasks have a claim on this ground: for a gang, all or none. */
export function entitledTasks(pass: Pass, queued: QueuedDemand, ground: Ground): number {
  const used = committed(pass, queued.share.role);
  const open = waitingTasks(queued) - (pass.provided.get(queued) ?? 0);
  if (queued.demand.gang)
    return open > 0 && isEntitled(pass, queued, ground, open, used) ? open : 0;
  let [low, high] = [0, Math.min(open, MAX_CLAIMED_TASKS)];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (isEntitled(pass, queued, ground, middle, used)) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** False if some of the demand's tasks found neither room nor victims. */
function claim(pass: Pass, queued: QueuedDemand, ground: Ground): boolean {
  const sites = sitesFor(pass.state, queued);
  if (sites === null || awaitsPorts(pass.state, queued)) return false;
  const width = widthOf(queued);
  let tasks = 0;
  for (let entitled = 1; entitled > 0 && tasks === 0; ) {
    entitled = entitledTasks(pass, queued, ground);
    tasks = lendAll(pass, queued, entitled);
  }
  if (tasks < 0) return false;
  if (tasks === 0) {
    if (ground === "interactive") claimFromOwnRole(pass, queued);
    return waitingTasks(queued) === (pass.provided.get(queued) ?? 0);
  }
  // A framework that declines what was cleared for it would otherwise go on clearing.
  const mustWait = queued.refusals?.size || (queued.demand.choice && hasOpenChoice(sites));
  const plan = mustWait ? undefined : planPreemption(pass, queued, ground, tasks);
  const planned = plannedTasks(plan);
  if (plan !== undefined && planned >= width) carryOut(pass, queued, ground, plan);
  if (planned < tasks) holdFor(pass, queued, sites);
  return planned === tasks;
}

/**
 * Such an offer holds all that is free, and most of it is about to come back. Two claimants with a
 * choice would otherwise take it from each other for ever.
 */
function hasOpenChoice(sites: Iterable<Node>): boolean {
  for (const { grants } of sites)
    if (grants.some(({ slot, queued }) => slot === null && queued?.demand.choice)) return true;
  return false;
}

/** Returns how many of `tasks` found no room, or -1 if they wait for agents that they prefer. */
function lendAll(pass: Pass, queued: QueuedDemand, tasks: number): number {
  const width = widthOf(queued);
  for (; tasks > 0; tasks -= width) {
    const placements = choose(pass, queued, width);
    if (placements === "waits") return -1;
    if (placements === "full") break;
    lend(pass, queued, placements);
  }
  return tasks;
}

/** For an interactive job at its role's limit: the role's batch work that could make way for it. */
export function planWithinLimit(pass: Pass, queued: QueuedDemand): Preemption | undefined {
  const { role } = queued.share;
  const wanted = wantedBy(queued);
  const used = committed(pass, role);
  if (isNone(pastLimit(role, wanted, used)) || queued.refusals?.size) return undefined;
  if (!pass.state.isRecovered || !isWithinInteractiveShare(pass, wanted)) return undefined;
  const over = pastLimit(role, wanted, excess(used, role.leaving));
  const plan = planPreemption(pass, queued, "interactive", widthOf(queued), over);
  return plannedTasks(plan) >= widthOf(queued) ? plan : undefined;
}

function plannedTasks(plan: Preemption | undefined): number {
  return [...(plan?.tasks.values() ?? [])].reduce((sum, count) => sum + count, 0);
}

/** If nothing can make way, it is next in line for the limit. */
function claimFromOwnRole(pass: Pass, queued: QueuedDemand): void {
  const { role } = queued.share;
  const wanted = wantedBy(queued);
  if (waitingTasks(queued) <= (pass.provided.get(queued) ?? 0)) return;
  const plan = planWithinLimit(pass, queued);
  if (plan !== undefined) return carryOut(pass, queued, "interactive", plan, true);
  awaitLimit(pass, role, wanted, pastLimit(role, wanted));
}

/** `isAtLimit`: whatever room there is, it starts only in a later pass, once its role has less. */
function carryOut(
  pass: Pass,
  queued: QueuedDemand,
  ground: Ground,
  { victims, tasks, bookings }: Preemption,
  isAtLimit = false,
): void {
  const { state, nowMs, decisions } = pass;
  for (const [grant, way] of victims) {
    const { slot } = grant;
    if (slot === null) {
      release(state, grant, nowMs);
      decisions.push({ type: "rescind", grant });
      continue;
    }
    const preemptions = (slot.preemptions ?? 0) + 1;
    changeSlot(state, grant, { ...slotChange(slot, way), preemptions }, nowMs);
    decisions.push({ type: "preempt", grant, way });
  }
  const durationMs = durationOf(queued);
  const placements = [...tasks].map(([node, count]) => {
    return { node, tasks: count, resources: bookings.get(node) as Resources, durationMs };
  });
  let ready = placements.filter(({ node, resources }) =>
    fits(resources, roomOn(pass, node, durationMs)),
  );
  if (isAtLimit || (queued.demand.gang && ready.length < placements.length)) ready = [];
  if (ready.length > 0) lend(pass, queued, ready);
  for (const placement of placements.filter((one) => !ready.includes(one))) {
    earmark(pass, { queued, node: placement.node, resources: placement.resources });
    pass.provided.set(queued, (pass.provided.get(queued) ?? 0) + placement.tasks);
  }
  if (victims.size === 0) return;
  for (const grant of pass.offers.get(queued)?.grants ?? []) grant.isWon = true;
  notePreemption(state, queued, ground, queued.offered + (pass.provided.get(queued) ?? 0), nowMs);
}
