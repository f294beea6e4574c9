/** Whom to preempt, and how, so that a claimant fits. It only plans, so `plan` can ask too. */

import { devicesIn, partOf } from "../protocol/gpu-room.ts";
import {
  add,
  dominantShare,
  excess,
  fits,
  isNone,
  NONE,
  overlaps,
  type Resources,
  times,
  timesItFits,
} from "../protocol/resources.ts";
import { keptWhileSuspended, type Way } from "../protocol/slot.ts";
import { pauseLeftMs } from "./circles.ts";
import { visitOpen } from "./fits.ts";
import { bookedBy, isOfType } from "./gpus/devices.ts";
import { canSave, isInteractive, ranMs, unitOf } from "./grants.ts";
import { recentUsage } from "./history.ts";
import {
  condemn,
  findOneThatShields,
  findOneToSpare,
  mayLose,
  needOf,
  type Search,
  type Victim,
} from "./losses.ts";
import {
  addTask,
  bookedAfter,
  fitsIn,
  heldAfter,
  type Opening,
  openingOn,
  type Preemption,
} from "./openings.ts";
import { fairShareOf, type Pass, wakeAt } from "./pass.ts";
import { priority, standingOf } from "./priority.ts";
import { grantsOf } from "./share-grants.ts";
import {
  durationOf,
  type Grant,
  type Ground,
  type Node,
  type QueuedDemand,
  type Role,
} from "./state.ts";

/** Nodes compared for each task. More would seldom find smaller victims. */
const MAX_CHOICES = 32;

/**
 * Room for up to `tasks` tasks, once those leaving and these victims have made way. `over` is what
 * the claimant's own role must give up first, to stay within its limit.
 */
export function planPreemption(
  pass: Pass,
  queued: QueuedDemand,
  ground: Ground,
  tasks: number,
  over: Resources = NONE,
): Preemption {
  const search: Search = {
    pass,
    queued,
    ground,
    victims: new Map(),
    tasks: new Map(),
    bookings: new Map(),
    losses: new Map(),
    smallest: new Map(),
    spared: new Set(),
    isAtLimit: !isNone(over),
    nodes: [],
    unseen: null,
  };
  // Its claim was measured by the least that it could take, which is far less than a whole agent.
  if (queued.demand.whole) return search;
  const pauseMs = pauseLeftMs(pass.state, queued, pass.nowMs);
  if (pauseMs > 0) wakeAt(pass, pass.nowMs + pauseMs);
  const own = pauseMs > 0 && search.isAtLimit ? undefined : ownVictims(search, over);
  if (own === undefined) return search;
  condemn(search, own);
  const fill = (node: Node): boolean => {
    while (tasks > 0 && addTask(search, node)) tasks -= 1;
    return tasks === 0;
  };
  for (const { grants } of own) for (const { node } of grants) fill(node);
  visitOpen(pass.state, queued.fit, fill);
  for (const node of pass.state.nodesWithLeavers) fill(node);
  while (tasks > 0 && pauseMs === 0 && pass.state.isRecovered) {
    const victims = bestVictims(search, tasks);
    if (victims === undefined) break;
    const before = tasks;
    condemn(search, victims);
    for (const { grants } of victims) for (const { node } of grants) fill(node);
    if (tasks < before) continue;
    // What they free was promised to another claimant already, so they are spared.
    for (const { grants } of victims) for (const grant of grants) search.victims.delete(grant);
    break;
  }
  return search;
}

/** Work of the claimant's own role that frees `over`, wherever it runs. */
function ownVictims(search: Search, over: Resources): Victim[] | undefined {
  if (isNone(over)) return [];
  const { role } = search.queued.share;
  const nodes = new Set<Node>();
  for (const share of role.shares.values()) for (const { node } of grantsOf(share)) nodes.add(node);
  return freeBy(search, over, (mustGo, taken) => {
    const found: Victim[] = [];
    for (const node of nodes) {
      const own = candidates(search, node, mustGo, [...taken, ...found]).filter(
        (victim) => victim.role === role,
      );
      for (const victim of own) found.push({ ...victim, frees: victim.loses });
      const frees = found.reduce((sum, { loses }) => add(sum, loses), NONE);
      if (found.length >= MAX_CHOICES && fits(over, frees)) break;
    }
    return found.sort((a, b) => byRank(a.rank, b.rank));
  });
}

function bestVictims(search: Search, tasks: number): Victim[] | undefined {
  search.unseen ??= nodesWithVictims(search);
  const { nodes, unseen } = search;
  let best: { victims: Victim[]; cost: number[] } | undefined;
  for (let choices = 0; choices < MAX_CHOICES; ) {
    const node = nodes[choices] ?? unseen.next().value;
    if (node === undefined) break;
    nodes[choices] = node;
    const opening = openingOn(search, node);
    const victims = opening && safeVictimsFor(search, node, opening, tasks);
    if (victims === undefined) {
      nodes.splice(choices, 1);
      continue;
    }
    choices += 1;
    const cost = costOf(search, victims);
    if (best === undefined || byRank(cost, best.cost) < 0) best = { victims, cost };
  }
  return best?.victims;
}

