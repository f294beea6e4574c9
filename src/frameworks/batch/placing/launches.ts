/** Puts tasks on offers and into slots, for the jobs that are no applications. */

import { accept, decline, extend } from "../../../actors/framework/actions.ts";
import { track } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { isEnding, type TaskSpec, type Update } from "../../../protocol/slot.ts";
import { type BatchSlotEvent, batchSlotChart } from "../../../statecharts/batch-slot.ts";
import { advance } from "../../../statecharts/chart.ts";
import { commit, type OpenSlot, type Scheduler, type SlotGroup } from "../scheduler.ts";
import type { Component } from "../state/component.ts";
import { attemptId, demandId, type Job, type LiveAttempt, parseId } from "../state/job.ts";
import { secretVariables } from "../state/secrets.ts";
import { avoidedAgents, type Setbacks, setbacksOfTask, takePending } from "../state/setbacks.ts";
import { isAcceptable } from "./avoiding.ts";
import { queueDepth, retimeAttempts, runnable, startable, stopOrdered } from "./demands.ts";
import { gateOf } from "./gates.ts";
import { type Place, placesOn } from "./places.ts";
import { launchesOf, taskOf } from "./programs.ts";

/** The weight of the latest task in the running mean. */
const SMOOTHING = 0.1;
const NO_PORTS_REFUSAL_MS = 1000;

interface Target {
  readonly job: Job;
  readonly at: number;
  readonly component: Component;
  readonly group: SlotGroup;
  readonly setbacks: Setbacks | undefined;
}

function targetOf(scheduler: Scheduler, job: Job, at: number): Target {
  const id = demandId(job, at);
  const group = ensure(scheduler.slotGroups, id, () => ({
    slots: new Map(),
    toRefill: new Set<OpenSlot>(),
    meanMs: 0,
    samples: 0,
    isKilled: false,
  }));
  return {
    job,
    at,
    component: job.components[at] as Component,
    group,
    setbacks: scheduler.setbacks.get(id),
  };
}

/** After a failover. Which slot each attempt is in is not known, so each counts as one. */
export function trackAttempts(scheduler: Scheduler, job: Job): void {
  for (const [attempt, live] of job.live) {
    const id = attemptId(job, attempt);
    const agent = job.agents[live.agent] as OpenSlot["agent"];
    track(scheduler.driver, id, agent.id);
    targetOf(scheduler, job, live.component).group.slots.set(id, {
      state: batchSlotChart.initial,
      id,
      agent,
      attempts: 1,
    });
    live.slot = id;
  }
  retimeAttempts(scheduler.driver, job);
  stopOrdered(scheduler.driver, job);
}

export function takeOffers(turn: Turn, scheduler: Scheduler, offers: readonly Offer[]): void {
  const byDemand = new Map<string, Offer[]>();
  for (const offer of offers) append(byDemand, offer.demand, offer);
  for (const [id, some] of byDemand) {
    const [jobId, at] = parseId(id);
    const job = scheduler.table.jobs.get(jobId);
    const launches = job === undefined ? [] : launchesOn(turn, scheduler, job, at, some);
    if (launches.length > 0) accept(scheduler.driver, launches);
    for (const offer of some) decline(scheduler.driver, offer.id, 0);
  }
}

/** Journals as many of the component's tasks as the offers take. The caller must send them. */
export function launchesOn(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  at: number,
  offers: readonly Offer[],
): Launch[] {
  const target = targetOf(scheduler, job, at);
  const { component, group, setbacks } = target;
  const { spec } = component;
  const { gang, timeLimitMs = Infinity } = spec;
  const avoided = avoidedAgents(setbacks, component, turn.nowMs) ?? [];
  // One made before `job update` raised the time limit would end the task early.
  const isLongEnough = ({ maxDurationMs = Infinity }: Offer): boolean =>
    maxDurationMs >= timeLimitMs || !component.isRetimed;
  const usable = offers.filter(
    (offer) => isLongEnough(offer) && isAcceptable(scheduler.driver, avoided, offer),
  );
  const places = placesOn(spec, usable, runnable(scheduler, job, at));
  const [first] = places;
  if (first === undefined || (gang && !spec.spread && places.length < component.size)) return [];

  const spare = new Map(usable.map((offer) => [offer, [...(offer.ports ?? [])]]));
  const leaderPort = gang ? spare.get(first.offer)?.pop() : undefined;
  const named = places.map(({ offer }) => portsFrom(component, spare.get(offer) ?? []));
  // The host has run out of ports.
  if (named.some((ports) => ports?.includes(0)) || (gang && leaderPort === undefined)) {
    for (const offer of usable) decline(scheduler.driver, offer.id, NO_PORTS_REFUSAL_MS);
    return [];
  }
  if (spec.spread) {
    const about = { job: job.id, at: turn.wallMs, component: at };
    commit(scheduler, { type: "spread", ...about, size: places.length });
  }
  const taken: Place[] = [];
  const slots = places.flatMap((place, rank): Launch["slots"] => {
    const { offer, resources } = place;
    const id = attemptId(job, job.attempts + 1);
    const slot = {
      state: batchSlotChart.initial,
      id,
      agent: { id: offer.agentId, name: offer.agent, host: offer.host },
      ports: named[rank],
      attempts: 0,
      madeFor: resources,
      isLastResort: avoided.includes(offer.agent),
    };
    const [task] = nextTasks(turn, scheduler, target, slot, 1, avoided.length > 0);
    if (task === undefined) return [];
    taken.push(place);
    group.slots.set(id, slot);
    if (offer.mayQueue) moveSlot(group, slot, "mayQueue");
    const ports = [...(slot.ports ?? []), ...(rank === 0 && leaderPort ? [leaderPort] : [])];
    return [{ id, offer: offer.id, resources, ports: ports.length > 0 ? ports : undefined, task }];
  });
  if (slots.length === 0) return [];
  const secrets = secretVariables(scheduler.table.secrets, job, component.spec);
  return launchesOf(job, component, taken, slots, leaderPort, secrets);
}

