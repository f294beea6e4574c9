/** The scheduler of jobs: commands, arrays, gangs and applications, on the common skeleton. */

import type { Actor, Input } from "../../actors/actor.ts";
import { retractProposal } from "../../actors/framework/actions.ts";
import { createDriver, type Driver, type DriverEvent } from "../../actors/framework/driver.ts";
import {
  createSkeleton,
  exit,
  type JournalHooks,
  type Skeleton,
  schedulerActor,
} from "../../actors/framework/skeleton.ts";
import type { BatchConfig } from "../../actors/settings.ts";
import { nextAtMs, takeDue } from "../../actors/timers.ts";
import { type Asker, log, type Turn } from "../../actors/turn.ts";
import { type Address, APPS_ID, address, BATCH, BATCH_ID, kindOf } from "../../protocol/address.ts";
import { isBatchRequest, type Request } from "../../protocol/requests.ts";
import { noteBeginnings } from "./answering/notifications.ts";
import { noRoom } from "./answering/requests.ts";
import { noteChange } from "./answering/statistics.ts";
import { announce, ask, refuseSubmitters, wakeWaiters } from "./answering/waiters.ts";
import { contextOf, recover, releaseSlots } from "./applications/instances.ts";
import {
  dropLink,
  flushLink,
  hearOnLink,
  keepLink,
  linkWakeAtMs,
  syncApplication,
} from "./applications/link.ts";
import { wakeSetbacks } from "./placing/avoiding.ts";
import { beginDueJobs, noteBegin } from "./placing/begin.ts";
import { syncJob } from "./placing/demands.ts";
import { forgetGates } from "./placing/gates.ts";
import { followSlot, refillSlots, takeOffers, trackAttempts } from "./placing/launches.ts";
import { noteVacancy, proposeJob } from "./placing/proposals.ts";
import { commit, createScheduler, type Scheduler } from "./scheduler.ts";
import { fireSchedules } from "./schedules/firing.ts";
import { withdrawSchedule } from "./schedules/requests.ts";
import { countBehind } from "./settling/endings.ts";
import { takeUpdate } from "./settling/updates.ts";
import { attemptId, instancesOf, isApplication, type Job } from "./state/job.ts";
import { isScheduled } from "./state/schedules.ts";
import { keyFor } from "./state/table.ts";
import { recordsFormat } from "./stored/format.ts";
import { type Reading, readOn, snapshotTable, startReading } from "./stored/snapshot.ts";
import { holdIfLacking } from "./submitting/secrets.ts";

/** Jobs or records. Silent for a whole long journal, it would lose its place to a standby. */
const RECOVERED_PER_STEP = 2000;
/** Jobs that catch up with those that they depend on, for the same reason. */
const FOLLOWED_PER_STEP = 500;

interface BatchState extends Skeleton {
  /** For applications: see applications/link.ts. It outlasts a term, as its address does. */
  readonly appsDriver: Driver;
  readonly appsAddress: Address;
  readonly seed: string | undefined;
  /** Null while it stands by, or reads its journal. */
  scheduler: Scheduler | null;
  reading: Reading | null;
}

export function createBatch({ instance, seed, link }: BatchConfig): Actor<BatchState> {
  const appsAddress = address("framework", APPS_ID, instance);
  const initial: BatchState = {
    ...createSkeleton({ name: BATCH_ID }),
    appsDriver: createDriver({ name: APPS_ID }),
    appsAddress,
    seed,
    scheduler: null,
    reading: null,
  };
  return schedulerActor(initial, {
    address: address("framework", BATCH_ID, instance),
    groups: [BATCH, appsAddress],
    timing: link,
    journal,
    ...{ activate, forget, intercept, event, serve, settle, send },
    wakeAtMs({ scheduler, stall }) {
      if (scheduler === null) return Infinity;
      const { unstated, table, waiterTimers, retryTimers, announceAtMs } = scheduler;
      if (unstated.length > 0 || (stall === null && countBehind(table) > 0)) return -Infinity;
      const newsAtMs = stall === null ? announceAtMs : Infinity;
      return Math.min(
        nextAtMs(waiterTimers),
        nextAtMs(retryTimers),
        newsAtMs,
        scheduler.fireAtMs,
        scheduler.deferred.checkAtMs,
        linkWakeAtMs(scheduler, link),
      );
    },
  });
}

const journal: JournalHooks<BatchState> = {
  open(state, { snapshot, records }) {
    state.reading = startReading(snapshot, records);
  },
  read: ({ reading }) => readOn(reading as Reading, RECOVERED_PER_STEP),
  /** Submissions that are not stored yet are about to be refused, so they must never run. */
  undo(turn, { scheduler, stall, replies }, unstored) {
    for (const record of unstored.flatMap((step) => recordsFormat.read(step).records)) {
      if (scheduler !== null) withdrawSchedule(scheduler, record);
      // Nobody is refused a schedule's job, so it runs once there is room.
      if (record.type !== "submitted" || isScheduled(record)) continue;
      if (scheduler?.table.keys.get(keyFor(record.user, record.key)) !== record.id) continue;
      commit(scheduler, { type: "withdrawn", job: record.id, at: turn.wallMs });
      retractProposal(scheduler.driver, attemptId(record, 1));
      replies.push(...refuseSubmitters(scheduler, record.id, stall as string));
    }
  },
  refusal: noRoom,
  snapshot: ({ scheduler }) => scheduler && snapshotTable(scheduler.table),
};

