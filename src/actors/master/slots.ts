/** Slots, from when an offer is accepted until the agent says that they have closed. */
import { lastStartMs } from "../../allocator/closing.ts";
import {
  addSlot,
  canSave,
  changeSlot,
  countTurn,
  release,
  unitOf,
} from "../../allocator/grants.ts";
import { isWantedElsewhere } from "../../allocator/recall.ts";
import type { Grant } from "../../allocator/state.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { FrameworkMessage, Of } from "../../protocol/messages.ts";
import { add, fits } from "../../protocol/resources.ts";
import { keyOf, type Slot, type Update, type Way } from "../../protocol/slot.ts";
import { slotChange } from "../../statecharts/slot.ts";
import type { Turn } from "../turn.ts";
import { type Agent, type Framework, type Lead, tellAgent, tellFramework } from "./lead.ts";
import { endLoans } from "./loans.ts";

/** So many slots are recalled as soon as a rival comes. Any others are at their next refill. */
const MAX_WATCHED_QUEUES = 64;

export function openSlot(turn: Turn, lead: Lead, agent: Agent, slot: Slot): void {
  if (agent.node === null) throw new Error("a slot on an agent that is not registered");
  closeSlot(turn, lead, agent, slot.key);
  agent.slots.set(slot.key, addSlot(lead.allocator, agent.node, slot, turn.nowMs));
  agent.frameworks.add(slot.framework);
}

export function closeSlot(turn: Turn, lead: Lead, agent: Agent, key: string): void {
  const grant = agent.slots.get(key);
  if (grant === undefined) return;
  agent.slots.delete(key);
  lead.queueing.delete(grant);
  release(lead.allocator, grant, turn.nowMs);
}

/** The master's own answer, for tasks that reached no agent. */
export function refuseTasks(
  lead: Lead,
  framework: Framework,
  tasks: readonly { id: string }[],
  why: Omit<Update, "task">,
): void {
  const updates = tasks.map(({ id }) => ({ ...why, task: id }));
  if (updates.length > 0) tellFramework(lead, framework, { type: "updates", updates });
}

/** Each request to queue more tasks is a turn in DRF: the slot is kept only if it would be won. */
export function extendSlot(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  { agent: agentId, slot: id, tasks }: Of<FrameworkMessage, "extend">,
): void {
  const agent = lead.agents.get(agentId);
  const slot = keyOf(framework.id, id);
  const grant = agent?.slots.get(slot);
  const isInReach = grant !== undefined && agent?.channel !== null;
  if (
    !isInReach ||
    endsTooLate(turn, grant) ||
    isWantedElsewhere(lead.allocator, grant, turn.nowMs)
  ) {
    if (grant !== undefined) tellAgent(lead, agent, { type: "recall", slot });
    refuseTasks(lead, framework, tasks, { state: "dropped", reason: "recalled" });
    return;
  }
  countTurn(lead.allocator, grant, grant.held);
  if (grant.durationMs < Infinity) changeSlot(lead.allocator, grant, { ranMs: 0 }, turn.nowMs);
  tellAgent(lead, agent, { type: "extend", framework: framework.id, slot, tasks });
  lead.queueing.add(grant);
  keepNewest(lead.queueing, MAX_WATCHED_QUEUES);
}

/** Whether a further task in the slot could outlast a planned drain. A service moves only at the time. */
function endsTooLate({ nowMs }: Turn, { node, slot, durationMs }: Grant): boolean {
  return nowMs > lastStartMs(node, durationMs) && !slot?.isKept;
}

/** After a pass, so that a new demand that found room elsewhere disturbs nobody. */
export function recallQueues(turn: Turn, lead: Lead): void {
  if (!lead.hasNewDemand) return;
  lead.hasNewDemand = false;
  for (const grant of lead.queueing) {
    if (grant.slot === null || !isWantedElsewhere(lead.allocator, grant, turn.nowMs)) continue;
    lead.queueing.delete(grant);
    tellAgent(lead, lead.agents.get(grant.node.id), { type: "recall", slot: grant.slot.key });
  }
}

export function pollSlot(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  { agent, slot }: Of<FrameworkMessage, "poll">,
): void {
  const grant = lead.agents.get(agent)?.slots.get(keyOf(framework.id, slot));
  if (grant !== undefined && isWantedElsewhere(lead.allocator, grant, turn.nowMs)) {
    tellFramework(lead, framework, { type: "wanted", slot });
  }
}

/** The limit of the shortest lane that the grant could not do without. */
export function laneLimitMs({ node, held, durationMs }: Grant): number | undefined {
  return node.lanes.find(
    ({ maxDurationMs, used, ceiling }) =>
      durationMs <= maxDurationMs && !fits(add(used, held), ceiling),
  )?.maxDurationMs;
}

export function retimeSlot(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  message: Of<FrameworkMessage, "retime">,
): void {
  const agent = lead.agents.get(message.agent);
  const slot = keyOf(framework.id, message.slot);
  const grant = agent?.slots.get(slot);
  if (grant === undefined) return;
  // A task that would have ended before a planned drain must not be stretched past it.
  const ranMs = (grant.slot?.ranMs ?? 0) + turn.nowMs - grant.sinceMs;
  const untilDrainMs = Math.floor(ranMs + lastStartMs(grant.node, 0) - turn.nowMs);
  const mostMs = Math.min(laneLimitMs(grant) ?? Infinity, Math.max(grant.durationMs, untilDrainMs));
  const timeLimitMs = Math.min(message.timeLimitMs, mostMs);
  changeSlot(lead.allocator, grant, { timeLimitMs }, turn.nowMs);
  tellAgent(lead, agent, { type: "retime", slot, timeLimitMs });
}

/** The agent is told directly, so that a slow framework delays nobody. */
export function announcePreemption(lead: Lead, { node, slot }: Grant, way: Way): void {
  if (slot === null) return;
  lead.counters.preemptions[way] += 1;
  tellAgent(lead, lead.agents.get(node.id), { type: "preempt", slot: slot.key, way });
  tellFramework(lead, lead.frameworks.get(slot.framework), {
    type: "revoked",
    slot: slot.key.slice(keyOf(slot.framework, "").length),
    way,
    graceMs: slot.graceMs,
  });
}

/** For a drain: moves the agent's tasks, with the rest of their gangs; or only those that can save. */
export function vacate(turn: Turn, lead: Lead, agent: Agent, which: "all" | "savers"): void {
  endLoans(turn, lead, agent);
  for (const first of agent.slots.values()) {
    if (which === "all" || canSave(lead.allocator, first)) moveUnit(turn, lead, first);
  }
}

/** An order that reached only part of a gang is given again, or those that it froze wait in vain. */
export function remindGangs(turn: Turn, lead: Lead, agent: Agent): void {
  const seen = new Set<string | undefined>([undefined]);
  for (const first of agent.slots.values()) {
    if (seen.has(first.slot?.gang)) continue;
    seen.add(first.slot?.gang);
    if (unitOf(lead.allocator, first).some(({ slot }) => slot?.leaving))
      moveUnit(turn, lead, first);
  }
}

function moveUnit(turn: Turn, lead: Lead, first: Grant): void {
  const way = canSave(lead.allocator, first) ? "checkpoint" : "requeue";
  for (const grant of unitOf(lead.allocator, first)) {
    if (grant.slot === null || grant.slot.leaving) continue;
    changeSlot(lead.allocator, grant, slotChange(grant.slot, way), turn.nowMs);
    announcePreemption(lead, grant, way);
  }
}
