/** Where a demand's tasks could go now. Passes, `why` and `plan` all ask here. */

import { beyond, excess, NONE, type Resources } from "../protocol/resources.ts";
import { closesTooSoon } from "./closing.ts";
import { tasksIn, visitOpenPlain } from "./fits.ts";
import { devicesAmong } from "./gpus/devices.ts";
import { bookingFor, bookingOfAll, visitCheapest } from "./gpus/packing.ts";
import { binds, costTo, shadowOf, type Use } from "./holds.ts";
import { besideBorrowers } from "./loans/room.ts";
import { type Holding, type Pass, roomOn, wakeAt } from "./pass.ts";
import { isPortTaken } from "./ports.ts";
import { durationOf, type Fit, fixedPortsOf, type Node, type QueuedDemand } from "./state.ts";
import { isTooLargeForRole } from "./whole.ts";

export interface Placement extends Use {
  readonly tasks: number;
}

/** Why a node with enough free resources takes none of a demand's tasks. */
type Obstacle =
  | "declined"
  | "closing"
  | "lane"
  | "earmarked"
  | "max-per-agent"
  | "port"
  | "in-use"
  | "borrowed"
  | "role-limit"
  | Holding;

/** What the placements found so far would cost each hold. */
type Spent = ReadonlyMap<Holding, number>;
const NOTHING_SPENT: Spent = new Map();

export function tasksOn(queued: QueuedDemand, node: Node): number {
  let tasks = 0;
  for (const grant of node.grants) {
    if (grant.share === queued.share && grant.demand === queued.demand.id) tasks += grant.tasks;
  }
  return tasks;
}

export function lacksPorts({ state }: Pass, queued: QueuedDemand, node: Node): boolean {
  return fixedPortsOf(queued).some((port) => isPortTaken(state, node, port));
}

/** Up to `most` tasks on one node. */
export function placeOn(
  pass: Pass,
  queued: QueuedDemand,
  node: Node,
  most: number,
  spent = NOTHING_SPENT,
): Placement | Obstacle {
  const { demand } = queued;
  if (closesTooSoon(node, queued)) return "closing";
  const refusedUntilMs = queued.refusals?.get(node) ?? -Infinity;
  if (refusedUntilMs > pass.nowMs) {
    wakeAt(pass, refusedUntilMs);
    return "declined";
  }
  queued.refusals?.delete(node);
  if (demand.maxPerAgent !== undefined) {
    most = Math.min(most, demand.maxPerAgent - tasksOn(queued, node));
    if (most <= 0) return "max-per-agent";
  }
  if (lacksPorts(pass, queued, node)) return "port";
  if (isTooLargeForRole(queued, node)) return "role-limit";
  let durationMs = durationOf(queued);
  let room = roomOn(pass, node, durationMs);
  for (const lane of demand.takesLanes ? node.lanes.toReversed() : []) {
    if (tasksIn(queued, node, room) > 0) break;
    durationMs = Math.min(durationMs, lane.maxDurationMs);
    room = roomOn(pass, node, durationMs);
  }
  if (demand.choice && tasksIn(queued, node, room) > 0) {
    room = besideBorrowers(node, room);
    if (tasksIn(queued, node, room) === 0) return "borrowed";
  }
  const tasks = Math.min(most, tasksIn(queued, node, room));
  if (tasks === 0 && demand.whole && tasksIn(queued, node, node.free) === 0) return "in-use";
  if (tasks === 0) return tasksIn(queued, node, roomOn(pass, node, 0)) > 0 ? "lane" : "earmarked";
  return pastHolds(pass, { queued, node, resources: room, durationMs, tasks }, spent);
}

function spend(pass: Pass, spent: Spent, placement: Placement): Spent {
  const sum = new Map(spent);
  for (const holding of pass.holdings) {
    const cost = costTo(pass, holding, placement);
    if (cost !== 0) sum.set(holding, (sum.get(holding) ?? 0) + cost);
  }
  return sum;
}

