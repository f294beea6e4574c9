/** Where a demand's tasks could go now. Passes, `why` and `plan` all ask here. */
import { beyond, excess, type Resources, times } from "../protocol/resources.ts";
import { sitesFor, tasksIn, visitOpen } from "./fits.ts";
import { growOffer, openOffer } from "./grants.ts";
import { costTo, lendPastHolds, moveHold, shadowOf, type Use } from "./holds.ts";
import { advanceLottery, losesLottery } from "./lottery.ts";
import { type Holding, type Pass, roomOn, wakeAt } from "./pass.ts";
import { durationOf, type Entry, type Fit, type Node } from "./state.ts";

export interface Placement extends Use {
  readonly tasks: number;
}

/** Why a node with enough free resources takes none of a demand's tasks. */
export type Obstacle = "declined" | "lane" | "earmarked" | "max-per-agent" | Holding;

/** What the placements found so far would cost each hold. */
type Spent = Map<Holding, number>;

export function tasksOn(entry: Entry, node: Node): number {
  let tasks = 0;
  for (const grant of node.grants) {
    if (grant.share === entry.share && grant.demand === entry.demand.id) tasks += grant.tasks;
  }
  return tasks;
}

/** Up to `most` tasks on one node. */
export function placeOn(
  pass: Pass,
  entry: Entry,
  node: Node,
  most: number,
  spent: Spent = new Map(),
): Placement | Obstacle {
  const { demand } = entry;
  const refusedUntilMs = entry.refusals?.get(node) ?? -Infinity;
  if (refusedUntilMs > pass.nowMs) {
    wakeAt(pass, refusedUntilMs);
    return "declined";
  }
  entry.refusals?.delete(node);
  if (demand.maxPerAgent !== undefined) {
    most = Math.min(most, demand.maxPerAgent - tasksOn(entry, node));
    if (most <= 0) return "max-per-agent";
  }
  let durationMs = durationOf(entry);
  let room = roomOn(pass, node, durationMs);
  for (const lane of demand.takesLanes ? node.lanes.toReversed() : []) {
    if (tasksIn(entry, room) > 0) break;
    durationMs = Math.min(durationMs, lane.maxDurationMs);
    room = roomOn(pass, node, durationMs);
  }
  let tasks = Math.min(most, tasksIn(entry, room));
  if (tasks === 0) return tasksIn(entry, roomOn(pass, node, 0)) > 0 ? "lane" : "earmarked";
  const sized = (): Placement => {
    const resources = demand.openEnded ? withinLimit(entry, room) : times(demand.resources, tasks);
    return { node, resources, durationMs, tasks };
  };
  let placement = sized();
  for (const holding of pass.holdings) {
    if (!holding.sites.has(node) || holding.entry === entry) continue;
    const surplus = shadowOf(pass, holding).surplus - (spent.get(holding) ?? 0);
    while (costTo(pass, holding, placement) > surplus) {
      tasks -= 1;
      if (tasks === 0) return holding;
      placement = sized();
    }
  }
  for (const holding of pass.holdings) {
    spent.set(holding, (spent.get(holding) ?? 0) + costTo(pass, holding, placement));
  }
  return placement;
}

function withinLimit({ share: { role } }: Entry, room: Resources): Resources {
  const { limit } = role.settings;
  if (limit === undefined) return room;
  const allowed = Object.fromEntries(
    Object.entries(limit).map(([name, most]) => [name, Math.max(0, most - (role.used[name] ?? 0))]),
  );
  return excess(room, beyond(room, allowed));
}

/** Room for as many of `tasks` as there is, on the nodes of each fit in turn. */
export function findRoom(
  pass: Pass,
  entry: Entry,
  tasks: number,
  fits: readonly Fit[],
  skips?: (node: Node) => boolean,
): Placement[] {
  const placements: Placement[] = [];
  let spent: Spent | undefined;
  const used = fits.length > 1 ? new Set<Node>() : undefined;
  const visit = (node: Node): boolean => {
    if (used?.has(node) || skips?.(node)) return false;
    spent ??= new Map();
    const placement = placeOn(pass, entry, node, tasks, spent);
    if (typeof placement === "string") return false;
    if ("sites" in placement) {
      placement.hasRefused = true;
      return false;
    }
    used?.add(node);
    placements.push(placement);
    tasks -= placement.tasks;
    return tasks === 0;
  };
  for (const fit of fits) if (tasks > 0) visitOpen(pass.state, fit, visit);
  return placements;
}

export function tasksOf(placements: readonly Placement[]): number {
  let tasks = 0;
  for (const placement of placements) tasks += placement.tasks;
  return tasks;
}

/** Preferred nodes first, and then any. */
export function anywhere({ preferred, fit }: Entry): Fit[] {
  return preferred === null ? [fit] : [preferred, fit];
}

/** Room for exactly `tasks`, with delay scheduling: `waits` if it would rather wait for now. */
export function choose(pass: Pass, entry: Entry, tasks: number): Placement[] | "waits" | "full" {
  const { preferred, shape } = entry;
  if (preferred !== null && shape !== null) {
    const near = findRoom(pass, entry, tasks, [preferred]);
    if (tasksOf(near) === tasks) {
      shape.skippingSinceMs = Infinity;
      return tasks === 1 ? afterLottery(pass, entry, preferred, near) : near;
    }
  }
  const placements = findRoom(pass, entry, tasks, anywhere(entry));
  if (tasksOf(placements) < tasks) return "full";
  if (preferred === null || shape === null) return placements;
  if (sitesFor(pass.state, entry, preferred) === null) return placements;
  shape.skippingSinceMs = Math.min(shape.skippingSinceMs, pass.nowMs);
  const untilMs = shape.skippingSinceMs + pass.state.settings.localityWaitMs;
  if (pass.nowMs >= untilMs) return placements;
  wakeAt(pass, untilMs);
  return "waits";
}

/** A loser goes elsewhere at once, and keeps the node if there is nowhere else. */
function afterLottery(pass: Pass, entry: Entry, preferred: Fit, near: Placement[]): Placement[] {
  const isLost = losesLottery(pass, entry, preferred);
  if (isLost === undefined) return near;
  const won = findRoom(pass, entry, 1, anywhere(entry), isLost);
  const placements = won.length > 0 ? won : near;
  for (const { node } of placements) advanceLottery(pass, node);
  return placements;
}

export function lend(pass: Pass, entry: Entry, placements: readonly Placement[]): void {
  const { state, nowMs } = pass;
  let offers = pass.offers.get(entry);
  if (offers === undefined) {
    offers = { grants: [], byNode: new Map() };
    pass.offers.set(entry, offers);
    pass.decisions.push({ type: "offer", entry, grants: offers.grants });
  }
  moveHold(pass, entry, "granted");
  for (const placement of placements) {
    const { node, durationMs } = placement;
    lendPastHolds(pass, placement);
    let grant = offers.byNode.get(node);
    if (grant?.durationMs !== durationMs) {
      grant = openOffer(state, entry, node, durationMs, nowMs);
      offers.byNode.set(node, grant);
      offers.grants.push(grant);
    }
    growOffer(state, grant, placement.tasks, placement.resources);
  }
}
