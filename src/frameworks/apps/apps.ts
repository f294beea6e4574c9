/** The apps framework: runs the batch framework's typed jobs, on the common driver. */
import type { Actor, Input } from "../../actors/actor.ts";
import { decline, kill, resign } from "../../actors/framework/actions.ts";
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
import { nextAtMs, setTimer, takeDue } from "../../actors/timers.ts";
import { log, startTurn, type Turn } from "../../actors/turn.ts";
import { refusesNewer } from "../../actors/versions.ts";
import { type Address, address, EVERYONE, kindOf, nameOf } from "../../protocol/address.ts";
import { APPS_ID } from "../../protocol/assignments.ts";
import { append } from "../../protocol/collections.ts";
import type { Offer } from "../../protocol/demand.ts";
import type { FrameOf } from "../../protocol/frame.ts";
import { type Application, jobOf } from "./application.ts";
import { hearFromBatch, hearFromMonitor, report, sampleTraffic, watch } from "./calls.ts";
import { converge } from "./converge.ts";
import { adopt, move, releaseSlots, takeUpdate } from "./instances.ts";
import { LEDGER_VERSION, recordsOf, restoreLedger, type Stored, snapshotLedger } from "./ledger.ts";
import { syncDemand, takeOffers } from "./offers.ts";
import { createScheduler, type Scheduler } from "./scheduler.ts";

interface AppsState {
  readonly driver: Driver;
  /** Null while it stands by, or reads its journal. */
  scheduler: Scheduler | null;
}

export function createApps({ instance, link }: BatchConfig): Actor<AppsState> {
  return {
    address: address("framework", APPS_ID, instance),
    state: { driver: createDriver({ name: APPS_ID }), scheduler: null },
    step(state, inputs, time) {
      const turn = startTurn(time, link);
      const isStopping = inputs.some(({ type }) => type === "stop");
      for (const input of inputs) take(turn, state, input);
      checkLink(turn, state.driver, (event) => react(turn, state, event));
      if (state.scheduler !== null) settle(turn, state.scheduler);
      if (isStopping) resign(state.driver);
      flush(turn, state.driver);
      if (isStopping) turn.effects.push({ type: "exit" });
      return turn.effects;
    },
    wakeAtMs: ({ driver, scheduler }) =>
      Math.min(
        dialerWakeAtMs(driver.dialer, link),
        scheduler === null
          ? Infinity
          : Math.min(
              scheduler.watchAtMs,
              nextAtMs(scheduler.timers),
              nextAtMs(scheduler.releaseTimers),
            ),
      ),
    snapshot: ({ scheduler }) => scheduler && snapshotLedger(scheduler.ledger),
  };
}

function take(turn: Turn, state: AppsState, input: Input): void {
  const { driver } = state;
  switch (input.type) {
    case "start":
      turn.effects.push({ type: "listen", groups: [address("framework", APPS_ID), EVERYONE] });
      return dial(driver.dialer, turn.nowMs);
    case "frame":
      if (input.frame.type === "reply") return hearReply(state, input.from, input.frame);
      return receive(turn, driver, input.from, input.frame, (event) => react(turn, state, event));
    case "opened":
      return input.term === driver.term ? recover(turn, state, input) : undefined;
    case "fenced":
      if (input.term !== driver.term) return;
      log(turn, "warn", "another scheduler has taken over the journal");
      state.scheduler = null;
      return startOver(driver, turn.nowMs + Math.min(turn.timing.resendMs, 1000));
    case "stalled":
      return log(turn, "error", "the journal has no room", { problem: input.problem });
    default:
  }
}

/** A refusal needs no handling: whatever is not answered is asked again. */
function hearReply({ scheduler }: AppsState, from: Address, frame: FrameOf<"reply">): void {
  const { id, answer } = frame;
  if (scheduler === null || !("result" in answer)) return;
  if (kindOf(from) === "monitor") hearFromMonitor(scheduler, id, answer.result);
  else if (kindOf(from) === "framework" && nameOf(from) === "batch")
    hearFromBatch(scheduler, id, answer.result);
}