function activate(turn: Turn, state: BatchState): void {
  const scheduler = createScheduler(
    state.driver,
    state.appsDriver,
    (state.reading as Reading).table,
    state.seed,
  );
  const { table, unstated } = scheduler;
  state.scheduler = scheduler;
  state.reading = null;
  for (const job of table.jobs.values()) {
    if (isApplication(job)) {
      const context = contextOf(turn, scheduler, job);
      for (const instance of instancesOf(job)) recover(context, instance);
    }
    if (job.live.size === 0 || isApplication(job)) {
      unstated.push(job.id);
    } else {
      trackAttempts(scheduler, job);
      sync(turn, state, scheduler, job);
    }
  }
  unstated.reverse();
  log(turn, "info", "active", { term: state.driver.term, jobs: table.jobs.size });
}

function forget(_: Turn, state: BatchState): void {
  if (state.scheduler !== null) dropLink(state.scheduler);
  state.scheduler = null;
  state.reading = null;
}

/** A new leader announces itself to both links at once. */
function intercept(
  turn: Turn,
  state: BatchState,
  input: Extract<Input, { type: "frame" }>,
): boolean {
  const isForApps = input.to === state.appsAddress;
  if (state.scheduler !== null && (isForApps || input.frame.type === "announce"))
    hearOnLink(turn, state.scheduler, input.from, input.frame);
  return isForApps;
}

function event(turn: Turn, state: BatchState, event: DriverEvent): void {
  const { scheduler, driver } = state;
  if (event.type === "refused") exit(state, event.message);
  if (event.type === "problem") log(turn, "error", event.message);
  if (scheduler === null) return;
  if (event.type === "offers") takeOffers(turn, scheduler, event.offers);
  if (event.type === "agent" || event.type === "disconnected") scheduler.vacancy = null;
  if (event.type !== "update") return;
  const known = takeUpdate(turn, scheduler, driver, event.update);
  if (known === undefined) return;
  followSlot(scheduler, known.job, known.live, known.update);
  noteVacancy(turn, scheduler, known);
}

function serve(turn: Turn, state: BatchState, asker: Asker, request: Request): void {
  const { scheduler, stall, replies } = state;
  if (scheduler === null || kindOf(asker.from) !== "gateway" || !isBatchRequest(request)) return;
  const answer = ask(turn, scheduler, asker, request, stall);
  if (answer === undefined) return;
  // A scheduler that was replaced unawares must not deny what its successor has stored.
  const isDenial = "refusal" in answer || request.type === "siftCheckpoints";
  if (isDenial && stall === null) commit(scheduler, { type: "barrier" });
  replies.push({ asker, answer });
}

function sync(turn: Turn, state: BatchState, scheduler: Scheduler, job: Job): void {
  holdIfLacking(turn, scheduler, job);
  wakeSetbacks(turn, scheduler, job);
  noteBegin(turn, scheduler, job);
  if (job.endedAt !== null) forgetGates(scheduler.gates, job);
  if (isApplication(job)) {
    syncApplication(turn, scheduler, job, state.appsAddress);
  } else {
    proposeJob(turn, scheduler, job);
    refillSlots(turn, scheduler, job);
    syncJob(turn, scheduler, job);
  }
  noteChange(scheduler.statistics, scheduler.table, job.id);
}

/** Acts on the step's changes, and returns them to be stored. */
function settle(turn: Turn, state: BatchState): unknown {
  const { scheduler } = state;
  if (scheduler === null) return undefined;
  const { table, unannounced } = scheduler;
  scheduler.fireAtMs = state.stall === null ? fireSchedules(turn, scheduler) : Infinity;
  keepLink(turn, scheduler);
  beginDueJobs(turn, scheduler);
  for (const id of takeDue(scheduler.retryTimers, turn.nowMs)) {
    const job = table.jobs.get(id);
    if (job !== undefined) table.touched.set(id, job);
  }
  for (const id of scheduler.unstated.splice(-RECOVERED_PER_STEP).reverse()) {
    const job = table.jobs.get(id);
    if (job !== undefined) sync(turn, state, scheduler, job);
  }
  if (countBehind(table) > 0)
    commit(scheduler, { type: "followed", count: FOLLOWED_PER_STEP, at: turn.wallMs });
  for (const job of table.touched.values()) sync(turn, state, scheduler, job);
  releaseSlots(turn, scheduler);
  noteBeginnings(turn, scheduler);
  const changed = [...table.touched.keys()];
  table.touched.clear();
  for (const woken of wakeWaiters(turn, scheduler, changed)) state.replies.push(woken);
  if (turn.timing.heartbeatMs !== Infinity) for (const id of changed) unannounced.add(id);
  const records = scheduler.records.splice(0);
  return records.length > 0 ? recordsFormat.write({ records }) : undefined;
}

function send(turn: Turn, { scheduler, appsAddress, leaving, stall }: BatchState): void {
  if (scheduler === null) return;
  flushLink(turn, scheduler, appsAddress, leaving !== null);
  if (stall === null) announce(turn, scheduler);
}
