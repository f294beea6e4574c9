/** Puts tasks on offers and into slots, and takes in what becomes of them. */
import { accept, decline, extend, kill } from "../../../actors/framework/actions.ts";
import { track } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { timesItFits } from "../../../protocol/resources.ts";
import { isEnding, type TaskSpec, type Update } from "../../../protocol/slot.ts";
import { noteEnd, noteStart } from "../answering/statistics.ts";
import { commit, type OpenSlot, type Scheduler, type Work } from "../scheduler.ts";
import {
  attemptId,
  type Component,
  demandId,
  type Job,
  type Live,
  nextWithFate,
  parseId,
  roundOf,
} from "../state/job.ts";
import { queueDepth, retimeAttempts, runnable } from "./demands.ts";
import { launchesOf, taskOf } from "./programs.ts";

/** The weight of the latest task in the running mean. */
const SMOOTHING = 0.1;
const NO_PORTS_REFUSAL_MS = 1000;

interface Target {
  readonly job: Job;
  readonly at: number;
  readonly component: Component;
  readonly work: Work;
}

function targetOf(scheduler: Scheduler, job: Job, at: number): Target {
  const work = ensure(scheduler.work, demandId(job, at), () => ({
    slots: new Map(),
    hungry: new Set<OpenSlot>(),
    meanMs: 0,
    samples: 0,
    isKilled: false,
  }));
  return { job, at, component: job.components[at] as Component, work };
}

/** After a failover. Which slot each attempt is in is not known, so each counts as one. */
export function trackAttempts(scheduler: Scheduler, job: Job): void {
  for (const [attempt, live] of job.live) {
    const id = attemptId(job, attempt);
    const agent = job.agents[live.agent] as OpenSlot["agent"];
    track(scheduler.driver, id, agent.id);
    targetOf(scheduler, job, live.component).work.slots.set(id, {
      id,
      agent,
      attempts: 1,
      mayQueue: false,
    });
    live.slot = id;
  }
  retimeAttempts(scheduler, job);
}

export function takeOffers(turn: Turn, scheduler: Scheduler, offers: readonly Offer[]): void {
  const byDemand = new Map<string, Offer[]>();
  for (const offer of offers) append(byDemand, offer.demand, offer);
  for (const [id, some] of byDemand) {
    const [jobId, at] = parseId(id);
    const job = scheduler.table.jobs.get(jobId);
    if (job !== undefined) launch(turn, scheduler, targetOf(scheduler, job, at), some);
    for (const offer of some) decline(scheduler.driver, offer.id, 0);
  }
}

function launch(turn: Turn, scheduler: Scheduler, target: Target, offers: readonly Offer[]): void {
  const { job, component, work } = target;
  const { resources, gang, timeLimitMs = Infinity } = component.spec;
  // One made before `job update` raised the time limit would end the task early.
  const usable = offers.filter(
    ({ maxDurationMs = Infinity }) => maxDurationMs >= timeLimitMs || !component.isRetimed,
  );
  const places = usable.flatMap((offer) =>
    Array<Offer>(timesItFits(resources, offer.resources)).fill(offer),
  );
  places.length = Math.min(places.length, runnable(job, component, work));
  if (places.length === 0 || (gang && places.length < component.size)) return;

  const spare = new Map(usable.map((offer) => [offer, [...(offer.ports ?? [])]]));
  const leaderPort = gang ? spare.get(places[0] as Offer)?.pop() : undefined;
  const named = places.map((offer) => portsFrom(component, spare.get(offer) ?? []));
  // The host has run out of ports.
  if (named.some((ports) => ports?.includes(0)) || (gang && leaderPort === undefined)) {
    for (const offer of usable) decline(scheduler.driver, offer.id, NO_PORTS_REFUSAL_MS);
    return;
  }
  const slots = places.map((offer, rank): Launch["slots"][number] => {
    const agent = { id: offer.agentId, name: offer.agent, host: offer.host };
    const id = attemptId(job, job.attempts + 1);
    const slot = { id, agent, ports: named[rank], attempts: 0, mayQueue: offer.mayQueue === true };
    const [task] = nextTasks(turn, scheduler, target, slot, 1);
    work.slots.set(id, slot);
    if (slot.mayQueue) work.hungry.add(slot);
    const ports = [...(slot.ports ?? []), ...(rank === 0 && leaderPort ? [leaderPort] : [])];
    return { id, offer: offer.id, resources, ports: ports.length > 0 ? ports : undefined, task };
  });
  accept(scheduler.driver, launchesOf(job, component, places, slots, leaderPort));
}

