/** The batch framework: commands, arrays, gangs and their dependencies, on the common driver. */
import type { Actor, Input } from "../../actors/actor.ts";
import { resign } from "../../actors/framework/actions.ts";
import {
  checkLink,
  createDriver,
  type Driver,
  type DriverEvent,
  flush,
  receive,
  resume,
  startOver,
} from "../../actors/framework/driver.ts";
import { dial, dialerWakeAtMs } from "../../actors/link/dialer.ts";
import type { BatchConfig } from "../../actors/settings.ts";
import { nextAtMs } from "../../actors/timers.ts";
import { type Asker, log, reply, startTurn, type Turn } from "../../actors/turn.ts";
import { refusesNewer } from "../../actors/versions.ts";
import { address, BATCH, BATCH_ID, EVERYONE, kindOf, nameOf } from "../../protocol/address.ts";
import { APPS_ID } from "../../protocol/assignments.ts";
import { type BatchRequest, isBatchRequest, type Request } from "../../protocol/requests.ts";
import { noRoom } from "./answering/requests.ts";
import { noteChange } from "./answering/statistics.ts";
import { announce, ask, type Reply, wakeWaiters } from "./answering/waiters.ts";
import { newsForApps, serveApps } from "./app-requests.ts";
import { syncJob } from "./placing/demands.ts";
import { feedSlots, takeOffers, takeUpdate, trackAttempts } from "./placing/launches.ts";
import { commit, createScheduler, type Scheduler } from "./scheduler.ts";
import { countBehind } from "./settling/endings.ts";
import type { Job } from "./state/job.ts";
import { keyFor } from "./state/table.ts";
import {
  BOOK_VERSION,
  type Reading,
  readOn,
  type StoredRecords,
  snapshotTable,
  startReading,
} from "./stored/snapshot.ts";

/** Requests kept while the journal opens. Later ones are simply sent again by their gateways. */
const MAX_EARLY_REQUESTS = 1000;
/** Jobs or records. Silent for a whole long journal, it would lose its place to a standby. */
const RECOVERED_PER_STEP = 2000;
/** Jobs that catch up with those that they depend on, for the same reason. */
const FOLLOWED_PER_STEP = 500;

interface BatchState {
  readonly driver: Driver;
  /** Null while it stands by, or reads its journal. */
  scheduler: Scheduler | null;
  reading: Reading | null;
  early: { readonly asker: Asker; readonly request: BatchRequest }[];
  /** Why the journal cannot be opened, if it cannot. */
  stall: string | null;
}

interface Step {
  readonly turn: Turn;
  readonly state: BatchState;
  readonly replies: Reply[];
  isStopping: boolean;
}

export function createBatch(config: BatchConfig): Actor<BatchState> {
  return {
    address: address("framework", BATCH_ID, config.instance),
    state: {
      driver: createDriver({ name: BATCH_ID }),
      scheduler: null,
      reading: null,
      early: [],
      stall: null,
    },
    step(state, inputs, time) {
      const turn = startTurn(time, config.link);
      const step: Step = { turn, state, replies: [], isStopping: false };
      recover(step);
      for (const input of inputs) take(step, input);
      checkLink(turn, state.driver, (event) => react(step, event));
      const changed = state.scheduler === null ? [] : settle(step, state.scheduler);
      if (step.isStopping) resign(state.driver);
      flush(turn, state.driver);
      const isStalled = (state.scheduler ?? state).stall !== null;
      for (const { asker, answer } of step.replies) reply(turn, asker, answer, isStalled);
      if (state.scheduler !== null && !isStalled) announce(turn, state.scheduler, changed);
      if (step.isStopping) turn.effects.push({ type: "exit" });
      return turn.effects;
    },
    wakeAtMs: ({ driver, scheduler, reading }) =>
      Math.min(
        reading !== null || (scheduler !== null && hasMoreToDo(scheduler)) ? -Infinity : Infinity,
        dialerWakeAtMs(driver.dialer, config.link),
        scheduler === null ? Infinity : nextAtMs(scheduler.waiterTimers),
        scheduler?.stall === null ? scheduler.announceAtMs : Infinity,
      ),
    snapshot: ({ scheduler }) => scheduler && snapshotTable(scheduler.table),
  };
}

function hasMoreToDo({ unstated, table, stall }: Scheduler): boolean {
  return unstated.length > 0 || (stall === null && countBehind(table) > 0);
}

function take(step: Step, input: Input): void {
  const { turn, state } = step;
  const { driver } = state;
  switch (input.type) {
    case "start":
      turn.effects.push({ type: "listen", groups: [BATCH, EVERYONE] });
      return dial(driver.dialer, turn.nowMs);
    case "stop":
      step.isStopping = true;
      return;
    case "frame": {
      const { from, frame } = input;
      if (frame.type !== "request")
        return receive(turn, driver, from, frame, (event) => react(step, event));
      return takeRequest(step, { from, id: frame.id }, frame.request);
    }
    case "opened":
      if (input.term !== driver.term) return;
      open(step, input);
      return recover(step);
    case "fenced":
      if (input.term !== driver.term) return;
      log(turn, "warn", "another scheduler has taken over the journal");
      standBy(step);
      return startOver(driver, turn.nowMs + Math.min(turn.timing.resendMs, 1000));
    case "stalled":
      return stall(step, input);
    case "unstalled":
      (state.scheduler ?? state).stall = null;
      return;
    default:
  }
}

