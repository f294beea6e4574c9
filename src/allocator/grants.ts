/** Lending and taking back. Every change to a grant passes through `account`, so the sums agree. */

import { ensure, removeItem } from "../protocol/collections.ts";
import { add, dominantShare, excess, isNone, NONE, type Resources } from "../protocol/resources.ts";
import type { Slot } from "../protocol/slot.ts";
import { countSlot } from "./circles.ts";
import { setOffered } from "./demands.ts";
import { logOf, logRoom } from "./freed.ts";
import {
  devicesAmong,
  lendDevices,
  onDevices,
  withDevices,
  withoutDevices,
} from "./gpus/devices.ts";
import { countUse } from "./history.ts";
import { heldFirmly, stopBorrowing, trackLoan } from "./loans/borrowers.ts";
import { markFreed } from "./nodes.ts";
import { returnPorts, takePorts } from "./ports.ts";
import { refreshWaiting, shareOf } from "./roles.ts";
import { listGrant, unlistGrant } from "./share-grants.ts";
import {
  type Allocator,
  fixedPortsOf,
  type Grant,
  NO_PORTS,
  type Node,
  nextSerial,
  type QueuedDemand,
} from "./state.ts";

function account(
  state: Allocator,
  grant: Grant,
  amount: Resources,
  sign: 1 | -1,
  nowMs: number,
  devices = grant.devices,
): void {
  const { node, share, slot } = grant;
  const { role } = share;
  const booking = withDevices(amount, devices);
  countUse(state, role, nowMs);
  node.used = add(node.used, amount, sign);
  // An agent that restarts with less than it had may be over its total for a while.
  if (node.gpus.length === 0) node.free = excess(node.total, node.used);
  else lendDevices(node, amount, devices, sign);
  logRoom(logOf(state, node), node);
  for (const lane of node.lanes) {
    if (grant.durationMs > lane.maxDurationMs) lane.used = add(lane.used, booking, sign);
  }
  share.used = add(share.used, amount, sign);
  role.used = add(role.used, amount, sign);
  if (isPermanent(grant)) role.permanent = add(role.permanent, amount, sign);
  if (isInteractive(grant)) state.interactiveUsed = add(state.interactiveUsed, amount, sign);
  if (slot?.leaving) {
    node.leaving = add(node.leaving, booking, sign);
    role.leaving = add(role.leaving, amount, sign);
    if (isNone(node.leaving)) state.nodesWithLeavers.delete(node);
    else state.nodesWithLeavers.add(node);
  }
}

export function isInteractive({ slot, queued }: Grant): boolean {
  return (slot ?? queued?.demand)?.interactive === true;
}

/** A service with no time limit. Nothing is kept waiting for it to end. */
export function isPermanent({ slot, durationMs }: Grant): boolean {
  return slot?.service === true && !slot.leaving && durationMs === Infinity;
}

/** An offer for no task yet; see `growOffer`. */
export function openOffer(
  state: Allocator,
  queued: QueuedDemand,
  node: Node,
  durationMs: number,
  nowMs: number,
): Grant {
  const { share, demand } = queued;
  const grant: Grant = {
    serial: nextSerial(state),
    node,
    share,
    place: -1,
    demand: demand.id,
    slot: null,
    sinceMs: nowMs,
    queued,
    tasks: 0,
    held: NONE,
    devices: NONE,
    ports: NO_PORTS,
    durationMs,
    borrowing: null,
    isWon: false,
  };
  node.grants.push(grant);
  listGrant(grant);
  takePorts(state, grant, fixedPortsOf(queued));
  return grant;
}

export function growOffer(state: Allocator, grant: Grant, tasks: number, booking: Resources): void {
  const devices = devicesAmong(grant.node, booking);
  const more = withoutDevices(grant.node, booking);
  grant.tasks += tasks;
  grant.held = add(grant.held, more);
  grant.devices = withDevices(grant.devices, devices);
  if (grant.node.gpus.length > 0) state.gpuTurns += 1;
  account(state, grant, more, 1, grant.sinceMs, devices);
  countTurn(state, grant, more);
  if (grant.queued !== null) setOffered(state, grant.queued, tasks);
}

