/**
 * To the master and the agents, applications are a framework of their own, `apps`, with its own
 * share of each role. The active scheduler speaks for it on a second link, from a second address.
 */

import { decline } from "../../../actors/framework/actions.ts";
import {
  acknowledge,
  checkLink,
  type DriverEvent,
  flush,
  forgetWork,
  postOrders,
  receive,
  resume,
  startOver,
} from "../../../actors/framework/driver.ts";
import { dialerWakeAtMs, post } from "../../../actors/link/dialer.ts";
import type { LinkTiming } from "../../../actors/settings.ts";
import { nextAtMs, setTimer, takeDue } from "../../../actors/timers.ts";
import { log, type Turn } from "../../../actors/turn.ts";
import { type Address, kindOf } from "../../../protocol/address.ts";
import { NOT_READY } from "../../../protocol/applications.ts";
import { append } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Frame } from "../../../protocol/frame.ts";
import type { Update } from "../../../protocol/slot.ts";
import { retimeAttempts } from "../placing/demands.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { takeUpdate } from "../settling/updates.ts";
import { type Instance, instanceWith } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import { type AppJob, componentOf, instancesOf, parseId } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { followAttempt } from "./attempts.ts";
import { setClocks } from "./clocks.ts";
import { converge } from "./converge.ts";
import { type Context, contextOf, move, trackInstance } from "./instances.ts";
import { placeInstances, syncDemands } from "./offers.ts";
import { hearFromMonitor, sampleTraffic } from "./traffic.ts";

export function hearOnLink(turn: Turn, scheduler: Scheduler, from: Address, frame: Frame): void {
  const { supervisor } = scheduler;
  if (kindOf(from) !== "monitor")
    receive(turn, supervisor.driver, from, frame, (event) => react(turn, scheduler, event));
  else if (frame.type === "reply" && "result" in frame.answer)
    hearFromMonitor(supervisor, frame.id, frame.answer.result);
}

function react(turn: Turn, scheduler: Scheduler, event: DriverEvent): void {
  const { table, supervisor } = scheduler;
  const { driver } = supervisor;
  const touch = (job: AppJob): Context => {
    table.touched.set(job.id, job);
    return contextOf(turn, scheduler, job);
  };
  switch (event.type) {
    case "promoted":
      // The master cannot tell which scheduler has the journal. One that has lost it stops here,
      // before it kills what its successor has launched.
      commit(scheduler, { type: "barrier" });
      for (const job of table.applications.values()) {
        const context = touch(job);
        context.notes.told.clear();
        for (const instance of instancesOf(job)) trackInstance(context, instance);
      }
      return resume(driver);
    case "connected":
      for (const job of table.applications.values()) touch(job);
      for (const slot of table.releasedSlots.keys())
        setTimer(supervisor.releaseTimers, slot, turn.nowMs);
      return;
    case "offers": {
      const byDemand = new Map<string, Offer[]>();
      for (const offer of event.offers) append(byDemand, offer.demand, offer);
      for (const [id, offers] of byDemand) {
        const job = table.applications.get(Number.parseInt(id, 10));
        if (job?.reason === null) placeInstances(touch(job), id, offers);
      }
      for (const { id } of event.offers) decline(driver, id, 0);
      return;
    }
    case "update":
      return hearOfAttempt(turn, scheduler, event.update);
    case "revoked": {
      // The master has it signalled without asking, so its callers must hear at once.
      const job = table.applications.get(Number.parseInt(event.slot, 10));
      const instance = job && instancesOf(job).find(({ slot }) => slot?.id === event.slot);
      if (!job || !instance?.attempt || event.way !== "requeue") return;
      // One that is no service may have succeeded meanwhile, and must then not run again.
      if (specOfInstance(job, instance).service) move(touch(job), instance, "stop");
      return;
    }
    case "agent":
      for (const [job, instance] of instancesOn(table, [event.agent])) {
        const context = touch(job);
        if (event.state === "lost") move(context, instance, "loseSlot");
      }
      return;
    case "draining":
      for (const [job] of instancesOn(table, event.agents)) touch(job);
      return;
    case "disconnected":
      for (const job of table.applications.values()) touch(job);
      return;
    case "refused":
    case "problem":
      return log(turn, "error", event.message);
    default:
  }
}