function react(turn: Turn, state: AppsState, event: DriverEvent): void {
  if (event.type === "promoted") {
    turn.effects.push({ type: "open", term: event.term });
  } else if (event.type === "deposed") {
    state.scheduler = null;
    turn.effects.push({ type: "close" });
  } else if (event.type === "refused") {
    turn.effects.push({ type: "exit", error: event.message });
  } else if (event.type === "problem") {
    log(turn, "error", event.message);
  } else if (state.scheduler !== null) {
    schedule(turn, state.scheduler, event);
  }
}

function schedule(turn: Turn, scheduler: Scheduler, event: DriverEvent): void {
  const { driver, ledger, touched } = scheduler;
  if (event.type === "offers") {
    const byJob = new Map<number, Offer[]>();
    for (const offer of event.offers) append(byJob, jobOf(offer.demand), offer);
    for (const [job, offers] of byJob) {
      const app = ledger.apps.get(job);
      if (app === undefined) for (const { id } of offers) decline(driver, id, 0);
      else takeOffers({ turn, scheduler, app }, offers);
      if (app !== undefined) touched.add(app);
    }
  } else if (event.type === "update") {
    const { task } = event.update;
    const app = ledger.apps.get(jobOf(task));
    const instance = app && [...app.instances.values()].find(({ attempt }) => attempt === task);
    // One that was given up for lost, and may be running elsewhere by now.
    if (app === undefined || instance === undefined) return kill(driver, task);
    takeUpdate({ turn, scheduler, app }, instance, event.update);
    touched.add(app);
  } else if (event.type === "agent") {
    for (const app of ledger.apps.values()) {
      for (const instance of app.instances.values()) {
        if (instance.slot?.agentId !== event.agent) continue;
        if (event.state === "lost") move({ turn, scheduler, app }, instance, "unseat");
        app.hasNews = true;
        touched.add(app);
      }
    }
  } else if (event.type === "connected") {
    for (const app of ledger.apps.values()) touched.add(app);
    for (const slot of ledger.released.keys()) setTimer(scheduler.releaseTimers, slot, turn.nowMs);
  }
}

function recover(turn: Turn, state: AppsState, opened: Extract<Input, { type: "opened" }>): void {
  if (refusesNewer(turn, "the apps framework's journal", LEDGER_VERSION, opened)) return;
  const ledger = restoreLedger(opened.snapshot, opened.records);
  const scheduler = createScheduler(state.driver, ledger);
  state.scheduler = scheduler;
  for (const app of ledger.apps.values()) {
    for (const instance of app.instances.values()) adopt({ turn, scheduler, app }, instance);
  }
  for (const slot of ledger.released.keys()) setTimer(scheduler.releaseTimers, slot, turn.nowMs);
  resume(state.driver);
  log(turn, "info", "active", { term: opened.term, applications: ledger.apps.size });
}

/** Acts on the step's changes and stores them. Only then is the batch framework told. */
function settle(turn: Turn, scheduler: Scheduler): void {
  const { touched, timers } = scheduler;
  for (const app of takeDue(timers, turn.nowMs)) touched.add(app);
  for (const app of touched) {
    const work = { turn, scheduler, app };
    converge(work);
    if (app.progress.isTaken) syncDemand(work);
    sampleTraffic(work);
    for (const record of recordsOf(app, app.unstored)) scheduler.records.push(record);
    app.unstored.clear();
  }
  releaseSlots(turn, scheduler);
  if (scheduler.records.length > 0) {
    const record: Stored = { version: LEDGER_VERSION, records: scheduler.records };
    turn.effects.push({ type: "store", record });
    scheduler.records = [];
  }
  for (const app of touched) {
    report({ turn, scheduler, app });
    setTimer(timers, app, wakeAtMs(app, turn.nowMs));
  }
  touched.clear();
  watch(turn, scheduler);
}

function wakeAtMs(app: Application, nowMs: number): number {
  const pauses = [app.askAtMs, app.coarseUntilMs].filter((untilMs) => untilMs > nowMs);
  let atMs = Math.min(app.observeAtMs, app.reporting?.untilMs ?? Infinity, ...pauses);
  for (const { deadlineMs } of app.instances.values()) atMs = Math.min(atMs, deadlineMs);
  return atMs;
}