function portsFrom({ spec }: Component, spare: number[]): number[] | undefined {
  return spec.ports && Object.values(spec.ports).map((fixed) => fixed ?? spare.shift() ?? 0);
}

/** Journals the next pending tasks as launched in the slot, and describes them. */
function nextTasks(
  turn: Turn,
  scheduler: Scheduler,
  target: Target,
  slot: OpenSlot,
  count: number,
): TaskSpec[] {
  const { job, at, component } = target;
  const ordinals: number[] = [];
  while (ordinals.length < count) {
    const ordinal = nextWithFate(component, "pending", component.cursor);
    ordinals.push(ordinal);
    component.cursor = ordinal + 1;
  }
  const first = job.attempts + 1;
  commit(scheduler, {
    type: "launched",
    job: job.id,
    at: turn.wallMs,
    component: at,
    agent: slot.agent,
    ports: slot.ports,
    ordinals,
  });
  return ordinals.map((ordinal, i) => {
    const live = job.live.get(first + i) as Live;
    live.slot = slot.id;
    if (slot.attempts > 0) live.phase = "queued";
    slot.attempts += 1;
    return taskOf(job, component, ordinal, attemptId(job, first + i), slot);
  });
}

/** Tops up the queues of the job's slots, so that short tasks never wait for a round trip. */
export function feedSlots(turn: Turn, scheduler: Scheduler, job: Job): void {
  for (const [at, component] of job.components.entries()) {
    const work = scheduler.work.get(demandId(job, at));
    if (work === undefined || work.hungry.size === 0) continue;
    // The last tasks are shared evenly, and leave some for any slot yet to come.
    const fairPart = Math.ceil(component.counts.pending / (work.slots.size + 1));
    const depth = queueDepth(work, component);
    for (const slot of work.hungry) {
      const count = Math.min(depth - slot.attempts, fairPart, component.counts.pending);
      if (count <= 0 || !slot.mayQueue || slot.attempts === 0 || !scheduler.driver.isActive)
        continue;
      const tasks = nextTasks(turn, scheduler, { job, at, component, work }, slot, count);
      extend(scheduler.driver, slot.agent.id, slot.id, tasks);
    }
    work.hungry.clear();
  }
}

export function takeUpdate(turn: Turn, scheduler: Scheduler, update: Update): void {
  const [jobId, attempt] = parseId(update.task);
  const job = scheduler.table.jobs.get(jobId);
  const live = job?.live.get(attempt);
  // One that was given up for lost, and may be running elsewhere by now.
  if (job === undefined || live === undefined) return kill(scheduler.driver, update.task);
  const { statistics } = scheduler;
  noteStart(statistics, job, update.startedAt);
  statistics.suspensions += Math.max(0, (update.suspensions ?? 0) - (live.suspensions ?? 0));
  if (!isEnding(update)) {
    live.phase =
      update.state === "suspended" || update.state === "quiesced" ? update.state : "running";
    if (live.phase === "quiesced") roundOf(job.components[live.component] as Component);
    live.startedAt = update.startedAt;
    live.suspensions = update.suspensions;
    live.pauses = update.pauses;
    job.startedAt ??= update.startedAt ?? null;
    scheduler.table.touched.set(job.id, job);
    return;
  }
  const { work } = targetOf(scheduler, job, live.component);
  const slot = work.slots.get(live.slot ?? "");
  if (slot !== undefined) {
    slot.attempts -= 1;
    if (update.state === "dropped") slot.mayQueue = false;
    if (slot.attempts === 0) work.slots.delete(slot.id);
    else work.hungry.add(slot);
  }
  if (update.ranMs !== undefined) {
    work.samples += 1;
    work.meanMs += Math.max(SMOOTHING, 1 / work.samples) * (update.ranMs - work.meanMs);
  }
  const { task: _, ...ended } = update;
  ended.startedAt ??= live.startedAt;
  ended.pauses ??= live.pauses;
  if (update.state !== "cancelled" || ended.startedAt !== undefined)
    noteEnd(statistics, update.state);
  commit(scheduler, { type: "ended", job: job.id, at: turn.wallMs, attempt, ended });
}
