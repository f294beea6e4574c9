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
import { append } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { Frame } from "../../../protocol/frame.ts";
import { retimeAttempts } from "../placing/demands.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { takeUpdate } from "../settling/updates.ts";
import type { Instance } from "../state/application.ts";
import { type AppJob, componentOf, instancesOf, isApplication } from "../state/job.ts";
import { converge } from "./converge.ts";
import { type Context, contextOf, followAttempt, move, trackInstance } from "./instances.ts";
import { placeInstances, syncDemand } from "./offers.ts";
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
      const byJob = new Map<AppJob | undefined, Offer[]>();
      for (const offer of event.offers)
        append(byJob, table.applications.get(Number(offer.demand)), offer);
      for (const [job, offers] of byJob)
        if (job?.reason === null) placeInstances(touch(job), offers);
      for (const { id } of event.offers) decline(driver, id, 0);
      return;
    }
    case "update": {
      const taken = takeUpdate(turn, scheduler, driver, event.update);
      if (taken === undefined || !isApplication(taken.job)) return;
      const { job, live, update } = taken;
      const instance = componentOf(job, live).replicas.instances[live.ordinal] as Instance;
      return followAttempt(touch(job), instance, update);
    }
    case "agent":
      for (const job of event.state === "lost" ? table.applications.values() : []) {
        for (const instance of instancesOf(job))
          if (instance.slot?.agent.id === event.agent) move(touch(job), instance, "loseSlot");
      }
      return;
    case "refused":
    case "problem":
      return log(turn, "error", event.message);
    default:
  }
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
}

/** After any change to the job, and at its deadlines. */
export function syncApplication(turn: Turn, scheduler: Scheduler, job: AppJob, as: Address): void {
  const { supervisor } = scheduler;
  const context = contextOf(turn, scheduler, job);
  const { driver, notes } = context;
  if (job.endedAt === null) converge(context);
  syncDemand(context);
  if (job.endedAt !== null) {
    supervisor.notes.delete(job.id);
    return setTimer(supervisor.timers, job.id, Infinity);
  }
  retimeAttempts(driver, job);
  sampleTraffic(context, as);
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
