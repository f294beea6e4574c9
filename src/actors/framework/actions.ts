/** What a scheduler can ask of the driver. All of it leaves with the step's `flush`. */
import { append } from "../../protocol/collections.ts";
import type { Demand } from "../../protocol/demand.ts";
import type { FrameworkMessage, Launch, Of } from "../../protocol/messages.ts";
import { MAX_SIGNALS_REMEMBERED, type SignalOrder } from "../../protocol/signals.ts";
import type { Addresses, TaskSpec } from "../../protocol/slot.ts";
import type { Turn } from "../turn.ts";
import { type Driver, track } from "./driver.ts";

/** States or replaces a demand. */
export function demand(turn: Turn, driver: Driver, demand: Demand): void {
  if (demand.count === 0) return setCount(driver, demand.id, 0);
  driver.demands.set(demand.id, { demand, sinceMs: turn.nowMs });
  driver.changed.set(demand.id, "demand");
}

/** Zero withdraws the demand. */
export function setCount(driver: Driver, id: string, count: number): void {
  const stated = driver.demands.get(id);
  if (stated === undefined || stated.demand.count === count) return;
  if (count === 0) driver.demands.delete(id);
  else stated.demand = { ...stated.demand, count };
  if (!driver.changed.has(id)) driver.changed.set(id, "count");
}

/** All or nothing. False, with nothing done, if one of the offers is no longer outstanding. */
export function accept(driver: Driver, launches: Launch[], pooled?: string[]): boolean {
  const slots = launches.flatMap((launch) => launch.slots);
  if (!slots.every(({ offer }) => driver.offers.has(offer))) return false;
  for (const { offer, task } of slots) {
    if (task !== undefined) track(driver, task.id, driver.offers.get(offer)?.agentId as string);
  }
  for (const { offer } of slots) driver.offers.delete(offer);
  for (const offer of pooled ?? []) driver.offers.delete(offer);
  driver.actions.push({ type: "accept", launches, pooled });
  return true;
}

/** For a demand of one task that has not been stated. If it misses, the task comes back as `dropped`. */
export function propose(
  driver: Driver,
  proposal: Omit<Of<FrameworkMessage, "propose">, "type">,
): void {
  track(driver, proposal.task.id, proposal.agent);
  driver.actions.push({ type: "propose", ...proposal });
}

/**
 * Only on `stalled`, and for a task whose record is among the unstored: the shell has then dropped
 * every copy of its proposal, so the message's number can go to a harmless one.
 */
export function retractProposal(driver: Driver, task: string): void {
  const outbox = (driver.dialer.channel?.outbox ?? []) as FrameworkMessage[];
  for (const [at, message] of outbox.entries()) {
    if (message.type !== "propose" || message.task.id !== task) continue;
    outbox[at] = { type: "count", demand: message.demand.id, count: 0 };
    driver.unreconciled.add(message.agent);
  }
}

/** Its agent is not offered for that demand again for `refuseMs`. */
export function decline(driver: Driver, offer: string, refuseMs: number): void {
  if (driver.offers.delete(offer)) driver.actions.push({ type: "decline", offer, refuseMs });
}

/** Queues tasks in a slot. Those that it does not get to come back as `dropped`. */
export function extend(driver: Driver, agent: string, slot: string, tasks: TaskSpec[]): void {
  for (const { id } of tasks) track(driver, id, agent);
  driver.actions.push({ type: "extend", agent, slot, tasks });
}

export function kill(driver: Driver, task: string): void {
  const attempt = driver.attempts.get(task);
  if (attempt === undefined || attempt.isKilled) return;
  attempt.isKilled = true;
  append(driver.kills, attempt.agent, task);
}

export function signal(driver: Driver, tasks: readonly string[], order: SignalOrder): void {
  const byAgent = new Map<string, string[]>();
  for (const task of tasks) {
    const attempt = driver.attempts.get(task);
    if (attempt === undefined) continue;
    attempt.signals = [...(attempt.signals ?? []), order].slice(-MAX_SIGNALS_REMEMBERED);
    append(byAgent, attempt.agent, task);
  }
  for (const [agent, tasks] of byAgent)
    driver.actions.push({ type: "signal", agent, tasks, order });
}

/** Changes the time limit of a task, which is that of its slot. */
export function retime(driver: Driver, task: string, timeLimitMs: number, slot = task): void {
  const attempt = driver.attempts.get(task);
  if (attempt === undefined || attempt.retimed?.timeLimitMs === timeLimitMs) return;
  attempt.retimed = { slot, timeLimitMs };
  driver.actions.push({ type: "retime", agent: attempt.agent, slot, timeLimitMs });
}

/** Tells a quiesced task that the rest of its gang is too. */
export function save(driver: Driver, task: string): void {
  const attempt = driver.attempts.get(task);
  if (attempt === undefined || attempt.mustSave) return;
  attempt.mustSave = true;
  driver.actions.push({ type: "save", agent: attempt.agent, tasks: [task] });
}

/** Rewrites the task's file of addresses. */
export function readdress(driver: Driver, task: string, addresses: Addresses): void {
  const attempt = driver.attempts.get(task);
  if (attempt === undefined) return;
  attempt.addresses = addresses;
  driver.actions.push({ type: "readdress", agent: attempt.agent, task, addresses });
}

/** Closes a kept slot once it is empty. Should this be lost, the slot's own time runs out. */
export function release(driver: Driver, agent: string, slot: string): void {
  driver.actions.push({ type: "release", agent, slot });
}
