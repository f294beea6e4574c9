/** Where a demand's tasks could go now. Passes, `why` and `plan` all ask here. */

import { beyond, excess, type Resources, times } from "../protocol/resources.ts";
import { widen } from "./choice.ts";
import { tasksIn, visitOpen } from "./fits.ts";
import { growOffer, openOffer } from "./grants.ts";
import { binds, costTo, lendPastHolds, moveHold, shadowOf, type Use } from "./holds.ts";
import { type Holding, type Pass, roomOn, wakeAt } from "./pass.ts";
import { isPortTaken } from "./ports.ts";
import { durationOf, type Entry, type Fit, fixedPortsOf, type Node } from "./state.ts";

export interface Placement extends Use {
  readonly tasks: number;
}

/** Why a node with enough free resources takes none of a demand's tasks. */
type Obstacle = "declined" | "lane" | "earmarked" | "max-per-agent" | "port" | Holding;

/** What the placements found so far would cost each hold. */
type Spent = Map<Holding, number>;

export function tasksOn(entry: Entry, node: Node): number {
  let tasks = 0;
  for (const grant of node.grants) {
    if (grant.share === entry.share && grant.demand === entry.demand.id) tasks += grant.tasks;
  }
  return tasks;
}

export function lacksPorts({ state }: Pass, entry: Entry, node: Node): boolean {
  return fixedPortsOf(entry).some((port) => isPortTaken(state, node, port));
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
  if (lacksPorts(pass, entry, node)) return "port";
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
    return { entry, node, resources, durationMs, tasks };
  };
  let placement = sized();
  for (const holding of pass.holdings) {
    if (!binds(holding, placement)) continue;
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
    const hasPorts = fixedPortsOf(entry).length > 0;
    if (hasPorts && placements.some((other) => other.node.host === node.host)) return false;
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

/** Preferred nodes first, then those with its image, and then any. */
export function anywhere({ preferred, cached, fit }: Entry): Fit[] {
  return [preferred, cached, fit].filter((one) => one !== null);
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
  for (const placement of entry.demand.choice ? widen(pass, entry, placements) : placements) {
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