function* instancesOn(table: JobTable, agents: readonly string[]): Generator<[AppJob, Instance]> {
  const ids = new Set(agents);
  for (const job of table.applications.values()) {
    for (const instance of instancesOf(job))
      if (instance.slot && ids.has(instance.slot.agent.id)) yield [job, instance];
  }
}

function hearOfAttempt(turn: Turn, scheduler: Scheduler, told: Update): void {
  const [id, attempt] = parseId(told.task);
  const job = scheduler.table.applications.get(id);
  const live = job?.live.get(attempt);
  const instance =
    job && live && instanceWith(componentOf(job, live).replicas, live.ordinal, attempt);
  const isHung = instance?.state === "restarting" && told.state === "cancelled";
  const update: Update = isHung ? { ...told, state: "failed", reason: NOT_READY } : told;
  const taken = takeUpdate(turn, scheduler, scheduler.supervisor.driver, update);
  if (job && instance && taken)
    followAttempt(contextOf(turn, scheduler, job), instance, taken.update);
}

/** Opens the link once there is an application, and takes it back from whoever has taken it. */
export function keepLink(turn: Turn, scheduler: Scheduler): void {
  const { table, supervisor } = scheduler;
  const { driver, timers } = supervisor;
  if (!table.hasHadApplications) return;
  checkLink(turn, driver, (event) => react(turn, scheduler, event));
  if (driver.term === null && !driver.registration.takeOver) {
    driver.registration = { ...driver.registration, takeOver: true };
    startOver(driver, turn.nowMs);
  }
  for (const id of takeDue(timers, turn.nowMs))
    table.touched.set(id, table.applications.get(id) as AppJob);
}

/** Without a word to the master: the next active scheduler takes the link over. */
export function dropLink({ supervisor: { driver } }: Scheduler): void {
  driver.registration = { ...driver.registration, takeOver: false };
  startOver(driver, Infinity);
  // The link may never have had a term, and so none to forget.
  forgetWork(driver);
}

/** After any change to the job, and at its deadlines. */
export function syncApplication(turn: Turn, scheduler: Scheduler, job: AppJob, as: Address): void {
  const { supervisor } = scheduler;
  const context = contextOf(turn, scheduler, job);
  const { driver, notes } = context;
  if (job.endedAt === null) converge(context);
  syncDemands(context);
  if (job.endedAt !== null) {
    supervisor.notes.delete(job.id);
    return setTimer(supervisor.timers, job.id, Infinity);
  }
  retimeAttempts(driver, job);
  sampleTraffic(context, as);
  setClocks(context);
  const pauses = [notes.askAtMs, notes.coarseUntilMs].filter((untilMs) => untilMs > turn.nowMs);
  const deadlines = instancesOf(job).map(({ deadlineMs }) => deadlineMs);
  setTimer(supervisor.timers, job.id, Math.min(notes.observeAtMs, ...pauses, ...deadlines));
}

/** Ends a step, after its store. */
export function flushLink(turn: Turn, scheduler: Scheduler, as: Address, isLeaving: boolean): void {
  if (!scheduler.table.hasHadApplications) return;
  const { driver } = scheduler.supervisor;
  const own: Turn = { ...turn, effects: [] };
  if (isLeaving) {
    postOrders(own, driver);
    acknowledge(driver);
    post(driver.dialer, { type: "resign" });
  }
  flush(own, driver);
  for (const effect of own.effects)
    turn.effects.push(effect.type === "send" ? { ...effect, from: as } : effect);
}

export function linkWakeAtMs({ supervisor }: Scheduler, timing: LinkTiming): number {
  const { driver, timers, releaseTimers } = supervisor;
  return Math.min(dialerWakeAtMs(driver.dialer, timing), nextAtMs(timers), nextAtMs(releaseTimers));
}
