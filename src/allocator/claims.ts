/** Demands that go before fair sharing, and may preempt: interactive, guaranteed, or starved. */
import {
  add,
  dominantShare,
  fits,
  isNone,
  NONE,
  type Resources,
  times,
} from "../protocol/resources.ts";
import { sitesFor } from "./fits.ts";
import { changeSlot, release } from "./grants.ts";
import { holdFor } from "./holds.ts";
import { choose } from "./locality.ts";
import { byPlace, byPriority } from "./order.ts";
import { earmark, fairShareOf, type Pass, roomOn, wakeAt } from "./pass.ts";
import { lend } from "./placement.ts";
import { awaitsPorts } from "./ports.ts";
import { entriesOf, isGuaranteed, pastLimit, weightedShare } from "./roles.ts";
import {
  durationOf,
  type Entry,
  type Role,
  type Shape,
  waitingTasks,
  wantedBy,
  widthOf,
} from "./state.ts";
import { type Ground, type Preemption, planPreemption } from "./victims.ts";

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
    people.filter((entry) => entitledTasks(pass, entry, "guarantee") >= waitingTasks(entry)),
  );
  const roles = [...state.waiting]
    .filter(({ settings }) => settings.guarantee || settings.reclaimAfterMs !== undefined)
    .sort((a, b) => weightedShare(state, a) - weightedShare(state, b));
  for (const entry of owed) claim(pass, entry, "interactive");
  for (const role of roles) if (role.settings.guarantee) claimFor(pass, role, "guarantee");
  for (const entry of people) if (!owed.has(entry)) claim(pass, entry, "interactive");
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
    const isStarved = [...entriesOf(role, 1)].some(
      (entry) =>
        sitesFor(pass.state, entry) !== null &&
        isEntitled(pass, entry, "fair-share", widthOf(entry), role.used),
    );
    const wasStarved = role.starvedSinceMs < Infinity;
    role.starvedSinceMs = isStarved ? Math.min(role.starvedSinceMs, pass.nowMs) : Infinity;
    if (!wasStarved || reclaimAtMs(role) > pass.nowMs) wakeAt(pass, reclaimAtMs(role));
  }
}

function claimFor(pass: Pass, role: Role, ground: Ground): void {
  const entries = [...entriesOf(role, 1)]
    .filter((first) => entitledTasks(pass, first, ground) > 0)
    .flatMap((first) => first.shape?.entries.slice(0, MAX_CLAIMANTS) ?? []);
  const isOneUser = entries.every(({ demand }) => demand.user === entries[0]?.demand.user);
  const stuck = new Set<Shape | null>();
  for (const entry of entries.sort(isOneUser ? byPriority : byPlace)) {
    const { shape } = entry;
    if (!stuck.has(shape) && !claim(pass, entry, ground)) stuck.add(shape);
  }
}

/** What the role will use once its claims so far are met. */
function committed(pass: Pass, role: Role): Resources {
  let used = role.used;
  for (const [entry, tasks] of pass.provided) {
    if (entry.share.role === role) used = add(used, entry.demand.resources, tasks);
  }
  return used;
}

function isEntitled(
  pass: Pass,
  entry: Entry,
  ground: Ground,
  tasks: number,
  used: Resources,
): boolean {
  const { state } = pass;
  const { role } = entry.share;
  const more = entry.demand.gang ? wantedBy(entry) : times(entry.demand.resources, tasks);
  if (entry.demand.openEnded || !isNone(pastLimit(role, more, used))) return false;
  if (role.settings.limit && !state.isRecovered) return false;
  switch (ground) {
    case "interactive": {
      let all = add(state.interactiveUsed, more);
      for (const [{ demand }, count] of pass.provided) {
        if (demand.interactive) all = add(all, demand.resources, count);
      }
      return dominantShare(all, state.total) <= state.settings.interactiveShare;
    }
    case "guarantee":
      return isGuaranteed(role, more, add(used, more));
    case "fair-share":
      return dominantShare(add(used, more), state.total) <= fairShareOf(pass, role) + 1e-9;
  }
}

