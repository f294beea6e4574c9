/** The room that a claimant would have on a node, once the victims chosen so far have made way. */
import { add, excess, fits, least, NONE, type Resources } from "../protocol/resources.ts";
import { keptWhileSuspended, type Way } from "../protocol/slot.ts";
import { capacityFor, gpuTasksIn, sizeOn } from "./fits.ts";
import { withDevices } from "./gpus/devices.ts";
import { deviceBooking } from "./gpus/packing.ts";
import type { Pass } from "./pass.ts";
import { lacksPorts, tasksOn } from "./placement.ts";
import { durationOf, fixedPortsOf, type Grant, type Node, type QueuedDemand } from "./state.ts";

export interface Preemption {
  /** An offer's way is `requeue`: it is rescinded. */
  readonly victims: Map<Grant, Way>;
  /** How many tasks go on each node, and what they take there. */
  readonly tasks: Map<Node, number>;
  readonly bookings: Map<Node, Resources>;
}

export interface Plan extends Preemption {
  readonly pass: Pass;
  readonly queued: QueuedDemand;
}

export function heldAfter(grant: Grant, way: Way | undefined): Resources {
  if (grant.slot?.leaving) return NONE;
  if (way === undefined) return grant.held;
  return way === "suspend" ? keptWhileSuspended(grant.held) : NONE;
}

/** A suspended task keeps its devices. */
export function bookedAfter(grant: Grant, way: Way | undefined): Resources {
  const held = heldAfter(grant, way);
  return held.gpus ? withDevices(held, grant.devices) : held;
}

/** What one more task would take on a node, and what would be free there for it. */
export interface Opening {
  readonly wanted: Resources;
  readonly room: Resources;
}

export function addTask(plan: Plan, node: Node): boolean {
  const { pass, queued, tasks, bookings } = plan;
  const opening = openingOn(plan, node);
  if (opening === undefined || !fitsIn(plan, node, opening)) return false;
  // Devices that are free already let it start sooner.
  const now = { ...opening, room: least(opening.room, node.free) };
  const { wanted, room } = fitsIn(plan, node, now) ? now : opening;
  const booking = deviceBooking(pass.state, queued, node, room, wanted);
  tasks.set(node, (tasks.get(node) ?? 0) + 1);
  bookings.set(node, add(bookings.get(node) ?? NONE, booking));
  return true;
}

export function fitsIn({ queued }: Plan, node: Node, { wanted, room }: Opening): boolean {
  return fits(wanted, room) && (!wanted.gpus || gpuTasksIn(queued.fit, node, room) > 0);
}

/** Undefined if it may not go there at all. */
export function openingOn(plan: Plan, node: Node): Opening | undefined {
  const { pass, queued } = plan;
  const { maxPerAgent } = queued.demand;
  const planned = plan.tasks.get(node) ?? 0;
  const present = maxPerAgent === undefined ? 0 : tasksOn(queued, node);
  if (planned + present >= capacityFor(queued, node) || lacksPorts(pass, queued, node))
    return undefined;
  const isOnHost = (other: Node): boolean => other.host === node.host;
  if (fixedPortsOf(queued).length > 0 && [...plan.tasks.keys()].some(isOnHost)) return undefined;
  const bounds = [
    { maxDurationMs: -Infinity, ceiling: node.stock },
    ...node.lanes.filter((lane) => durationOf(queued) > lane.maxDurationMs),
  ];
  const taken = planned === 0 ? NONE : sizeOn(queued, node, planned);
  let room = node.stock;
  for (const { maxDurationMs, ceiling } of bounds) {
    let used = add(pass.earmarked.get(node) ?? NONE, plan.bookings.get(node) ?? NONE);
    for (const grant of node.grants) {
      if (grant.durationMs <= maxDurationMs) continue;
      used = add(used, bookedAfter(grant, plan.victims.get(grant)));
    }
    room = least(room, excess(ceiling, used));
  }
  return { wanted: excess(sizeOn(queued, node, planned + 1), taken), room };
}