/** The grant's role and framework have had their turn. */
export function countTurn(state: Allocator, { share }: Grant, amount: Resources): void {
  share.servedAt = nextSerial(state);
  share.role.servedAt = share.servedAt;
  state.granted += dominantShare(amount, state.total);
}

export function addSlot(state: Allocator, node: Node, slot: Slot, nowMs: number): Grant {
  const share = shareOf(state, slot.role, slot.framework);
  const grant: Grant = {
    serial: nextSerial(state),
    node,
    share,
    place: -1,
    demand: slot.demand,
    slot,
    sinceMs: nowMs,
    queued: null,
    tasks: 1,
    held: heldFirmly(slot),
    devices: slot.gpus ? onDevices(node, slot.resources.gpus ?? 0, slot.gpus) : NONE,
    ports: NO_PORTS,
    durationMs: slot.timeLimitMs ?? Infinity,
    borrowing: null,
    isWon: false,
  };
  node.grants.push(grant);
  listGrant(grant);
  if (slot.gang !== undefined) ensure(state.gangs, slot.gang, () => new Set()).add(grant);
  account(state, grant, grant.held, 1, nowMs);
  countSlot(state, grant, 1);
  takePorts(state, grant, slot.ports ?? NO_PORTS);
  if (slot.loan) trackLoan(state, grant);
  if (slot.suspended) trackSuspension(state, grant);
  return grant;
}

/** Safe to repeat. */
export function release(state: Allocator, grant: Grant, nowMs: number): void {
  const { node, share, slot, queued } = grant;
  if (!unlistGrant(grant)) return;
  removeItem(node.grants, grant);
  returnPorts(state, grant);
  account(state, grant, grant.held, -1, nowMs);
  if (slot !== null) countSlot(state, grant, -1);
  if (slot?.gang !== undefined) {
    const members = state.gangs.get(slot.gang);
    members?.delete(grant);
    if (members?.size === 0) state.gangs.delete(slot.gang);
  }
  if (grant.borrowing) stopBorrowing(state, grant);
  if (slot?.suspended && share.role.suspended.delete(grant)) refreshWaiting(state, share.role);
  if (queued !== null) setOffered(state, queued, -grant.tasks);
  markFreed(state, node);
}

export function changeSlot(
  state: Allocator,
  grant: Grant,
  change: Partial<Slot>,
  nowMs: number,
): void {
  if (grant.slot === null) throw new Error("an offer has no slot to change");
  account(state, grant, grant.held, -1, nowMs);
  grant.slot = { ...grant.slot, ranMs: ranMs(grant, nowMs), ...change };
  grant.sinceMs = nowMs;
  grant.held = heldFirmly(grant.slot);
  grant.durationMs = grant.slot.timeLimitMs ?? Infinity;
  account(state, grant, grant.held, 1, nowMs);
  if (grant.borrowing) trackLoan(state, grant);
  trackSuspension(state, grant);
  markFreed(state, grant.node);
}

function trackSuspension(state: Allocator, grant: Grant): void {
  const { role } = grant.share;
  // A borrower waits in the queue, and not before it.
  if (grant.slot?.suspended && !grant.slot.leaving && !grant.borrowing) role.suspended.add(grant);
  else role.suspended.delete(grant);
  refreshWaiting(state, role);
}

export function ranMs({ slot, sinceMs }: Grant, nowMs: number): number {
  return slot === null ? 0 : slot.ranMs + (slot.suspended ? 0 : nowMs - sinceMs);
}

/** When it must give its resources back, going by its time limit. */
export function endMs(grant: Grant, nowMs: number): number {
  const { slot } = grant;
  if (slot?.leaving) return Math.max(nowMs, grant.sinceMs + slot.graceMs);
  if (slot?.suspended || grant.borrowing) return Infinity;
  return nowMs + Math.max(0, grant.durationMs - ranMs(grant, nowMs));
}

/** A gang is preempted and resumed as one. */
export function unitOf(state: Allocator, grant: Grant): Grant[] {
  const gang = grant.slot?.gang;
  return gang === undefined ? [grant] : [...(state.gangs.get(gang) ?? [grant])];
}

/** Whether it can be moved with its work. */
export function canSave(state: Allocator, grant: Grant): boolean {
  return unitOf(state, grant).every(
    ({ slot }) => slot?.onPreempt === "checkpoint" || slot?.canDump,
  );
}