function portsFrom({ spec }: Component, spare: number[]): number[] | undefined {
  return spec.ports && Object.values(spec.ports).map((fixed) => fixed ?? spare.shift() ?? 0);
}

/** Journals the next pending tasks as launched in the slot, and describes them. There may be fewer. */
function nextTasks(
  turn: Turn,
  scheduler: Scheduler,
  target: Target,
  slot: OpenSlot,
  count: number,
  mayReturn = slot.isLastResort === true,
): TaskSpec[] {
  const { job, at, component, setbacks } = target;
  const agent = slot.agent.name;
  const skips = gateOf(scheduler, job, at)?.waits;
  const ordinals = takePending(setbacks, component, count, { agent, mayReturn, skips });
  if (ordinals.length === 0) return [];
  if (slot.isLastResort && setbacks?.unfit.has(agent))
    for (const ordinal of ordinals) setbacksOfTask(setbacks, ordinal).isLastResort = true;
  const first = job.attempts + 1;
  commit(scheduler, {
    type: "launched",
    job: job.id,
    at: turn.wallMs,
    component: at,
    agent: slot.agent,
    ports: slot.ports,
    resources: slot.madeFor === component.spec.resources ? undefined : slot.madeFor,
    ordinals,
  });
  return ordinals.map((ordinal, i) => {
    const live = job.live.get(first + i) as LiveAttempt;
    live.slot = slot.id;
    if (slot.attempts > 0) live.phase = "queued";
    slot.attempts += 1;
    return taskOf(job, component, ordinal, attemptId(job, first + i), slot);
  });
}

/** Tops up the queues of the job's slots, so that short tasks never wait for a round trip. */
export function refillSlots(turn: Turn, scheduler: Scheduler, job: Job): void {
  if (job.isOnHold || job.beginAt !== undefined) return;
  for (const [at, component] of job.components.entries()) {
    const group = scheduler.slotGroups.get(demandId(job, at));
    if (group === undefined || group.toRefill.size === 0) continue;
    // The last tasks are shared evenly, and leave some for any slot yet to come.
    const fairPart = Math.ceil(component.counts.pending / (group.slots.size + 1));
    const depth = queueDepth(group, component);
    for (const slot of group.toRefill) {
      if (slot.state !== "hasRoom" || slot.madeFor !== component.spec.resources) continue;
      moveSlot(group, slot, "refilled");
      const count = Math.min(depth - slot.attempts, fairPart, startable(scheduler, job, at));
      if (count <= 0 || scheduler.driver.state !== "active") continue;
      const tasks = nextTasks(turn, scheduler, targetOf(scheduler, job, at), slot, count);
      if (tasks.length > 0) extend(scheduler.driver, slot.agent.id, slot.id, tasks);
    }
    group.toRefill.clear();
  }
}

/** After news of an attempt: its slot has room, or is gone, and its duration is a sample. */
export function followSlot(
  scheduler: Scheduler,
  job: Job,
  live: LiveAttempt,
  update: Update,
): void {
  if (!isEnding(update)) return;
  const { group } = targetOf(scheduler, job, live.component);
  const slot = group.slots.get(live.slot ?? "");
  if (slot !== undefined) {
    slot.attempts -= 1;
    moveSlot(group, slot, update.state === "dropped" ? "dropped" : "ended");
  }
  if (update.ranMs === undefined) return;
  group.samples += 1;
  group.meanMs += Math.max(SMOOTHING, 1 / group.samples) * (update.ranMs - group.meanMs);
}

function moveSlot(group: SlotGroup, slot: OpenSlot, type: BatchSlotEvent["type"]): void {
  for (const action of advance(batchSlotChart, slot, { type })) {
    if (action === "awaitRefill") group.toRefill.add(slot);
    else group.slots.delete(slot.id);
  }
}
