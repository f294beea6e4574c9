/** A user's scheduler as an actor: the common skeleton, with its events handed to callbacks. */
import type { Actor } from "../../actors/actor.ts";
import { decline } from "../../actors/framework/actions.ts";
import { type DriverEvent, track } from "../../actors/framework/driver.ts";
import { exit, schedulerActor } from "../../actors/framework/skeleton.ts";
import { listenerWakeAtMs } from "../../actors/link/listener.ts";
import { FRAMEWORK_LINK, type LinkTiming } from "../../actors/settings.ts";
import type { Turn } from "../../actors/turn.ts";
import { address, kindOf } from "../../protocol/address.ts";
import type { Offer } from "../../protocol/demand.ts";
import { type CallbacksEvent, callbacksChart } from "../../statecharts/callbacks.ts";
import { advance } from "../../statecharts/chart.ts";
import { isWaiting, stateDemands } from "./demands.ts";
import { identityOf, wireIdOf } from "./ids.ts";
import { createSchedulerState, type Scheduler, type SchedulerEvent } from "./state.ts";
import { loseTasks, takeUpdate, updateOf } from "./tasks.ts";
import { flushWorkers, fromWorker, openLinks } from "./workers.ts";

/** How long a new term waits for agents to list its tasks. Later ones come as plain updates. */
const LISTING_MS = 3000;
/** How long a stop waits for the master. After that, the failover timeout does the rest. */
const STOP_PATIENCE_MS = 5000;
/** One task at a time, as giving one back changes the answer for the next. */
const POLL_MS = 100;
const YIELD_PATIENCE_MS = 1000;

interface SchedulerConfig {
  readonly id: string;
  readonly instance: string;
  readonly name: string;
  readonly failoverTimeoutMs: number;
  /** Whether to ask the master which of its tasks are wanted by others. */
  readonly polls: boolean;
  readonly timing?: LinkTiming;
  /** Called within each step, so that what it does to the state leaves with that step. */
  notify(events: readonly SchedulerEvent[], state: Scheduler): void;
}

export function createScheduler(config: SchedulerConfig): Actor<Scheduler> {
  return schedulerActor(createSchedulerState(config.name, config.failoverTimeoutMs), {
    address: address("framework", config.id, config.instance),
    groups: [address("framework", config.id)],
    timing: config.timing ?? FRAMEWORK_LINK,
    leavePatienceMs: STOP_PATIENCE_MS,
    activate(turn, state) {
      state.callbacks.untilMs = turn.nowMs + LISTING_MS;
      move(state, "promoted");
    },
    forget: (_, state) => standBy(state),
    event: react,
    input(turn, state, input) {
      if (input.type === "frame" && kindOf(input.from) === "worker")
        fromWorker(turn, state, input.from, input.frame);
    },
    settle(turn, state) {
      const hasHeard = (state.driver.dialer.channel?.received ?? 0) > 0;
      if (hasHeard && state.state === "standby") move(state, "answered");
      if (isListing(state)) list(turn, state);
      else loseOrphans(state);
      if (!isListing(state)) config.notify(state.events.splice(0), state);
      if (config.polls) poll(turn, state);
      stateDemands(turn, state);
    },
    send: (turn, state) => flushWorkers(turn, state, config.id),
    wakeAtMs: (state) =>
      Math.min(
        state.link === null ? Infinity : listenerWakeAtMs(state.link.listener),
        state.announceAtMs,
        isListing(state) ? state.callbacks.untilMs : state.events.length > 0 ? 0 : Infinity,
        config.polls && state.tasks.size > 0 ? state.poll.atMs : Infinity,
      ),
  });
}

function isListing({ callbacks }: Scheduler): boolean {
  return callbacks.state === "listing";
}

function move(state: Scheduler, type: CallbacksEvent["type"]): void {
  const { events } = state;
  for (const action of advance(callbacksChart, state.callbacks, { type })) {
    if (action === "tellRegistered") {
      const tasks = [...state.tasks.values()].map((task) => updateOf(state, task));
      events.splice(firstOfTerm(events), 0, { type: "registered", tasks });
    } else if (action === "dropEvents") events.length = firstOfTerm(events);
    else if (action === "tellStandby") events.push({ type: "standby" });
    else if (action === "tellReconnected") events.push({ type: "reconnected" });
    else events.push({ type: "disconnected", replaced: action === "tellReplaced" });
  }
}