function react(step: Step, event: DriverEvent): void {
  const { turn, state } = step;
  const { scheduler } = state;
  if (event.type === "promoted") {
    turn.effects.push({ type: "open", term: event.term });
  } else if (event.type === "deposed") {
    standBy(step);
    turn.effects.push({ type: "close" });
  } else if (event.type === "refused") {
    turn.effects.push({ type: "exit", error: event.message });
  } else if (event.type === "problem") {
    log(turn, "error", event.message);
  } else if (event.type === "offers" && scheduler !== null) {
    takeOffers(turn, scheduler, event.offers);
  } else if (event.type === "update" && scheduler !== null) {
    takeUpdate(turn, scheduler, event.update);
  }
}

/** Nothing that this step has promised will be stored, so nothing of it may be sent. */
function standBy({ state, replies }: Step): void {
  state.scheduler = null;
  state.reading = null;
  state.stall = null;
  state.early = [];
  replies.length = 0;
}

function open({ turn, state }: Step, opened: Extract<Input, { type: "opened" }>): void {
  if (refusesNewer(turn, "the batch framework's journal", BOOK_VERSION, opened)) return;
  state.reading = startReading(opened.snapshot, opened.records);
  state.stall = null;
}

function recover(step: Step): void {
  const { turn, state } = step;
  if (state.reading === null || !readOn(state.reading, RECOVERED_PER_STEP)) return;
  const scheduler = createScheduler(state.driver, state.reading.table);
  const { table, unstated } = scheduler;
  state.scheduler = scheduler;
  state.reading = null;
  for (const job of table.jobs.values()) {
    if (job.live.size === 0) unstated.push(job.id);
    else {
      trackAttempts(scheduler, job);
      sync(turn, scheduler, job);
    }
  }
  unstated.reverse();
  resume(state.driver);
  log(turn, "info", "active", { term: state.driver.term, jobs: table.jobs.size });
  for (const { asker, request } of state.early.splice(0)) serve(step, asker, request);
}

function sync(turn: Turn, scheduler: Scheduler, job: Job): void {
  syncJob(turn, scheduler, job);
  noteChange(scheduler.statistics, scheduler.table, job.id);
}

function takeRequest(step: Step, asker: Asker, request: Request): void {
  const { scheduler } = step.state;
  const kind = kindOf(asker.from);
  if (kind === "gateway" && isBatchRequest(request)) return serve(step, asker, request);
  if (request.type !== "watchApps" && request.type !== "reportApp") return;
  // It asks again by itself, and must hear nothing that is not stored.
  if (kind !== "framework" || nameOf(asker.from) !== APPS_ID || scheduler?.stall !== null) return;
  step.replies.push(...serveApps(step.turn, scheduler, asker, request));
}

function serve({ turn, state, replies }: Step, asker: Asker, request: BatchRequest): void {
  const { scheduler, driver, early, stall } = state;
  if (scheduler === null) {
    if (stall !== null) replies.push({ asker, answer: noRoom(stall) });
    else if (driver.term !== null && early.length < MAX_EARLY_REQUESTS)
      early.push({ asker, request });
    return;
  }
  const answer = ask(turn, scheduler, asker, request);
  if (answer === undefined) return;
  // A scheduler that was replaced unawares must not deny what its successor has stored.
  const isDenial = "refusal" in answer || request.type === "siftCheckpoints";
  if (isDenial && scheduler.stall === null) commit(scheduler, { type: "barrier" });
  replies.push({ asker, answer });
}

/** Submissions that are not stored yet are about to be refused, so they must never run. */
function stall(
  { turn, state, replies }: Step,
  { problem, unstored }: Extract<Input, { type: "stalled" }>,
): void {
  const { scheduler } = state;
  if ((scheduler ?? state).stall === null)
    log(turn, "error", "the journal has no room", { problem });
  if ((scheduler ?? state).stall === null) replies.length = 0;
  (scheduler ?? state).stall = problem;
  if (scheduler === null) return;
  for (const record of (unstored as StoredRecords[]).flatMap(({ records }) => records)) {
    if (record.type !== "submitted") continue;
    if (scheduler.table.keys.get(keyFor(record.user, record.key)) !== record.id) continue;
    commit(scheduler, { type: "withdrawn", job: record.id, at: turn.wallMs });
  }
}

/** Acts on the step's changes, stores them, and returns the ids of the jobs that changed. */
function settle({ turn, replies }: Step, scheduler: Scheduler): number[] {
  const { touched, jobs } = scheduler.table;
  for (const id of scheduler.unstated.splice(-RECOVERED_PER_STEP).reverse()) {
    const job = jobs.get(id);
    if (job !== undefined) sync(turn, scheduler, job);
  }
  if (countBehind(scheduler.table) > 0)
    commit(scheduler, { type: "followed", count: FOLLOWED_PER_STEP, at: turn.wallMs });
  for (const job of touched.values()) {
    feedSlots(turn, scheduler, job);
    sync(turn, scheduler, job);
  }
  const changed = [...touched.keys()];
  touched.clear();
  for (const woken of wakeWaiters(turn, scheduler, changed)) replies.push(woken);
  replies.push(...newsForApps(scheduler));
  if (scheduler.records.length > 0) {
    const record: StoredRecords = { version: BOOK_VERSION, records: scheduler.records };
    turn.effects.push({ type: "store", record });
    scheduler.records = [];
  }
  return changed;
}