/** Those of the roles that have most come first. One at a time, as a search seldom goes far. */
function* nodesWithVictims(search: Search): Generator<Node, void> {
  const { state } = search.pass;
  const seen = new Set<Node>();
  const roles = [...state.roles.values()]
    .filter((role) => mayLose(search, role, role.used, NONE))
    .sort((a, b) => dominantShare(b.used, state.total) - dominantShare(a.used, state.total));
  for (const role of roles) {
    for (const share of role.shares.values()) {
      for (const { node } of grantsOf(share)) {
        if (seen.has(node)) continue;
        seen.add(node);
        yield node;
      }
    }
  }
}

/** For one task, though up to `tasks` will take what these leave. */
function safeVictimsFor(
  search: Search,
  node: Node,
  opening: Opening,
  tasks: number,
): Victim[] | undefined {
  for (;;) {
    const victims = victimsFor(search, node, opening);
    if (victims === undefined) return undefined;
    const room = victims.reduce((sum, { frees }) => add(sum, frees), opening.room);
    const taken = times(opening.wanted, Math.min(tasks, timesItFits(opening.wanted, room)));
    const shield = findOneThatShields(search, victims, node, excess(room, taken));
    if (shield === undefined) return victims;
    for (const grant of shield.grants) search.spared.add(grant);
  }
}

/** Those that free enough GPUs in sum may leave them in pieces, or be on those of another type. */
function victimsFor(search: Search, node: Node, { wanted, room }: Opening): Victim[] | undefined {
  const roomAfter = (victims: readonly Victim[], before = room): Resources =>
    victims.reduce((sum, { frees }) => add(sum, frees), before);
  const bySum = victimsOn(search, node, excess(wanted, room));
  const { gpus, ...rest }: Record<string, number> = wanted;
  if (!gpus || !bySum || fitsIn(search, node, { wanted, room: roomAfter(bySum) })) return bySum;
  const devices = node.gpus.filter((one) => isOfType(one, search.queued.fit.gpuTypes));
  let cleared = room;
  for (let left = devicesIn(gpus); left > 0; left--) {
    const ways = devices.flatMap(({ name }) => {
      const missing = excess({ [name]: partOf(gpus) }, cleared);
      const victims = name in rest ? undefined : victimsOn(search, node, missing);
      return victims ? { name, victims, cost: costOf(search, victims) } : [];
    });
    const [best] = ways.sort((a, b) => byRank(a.cost, b.cost));
    if (best === undefined) return undefined;
    rest[best.name] = partOf(gpus);
    cleared = roomAfter(best.victims, cleared);
  }
  return victimsOn(search, node, excess(rest, room));
}

function victimsOn(search: Search, node: Node, missing: Resources): Victim[] | undefined {
  return freeBy(search, missing, (mustGo, taken) => candidates(search, node, mustGo, taken));
}

/** Memory and devices need a task gone. The CPUs still missing then are taken the gentlest way. */
function freeBy(
  search: Search,
  missing: Resources,
  among: (mustGo: boolean, taken: Victim[]) => Victim[],
): Victim[] | undefined {
  const gone = cover(search, among(true, []), keptWhileSuspended(missing), []);
  if (gone === undefined) return undefined;
  const rest = gone.reduce((left, { frees }) => excess(left, frees), missing);
  const more = cover(search, among(false, gone), rest, gone);
  return more && [...gone, ...more];
}

function candidates(search: Search, node: Node, mustGo: boolean, taken: Victim[]): Victim[] {
  const { pass, queued } = search;
  const seen = new Set(taken.flatMap(({ grants }) => grants));
  // Ending a task that runs in a lane would free nothing that a longer task may use.
  const laneMs = node.lanes.findLast(
    (lane) => durationOf(queued) > lane.maxDurationMs,
  )?.maxDurationMs;
  const victims: Victim[] = [];
  for (const grant of node.grants) {
    // A borrower gives up its CPUs unasked, and is never ended for the rest.
    if (grant.borrowing || search.spared.has(grant)) continue;
    if (seen.has(grant) || search.victims.has(grant) || grant.slot?.leaving || grant.isWon)
      continue;
    if (grant.durationMs <= (laneMs ?? -1) || (grant.queued && pass.offers.has(grant.queued)))
      continue;
    const grants = unitOf(pass.state, grant).filter(({ slot }) => !slot?.leaving);
    for (const member of grants) seen.add(member);
    const way = wayFor(search, grant, mustGo);
    if (way === undefined) continue;
    let [frees, loses] = [NONE, NONE];
    for (const member of grants) {
      const freed = excess(member.held, heldAfter(member, way));
      loses = add(loses, freed);
      if (member.node === node)
        frees = add(frees, excess(bookedBy(member), bookedAfter(member, way)));
    }
    victims.push({
      grants,
      role: grant.share.role,
      way,
      frees,
      loses,
      rank: rankOf(search, grant, loses),
    });
  }
  return victims.sort((a, b) => byRank(a.rank, b.rank));
}