/** How many more of its tasks have a claim on this ground: for a gang, all or none. */
export function entitledTasks(pass: Pass, entry: Entry, ground: Ground): number {
  const used = committed(pass, entry.share.role);
  const open = waitingTasks(entry) - (pass.provided.get(entry) ?? 0);
  if (entry.demand.gang) return open > 0 && isEntitled(pass, entry, ground, open, used) ? open : 0;
  let [low, high] = [0, Math.min(open, MAX_CLAIMED_TASKS)];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (isEntitled(pass, entry, ground, middle, used)) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** False if some of the entry's tasks found neither room nor victims. */
function claim(pass: Pass, entry: Entry, ground: Ground): boolean {
  const sites = sitesFor(pass.state, entry);
  if (sites === null || awaitsPorts(pass.state, entry)) return false;
  const width = widthOf(entry);
  let tasks = 0;
  for (let entitled = 1; entitled > 0 && tasks === 0; ) {
    entitled = entitledTasks(pass, entry, ground);
    tasks = lendAll(pass, entry, entitled);
  }
  if (tasks < 0) return false;
  if (tasks === 0) {
    if (ground === "interactive") capBatchWork(pass, entry);
    return waitingTasks(entry) === (pass.provided.get(entry) ?? 0);
  }
  // A framework that declines what was cleared for it would otherwise go on clearing.
  const plan = entry.refusals?.size ? undefined : planPreemption(pass, entry, ground, tasks);
  const planned = [...(plan?.tasks.values() ?? [])].reduce((sum, count) => sum + count, 0);
  if (plan !== undefined && planned >= width) carryOut(pass, entry, plan);
  if (planned < tasks) holdFor(pass, entry, sites);
  return planned === tasks;
}

/** Returns how many of `tasks` found no room, or -1 if they wait for agents that they prefer. */
function lendAll(pass: Pass, entry: Entry, tasks: number): number {
  const width = widthOf(entry);
  for (; tasks > 0; tasks -= width) {
    const placements = choose(pass, entry, width);
    if (placements === "waits") return -1;
    if (placements === "full") break;
    lend(pass, entry, placements);
  }
  return tasks;
}

/** An interactive job at its role's limit is next in line for it. */
function capBatchWork(pass: Pass, entry: Entry): void {
  const { role } = entry.share;
  const wanted = wantedBy(entry);
  if (waitingTasks(entry) === 0 || !isNone(pastLimit(role, wanted, NONE))) return;
  pass.capped.set(role, add(pass.capped.get(role) ?? NONE, pastLimit(role, wanted)));
}

function carryOut(pass: Pass, entry: Entry, { victims, tasks }: Preemption): void {
  const { state, nowMs, decisions } = pass;
  for (const [grant, way] of victims) {
    const { slot } = grant;
    if (slot === null) {
      release(state, grant, nowMs);
      decisions.push({ type: "rescind", grant });
      continue;
    }
    const preemptions = (slot.preemptions ?? 0) + 1;
    const change = way === "suspend" ? { suspended: true } : { leaving: true };
    changeSlot(state, grant, { ...change, preemptions }, nowMs);
    decisions.push({ type: "preempt", grant, way });
  }
  const { resources } = entry.demand;
  const durationMs = durationOf(entry);
  const placements = [...tasks].map(([node, count]) => {
    return { node, tasks: count, resources: times(resources, count), durationMs };
  });
  let ready = placements.filter(({ node, resources }) =>
    fits(resources, roomOn(pass, node, durationMs)),
  );
  if (entry.demand.gang && ready.length < placements.length) ready = [];
  if (ready.length > 0) lend(pass, entry, ready);
  for (const placement of placements.filter((one) => !ready.includes(one))) {
    earmark(pass, { entry, node: placement.node, resources: placement.resources });
    pass.provided.set(entry, (pass.provided.get(entry) ?? 0) + placement.tasks);
  }
}
