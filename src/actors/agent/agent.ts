/** An agent owns one machine's resources. It stands between the master and its executor. */
import { type Address, address, EVERYONE, kindOf, nameOf } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import {
  type ExecutorMessage,
  executorMessageSchema,
  type ToAgent,
  toAgentSchema,
} from "../../protocol/messages.ts";
import type { Actor, Input } from "../actor.ts";
import type { Channel } from "../link/channel.ts";
import {
  dial,
  dialerWakeAtMs,
  flushDialer,
  gaveUp,
  hangUp,
  hear,
  mention,
  rest,
  silentAtMs,
} from "../link/dialer.ts";
import {
  close,
  createListener,
  flushListener,
  listen,
  listenerWakeAtMs,
} from "../link/listener.ts";
import type { AgentConfig } from "../settings.ts";
import { log, parseMessages, readJournal, startTurn, type Turn } from "../turn.ts";
import { restoreJournal, snapshotJournal } from "./journal.ts";
import { type AgentState, createAgentState, store, tellExecutor, tellMaster } from "./state.ts";
import {
  abandon,
  adopt,
  changeSlot,
  dropSlot,
  endOrphans,
  evictMarked,
  extend,
  forget,
  launch,
  reconcile,
  recordUpdates,
  slotsNow,
} from "./work.ts";

/** The least time between two executors, so that one that cannot start is not started in a loop. */
const RESTART_SPACING_MS = 1000;
/** How long a stopping agent waits for outcomes to be stored. It journals those that are not. */
const STOP_PATIENCE_MS = 2000;

export function createAgent(config: AgentConfig): Actor<AgentState> {
  return {
    address: address("agent", config.id, config.instance),
    state: createAgentState(),
    step(state, inputs, time) {
      const turn = startTurn(time, config.link);
      for (const input of inputs) receive(turn, state, config, input);
      if (state.listener === null) return turn.effects;
      superviseExecutor(turn, state, config);
      gaveUp(turn, state.dialer);
      finishStopping(turn, state);
      flushListener(turn, state.listener);
      flushDialer(turn, state.dialer);
      return turn.effects;
    },
    wakeAtMs: ({ dialer, listener, executor, announceAtMs, startAtMs, stopping }) =>
      Math.min(
        dialerWakeAtMs(dialer, config.link),
        listener === null ? Infinity : listenerWakeAtMs(listener),
        executor === null ? announceAtMs : silentAtMs(executor, config.link),
        startAtMs,
        stopping?.giveUpAtMs ?? Infinity,
      ),
    snapshot: ({ journal }) => snapshotJournal(journal),
  };
}

function receive(turn: Turn, state: AgentState, config: AgentConfig, input: Input): void {
  const { effects } = turn;
  switch (input.type) {
    case "start":
      effects.push({ type: "listen", groups: [address("agent", config.id), EVERYONE] });
      effects.push({ type: "open", term: 0 });
      break;
    case "opened": {
      const journal = readJournal(turn, () => restoreJournal(input.snapshot, input.records));
      if (journal === undefined) break;
      state.journal = journal;
      store(turn, state, { type: "started", incarnation: state.journal.incarnation + 1 });
      state.listener = createListener(state.journal.incarnation);
      state.dialer.epoch = Math.max(state.dialer.epoch, state.journal.epoch);
      state.announceAtMs = turn.nowMs;
      effects.push({ type: "watchExecutor", generation: state.journal.generation });
      break;
    }
    case "fenced":
      effects.push({ type: "exit", error: "another process has taken over this agent's journal" });
      break;
    case "stalled":
      log(turn, "error", "cannot start tasks until the disk has room", { problem: input.problem });
      break;
    case "executorGone":
      if (state.executor !== null && state.stopping === null)
        log(turn, "warn", "the executor died");
      loseExecutor(turn, state);
      endOrphans(turn, state, input.started);
      state.announceAtMs = Infinity;
      state.startAtMs = Math.max(turn.nowMs, state.startedAtMs + RESTART_SPACING_MS);
      if (state.stopping !== null) state.startAtMs = turn.nowMs;
      break;
    case "load":
    case "images": {
      const news = input.type === "load" ? input : { type: input.type, images: [...input.digests] };
      state.news.set(news.type, news);
      if (input.type === "load") mention(state.dialer, news);
      else tellMaster(state, news);
      break;
    }
    case "stop":
      beginStopping(state);
      break;
    case "frame":
      if (kindOf(input.from) === "master") fromMaster(turn, state, config, input.from, input.frame);
      else if (kindOf(input.from) === "executor" && nameOf(input.from) === config.id) {
        fromExecutor(turn, state, input.from, input.frame);
      }
      break;
    default:
  }
}