/** A term may begin in the step that ends the last, whose events then wait too. */
function firstOfTerm(events: readonly SchedulerEvent[]): number {
  return 1 + events.findLastIndex((event) => event.type === "disconnected" && event.replaced);
}

function react(turn: Turn, state: Scheduler, event: DriverEvent): void {
  const { events } = state;
  switch (event.type) {
    case "connected":
      openLinks(state);
      return move(state, "connected");
    case "disconnected":
      return move(state, "disconnected");
    case "offers":
      return takeOffers(state, event.offers);
    case "rescind":
      events.push({ type: "offerRescinded", id: event.offer });
      return;
    case "update":
      if (identityOf(event.update.task).id !== "") takeUpdate(state, event.agent, event.update);
      return;
    case "revoked": {
      const { slot, way, graceMs } = event;
      const taskId = identityOf(slot).id;
      if (state.tasks.has(taskId)) events.push({ type: "revoked", taskId, way, graceMs });
      return;
    }
    case "wanted": {
      const { id } = identityOf(event.slot);
      if (state.tasks.get(id)?.isKilled !== false) return;
      Object.assign(state.poll, { wanted: id, atMs: turn.nowMs + YIELD_PATIENCE_MS });
      events.push({ type: "wanted", id });
      return;
    }
    case "agent":
      if (event.state !== "lost") return;
      events.push({ type: "agentLost", agent: state.agentNames.get(event.agent) ?? null });
      return;
    case "problem":
      events.push(event);
      return;
    case "refused":
      events.push(event);
      return exit(state);
    case "removed":
      return exit(state);
    default:
  }
}

function standBy(state: Scheduler): void {
  const { demands, changed, tasks, workers, callbacks } = state;
  for (const each of [demands, changed, tasks, workers, callbacks.probes]) each.clear();
  Object.assign(state, { link: null, announceAtMs: Infinity, isSuppressed: false });
  move(state, "deposed");
}

function takeOffers(state: Scheduler, all: readonly Offer[]): void {
  const offers: Offer[] = [];
  for (const offer of all) {
    state.agentNames.set(offer.agentId, offer.agent);
    // It has crossed the demand's withdrawal.
    if (isWaiting(state, offer.demand)) offers.push(offer);
    else decline(state.driver, offer.id, 0);
  }
  if (offers.length > 0) state.events.push({ type: "offers", offers });
}

/**
 * An agent says nothing if it has no task to report. So each is also asked about one that never
 * was, and its answer to that marks the end of its list.
 */
function list(turn: Turn, state: Scheduler): void {
  const { driver } = state;
  const { probes, untilMs } = state.callbacks;
  for (const agent of driver.unreconciled) {
    const probe = wireIdOf({ id: "", isExecutor: false, on: agent });
    if (!probes.has(probe)) track(driver, probe, agent);
    probes.add(probe);
  }
  const isAnswered = ![...probes].some((probe) => driver.attempts.has(probe));
  if (!isAnswered && turn.nowMs < untilMs) return;
  probes.clear();
  loseOrphans(state);
  move(state, "listed");
}

/** Tasks of a predecessor's whose executor is gone. An agent lists both in one message. */
function loseOrphans(state: Scheduler): void {
  for (const [id, worker] of state.workers) {
    if (state.tasks.has(id)) continue;
    loseTasks(state, worker.tasks);
    state.workers.delete(id);
  }
}

function poll(turn: Turn, { poll, tasks, driver }: Scheduler): void {
  if (poll.wanted !== null && !tasks.has(poll.wanted)) {
    Object.assign(poll, { wanted: null, atMs: turn.nowMs + POLL_MS });
  }
  if (turn.nowMs < poll.atMs) return;
  poll.atMs = turn.nowMs + POLL_MS;
  if (poll.round.length === 0) poll.round = [...tasks.keys()];
  for (let id = poll.round.pop(); id !== undefined; id = poll.round.pop()) {
    const task = tasks.get(id);
    if (task?.state !== "running") continue;
    driver.actions.push({ type: "poll", agent: task.agentId, slot: wireIdOf(task) });
    return;
  }
}
