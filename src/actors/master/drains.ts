/** What an admin has asked of an agent: a drain now, one at a set time, or none. */
import { setClosing } from "../../allocator/closing.ts";
import { APPS_ID } from "../../protocol/address.ts";
import { isoTime } from "../../protocol/time.ts";
import type * as view from "../../protocol/views.ts";
import type { Turn } from "../turn.ts";
import { type Agent, type Lead, tellFramework } from "./lead.ts";
import { rescindOn } from "./offers.ts";

/** Each leader reads the wall time of a planned drain once, and then keeps to its own clock. */
export function takeUpDrain({ nowMs, wallMs }: Turn, agent: Agent): void {
  const { drain, plannedDrain } = agent.stored;
  agent.isDrained = drain !== null;
  agent.drainAtMs = plannedDrain === undefined ? Infinity : nowMs + plannedDrain.at - wallMs;
  agent.drainByMs = nowMs + (drain?.deadlineMs ?? Infinity);
}

/** Tells the allocator. An offer that is out may be for a task that would not end in time. */
export function closeNode(turn: Turn, lead: Lead, agent: Agent): void {
  if (agent.node === null) return;
  if (agent.drainAtMs < Infinity) rescindOn(turn, lead, agent);
  setClosing(lead.allocator, agent.node, agent.drainAtMs, turn.nowMs);
}

export function tellOfDrains(lead: Lead, agents: readonly Agent[], isDraining: boolean): void {
  if (agents.length === 0) return;
  const ids = agents.map(({ id }) => id);
  tellFramework(lead, lead.frameworks.get(APPS_ID), { type: "draining", agents: ids, isDraining });
}

export function showDrain(
  { nowMs, wallMs }: Turn,
  { stored: { plannedDrain }, state, drainByMs }: Agent,
): Pick<view.Agent, "drainAt" | "drainDeadlineAt"> {
  if (plannedDrain !== undefined) {
    const { at, deadlineMs } = plannedDrain;
    if (deadlineMs === undefined) return { drainAt: isoTime(at) };
    return { drainAt: isoTime(at), drainDeadlineAt: isoTime(at + deadlineMs) };
  }
  if (state !== "draining" || drainByMs === Infinity) return {};
  return { drainDeadlineAt: isoTime(Math.round(wallMs + drainByMs - nowMs)) };
}