function superviseExecutor(turn: Turn, state: AgentState, config: AgentConfig): void {
  const { nowMs, effects } = turn;
  const { incarnation, generation } = state.journal;
  if (state.executor !== null && nowMs >= silentAtMs(state.executor, config.link)) {
    log(turn, "warn", "the executor is silent");
    loseExecutor(turn, state);
  }
  if (nowMs >= state.startAtMs) {
    state.startAtMs = Infinity;
    state.startedAtMs = nowMs;
    const error = state.stopping?.error;
    if (state.stopping === null) effects.push({ type: "startExecutor", generation });
    else effects.push({ type: "exit", ...(error !== undefined && { error }) });
  }
  if (state.executor === null && nowMs >= state.announceAtMs) {
    const frame = { type: "announce", epoch: incarnation } as const;
    effects.push({ type: "send", to: address("executor", config.id), frame });
    state.announceAtMs = nowMs + config.link.resendMs;
  }
}

/** With no executor it can neither start nor answer for anything, so it leaves the master too. */
function loseExecutor(turn: Turn, state: AgentState): void {
  if (state.listener !== null && state.executor !== null)
    close(turn, state.listener, state.executor);
  state.executor = null;
  hangUp(state.dialer);
}

function fromExecutor(turn: Turn, state: AgentState, from: Address, frame: Frame): void {
  const { listener } = state;
  const heard = listener && listen(turn, listener, from, frame);
  if (!heard) return;
  for (const message of parseMessages(turn, executorMessageSchema, from, heard.messages)) {
    if (message.type === "register") {
      if (message.generation === state.journal.generation)
        registerExecutor(turn, state, heard.channel, message);
      else close(turn, listener, heard.channel);
    } else if (heard.channel !== state.executor) {
      return;
    } else if (message.type === "updates") {
      recordUpdates(state, message.framework, message.updates);
    } else if (message.type === "stays") {
      changeSlot(turn, state, message.slot, { leaving: false, suspended: false, canDump: false });
      tellMaster(state, message);
    } else {
      for (const key of message.slots) dropSlot(state, key);
      tellMaster(state, message);
    }
  }
}

function registerExecutor(
  turn: Turn,
  state: AgentState,
  channel: Channel,
  report: Extract<ExecutorMessage, { type: "register" }>,
): void {
  state.executor = channel;
  state.announceAtMs = Infinity;
  adopt(turn, state, report);
  if (state.stopping !== null) {
    state.stopping.hasOrderedExit = false;
    stopAll(state);
  } else {
    evictMarked(state, () => false);
  }
  if (state.stopping?.error === undefined) dial(state.dialer, turn.nowMs);
}

function fromMaster(
  turn: Turn,
  state: AgentState,
  config: AgentConfig,
  from: Address,
  frame: Frame,
): void {
  const heard = hear(turn, state.dialer, from, frame);
  if (heard === "connected") register(turn, state, config);
  if (typeof heard === "string") return;
  for (const order of parseMessages(turn, toAgentSchema, from, heard))
    obey(turn, state, config, order);
}