function wayFor({ pass, ground }: Search, grant: Grant, mustGo: boolean): Way | undefined {
  const isGentle = ground === "interactive";
  if (isGentle && (isInteractive(grant) || grant.slot?.service)) return undefined;
  // It would only take its place back.
  if (ground === "fair-share" && isInteractive(grant)) return undefined;
  if (grant.slot === null || grant.slot.isKept) return "requeue";
  switch (grant.slot.onPreempt) {
    case "checkpoint":
    case "requeue":
      return grant.slot.onPreempt;
    case "suspend":
      if (!mustGo) return "suspend";
      return isGentle ? undefined : "requeue";
    case "auto":
      if (!mustGo) return "suspend";
      if (canSave(pass.state, grant)) return "checkpoint";
      if (isGentle && ranMs(grant, pass.nowMs) > pass.state.settings.maxLostWorkMs)
        return undefined;
      return "requeue";
  }
}

/** Offers go first, as they cost nothing; then by priority, or by size; then the youngest. */
function rankOf({ pass, ground }: Search, grant: Grant, loses: Resources): number[] {
  const { state, nowMs } = pass;
  const { slot, share } = grant;
  if (slot === null) return [0, 0, 0];
  const age = ranMs(grant, nowMs);
  if (ground !== "interactive") {
    return [isInteractive(grant) || slot.service ? 2 : 1, dominantShare(loses, state.total), age];
  }
  const standing = {
    ...standingOf(state, slot, slot.queuedMs ?? 0),
    targetUsage: fairShareOf(pass, share.role),
    actualUsage: recentUsage(state, share.role, nowMs),
  };
  // Rounded, or a second more in the queue would outweigh an hour of work.
  return [1, Math.round(1000 * priority(standing, state.settings.priorityWeights)), age];
}

function byRank(a: readonly number[], b: readonly number[]): number {
  return a.reduce((order, value, i) => order || value - (b[i] ?? 0), 0);
}

/** Enough of `victims` to free `missing`, and none that is not needed. */
function cover(
  search: Search,
  victims: Victim[],
  missing: Resources,
  taken: Victim[],
): Victim[] | undefined {
  if (isNone(missing)) return [];
  const inOrder = takeInOrder(search, victims, missing, taken);
  if (search.ground === "interactive") return inOrder;
  // Several small tasks may add up to more than one that is enough alone.
  const enough = victims.filter(({ frees }) => fits(missing, frees));
  const alone = takeInOrder(search, enough, missing, taken);
  if (alone === undefined || inOrder === undefined) return alone ?? inOrder;
  return byRank(costOf(search, alone), costOf(search, inOrder)) < 0 ? alone : inOrder;
}

function takeInOrder(
  search: Search,
  victims: Victim[],
  missing: Resources,
  taken: Victim[],
): Victim[] | undefined {
  for (let left = victims; ; ) {
    const chosen = takeEnough(search, left, missing, taken);
    const spared = chosen && findOneToSpare(search, chosen, taken);
    if (spared === undefined) return chosen;
    left = left.filter((victim) => victim !== spared);
  }
}

function takeEnough(
  search: Search,
  victims: Victim[],
  missing: Resources,
  taken: Victim[],
): Victim[] | undefined {
  const lost = new Map<Role, Resources>();
  const lose = ({ role, loses }: Victim): unknown =>
    lost.set(role, add(lost.get(role) ?? NONE, loses));
  taken.forEach(lose);
  const chosen: Victim[] = [];
  let freed = NONE;
  for (const victim of victims) {
    if (fits(missing, freed)) break;
    const { role, frees } = victim;
    if (!overlaps(frees, excess(missing, freed))) continue;
    if (!mayLose(search, role, needOf(victim), lost.get(role) ?? NONE)) continue;
    lose(victim);
    chosen.push(victim);
    freed = add(freed, frees);
  }
  if (!fits(missing, freed)) return undefined;
  return chosen.reverse().filter(({ frees }) => {
    const without = excess(freed, frees);
    if (!fits(missing, without)) return true;
    freed = without;
    return false;
  });
}

/** For a person who waits: no grace period, then the lowest priority. Otherwise, the least. */
function costOf({ pass, ground }: Search, victims: Victim[]): number[] {
  const tasks = victims.filter(({ grants }) => grants[0]?.slot !== null);
  const worst = (at: number): number => Math.max(-1e9, ...tasks.map(({ rank }) => rank[at] ?? 0));
  const size = tasks.reduce((sum, { loses }) => sum + dominantShare(loses, pass.state.total), 0);
  const isSlow = tasks.some(({ way }) => way !== "suspend") ? 1 : 0;
  return ground === "interactive"
    ? [isSlow, worst(1), size, worst(2)]
    : [worst(0), size, isSlow, worst(2)];
}