/** `most.resources` is the room that it may choose from. Gives the hold if that allows no task. */
function pastHolds(pass: Pass, most: Required<Placement>, spent: Spent): Placement | Holding {
  const { queued, node, resources: room, durationMs } = most;
  const sized = (tasks: number): Placement => {
    const resources = queued.demand.openEnded
      ? bookingOfAll(pass.state, queued, node, withinLimit(queued, room))
      : bookingFor(pass.state, queued, node, room, tasks);
    return { queued, node, resources, durationMs, tasks };
  };
  let placement = sized(most.tasks);
  for (const holding of pass.holdings) {
    if (!binds(holding, placement)) continue;
    const surplus = shadowOf(pass, holding).surplus - (spent.get(holding) ?? 0);
    while (costTo(pass, holding, placement) > surplus) {
      if (placement.tasks === 1) return onOtherGpus(pass, most, placement, spent) ?? holding;
      placement = sized(placement.tasks - 1);
    }
  }
  // Fewer tasks may have been given other devices, of which an earlier hold has had no say.
  if (placement.tasks === most.tasks || !placement.resources.gpus) return placement;
  return pastHolds(pass, { ...most, tasks: placement.tasks }, spent);
}

/** A hold may wait for the very device that was chosen, and have no use for another. */
function onOtherGpus(
  pass: Pass,
  most: Required<Placement>,
  refused: Placement,
  spent: Spent,
): Placement | Holding | undefined {
  const { queued, node } = most;
  const devices = devicesAmong(node, refused.resources);
  if (devices === NONE) return undefined;
  const others = Object.entries(most.resources).filter(([name]) => !(name in devices));
  const resources = Object.fromEntries(others);
  const tasks = Math.min(most.tasks, tasksIn(queued, node, resources));
  return tasks === 0 ? undefined : pastHolds(pass, { ...most, resources, tasks }, spent);
}

function withinLimit({ share: { role } }: QueuedDemand, room: Resources): Resources {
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
  queued: QueuedDemand,
  tasks: number,
  fits: readonly Fit[],
  skips?: (node: Node) => boolean,
): Placement[] {
  if (queued.demand.perAgent !== undefined && skips === undefined) {
    // Ranks that may spread go on one node if there is one.
    const isShort = (node: Node): boolean => tasksIn(queued, node, node.free) < tasks;
    const together = findRoom(pass, queued, tasks, fits, isShort);
    if (tasksOf(together) === tasks) return together;
  }
  const placements: Placement[] = [];
  let spent = NOTHING_SPENT;
  const used = fits.length > 1 && tasks > 1 ? new Set<Node>() : undefined;
  const visit = (node: Node): boolean => {
    if (used?.has(node) || skips?.(node)) return false;
    const hasPorts = fixedPortsOf(queued).length > 0;
    if (hasPorts && placements.some((other) => other.node.host === node.host)) return false;
    const placement = placeOn(pass, queued, node, tasks, spent);
    if (typeof placement === "string") return false;
    if ("sites" in placement) {
      placement.hasRefused = true;
      pass.refused.add(queued);
      return false;
    }
    placements.push(placement);
    tasks -= placement.tasks;
    if (tasks === 0) return true;
    used?.add(node);
    spent = spend(pass, spent, placement);
    return false;
  };
  for (const fit of fits) {
    if (tasks > 0) visitOpenPlain(pass.state, fit, visit);
    if (tasks > 0 && pass.state.freed.withGpus.size > 0) visitCheapest(pass.state, fit, visit);
  }
  return placements;
}

export function tasksOf(placements: readonly Placement[]): number {
  let tasks = 0;
  for (const placement of placements) tasks += placement.tasks;
  return tasks;
}

/** Preferred nodes first, then those with its image, and then any. */
export function anywhere({ preferred, cached, fit }: QueuedDemand): Fit[] {
  if (preferred === null && cached === null) return [fit];
  return [preferred, cached, fit].filter((one) => one !== null);
}