function register(turn: Turn, state: AgentState, config: AgentConfig): void {
  const { name, host, isolation, resources, attributes, lanes, features } = config;
  const { journal, dialer } = state;
  // Stored first: having answered this master, it must never take a launch from an older one.
  if (dialer.epoch !== journal.epoch) {
    store(turn, state, { type: "joined", epoch: dialer.epoch, life: journal.life });
  }
  const frameworks = new Set([...journal.attempts.values()].map(({ framework }) => framework));
  state.abandoned.clear();
  tellMaster(state, {
    type: "register",
    info: { name, host, isolation, resources, attributes, lanes: [...lanes], features },
    life: journal.life,
    slots: slotsNow(state, turn.nowMs),
    frameworks: [...frameworks],
  });
  for (const news of state.news.values()) tellMaster(state, news);
  if (state.stopping !== null) tellMaster(state, { type: "stopping" });
}

function obey(turn: Turn, state: AgentState, config: AgentConfig, order: ToAgent): void {
  switch (order.type) {
    case "registered":
      log(turn, "info", "registered", { epoch: state.dialer.epoch });
      state.dialer.maxBeatMs = order.heartbeatMs ?? Infinity;
      if (order.life === state.journal.life) return;
      store(turn, state, { type: "joined", epoch: state.journal.epoch, life: order.life });
      return evictMarked(state, () => true);
    case "rest":
      return rest(state.dialer, order.restMs);
    case "refused":
      hangUp(state.dialer);
      return beginStopping(state, order.message);
    case "released":
      if (state.stopping !== null) state.stopping.isReleased = true;
      return;
    case "launch":
      return launch(turn, state, config, order);
    case "extend":
      return extend(turn, state, order);
    case "reconcile":
      return reconcile(state, order);
    case "acknowledge":
      return forget(state, order.framework, order.tasks);
    case "teardown":
      return abandon(state, order.framework);
    case "preempt":
      changeSlot(
        turn,
        state,
        order.slot,
        order.way === "suspend" ? { suspended: true } : { leaving: true },
      );
      return tellExecutor(state, order);
    case "resume":
      changeSlot(turn, state, order.slot, { suspended: false });
      return tellExecutor(state, order);
    case "retime":
      changeSlot(turn, state, order.slot, { timeLimitMs: order.timeLimitMs });
      return tellExecutor(state, order);
    case "recall":
    case "kill":
    case "save":
    case "readdress":
      return tellExecutor(state, order);
  }
}

function beginStopping(state: AgentState, error?: string): void {
  if (state.stopping !== null) return;
  state.stopping = {
    ...(error !== undefined && { error }),
    isReleased: false,
    giveUpAtMs: Infinity,
    hasOrderedExit: false,
  };
  // Between two executors there is nothing to wait for.
  if (state.startAtMs < Infinity) state.startAtMs = 0;
  tellMaster(state, { type: "stopping" });
  stopAll(state);
}

function stopAll(state: AgentState): void {
  for (const attempt of state.journal.attempts.values()) {
    attempt.stopCause ??= { state: "preempted", reason: "agent-stopped" };
  }
  evictMarked(state, () => true);
}

function finishStopping(turn: Turn, state: AgentState): void {
  const { stopping } = state;
  if (stopping === null) return;
  if (stopping.hasOrderedExit || state.executor === null || state.slots.size > 0) {
    stopping.giveUpAtMs = Infinity;
    return;
  }
  stopping.giveUpAtMs = Math.min(stopping.giveUpAtMs, turn.nowMs + STOP_PATIENCE_MS);
  const isSettled =
    state.dialer.channel === null || (stopping.isReleased && state.journal.attempts.size === 0);
  if (!isSettled && turn.nowMs < stopping.giveUpAtMs) return;
  stopping.giveUpAtMs = Infinity;
  stopping.hasOrderedExit = true;
  tellExecutor(state, { type: "exit" });
}
