/** An agent owns one machine's resources. It stands between the master and its executor. */

import { type Address, address, EVERYONE, kindOf, nameOf } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import { withGpus } from "../../protocol/gpus.ts";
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
} from "../link/dialer.ts";
import {
  close,
  createListener,
  flushListener,
  listen,
  listenerWakeAtMs,
} from "../link/listener.ts";
import { readMessages } from "../link/messages.ts";
import type { AgentConfig } from "../settings.ts";
import { log, readJournal, startTurn, type Turn } from "../turn.ts";
import { changeHealth, overtakeStall, restateHealth, stall, takeCheck } from "./health.ts";
import { restoreJournal, snapshotJournal } from "./journal.ts";
import { continueShutdown, moveShutdown, moveSupervision, superviseExecutor } from "./lifecycle.ts";
import { finishReconciling, reconcile } from "./reconcile.ts";
import { judgeExecutor, moveReplacement, replaceIfIdle } from "./replacement.ts";
import {
  type AgentState,
  createAgentState,
  isStopping,
  store,
  tellExecutor,
  tellMaster,
} from "./state.ts";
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
  moveSlot,
  noteOutgrown,
  recordUpdates,
  slotsNow,
} from "./work.ts";

export function createAgent(config: AgentConfig): Actor<AgentState> {
  return {
    address: address("agent", config.id, config.instance),
    state: createAgentState(),
    step(state, inputs, time) {
      const turn = startTurn(time, config.link);
      for (const input of inputs) receive(turn, state, configNow(config, state), input);
      if (state.listener === null) return turn.effects;
      superviseExecutor(turn, state, config.id);
      finishReconciling(state);
      replaceIfIdle(turn, state);
      gaveUp(turn, state.dialer);
      continueShutdown(turn, state);
      flushListener(turn, state.listener);
      flushDialer(turn, state.dialer);
      overtakeStall(turn, state);
      return turn.effects;
    },
    wakeAtMs: ({ dialer, listener, supervision, shutdown }) =>
      Math.min(
        dialerWakeAtMs(dialer, config.link),
        listener === null ? Infinity : listenerWakeAtMs(listener),
        supervision.deadlineMs,
        shutdown.giveUpAtMs,
      ),
    snapshot: ({ journal }) => snapshotJournal(journal),
  };
}

function configNow(config: AgentConfig, { gpus }: AgentState): AgentConfig {
  return gpus ? { ...config, gpus, resources: withGpus(config.resources, gpus) } : config;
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
      state.supervision.deadlineMs = turn.nowMs;
      moveSupervision(turn, state, config.id, "opened");
      effects.push({ type: "watchExecutor", generation: state.journal.generation });
      break;
    }
    case "fenced":
      effects.push({ type: "exit", error: "another process has taken over this agent's journal" });
      break;
    case "stalled":
      stall(turn, state, input.problem, input.unstored);
      break;
    case "unstalled":
      changeHealth(state, { stall: null, mayOvertake: false });
      break;
    case "executorGone":
      moveSupervision(turn, state, config.id, "gone");
      moveReplacement(turn, state, "gone");
      endOrphans(turn, state, input.started);
      break;
    case "load":
    case "images": {
      const news = input.type === "load" ? input : { type: input.type, images: [...input.digests] };
      state.news.set(news.type, news);
      if (input.type === "load") mention(state.dialer, news);
      else tellMaster(state, news);
      break;
    }
    case "disk":
      state.news.set(input.type, input);
      tellMaster(state, input);
      break;
    case "checked":
      takeCheck(state, input.problem);
      break;
    case "gpus":
      state.gpus = input.gpus;
      // Only a registration states them.
      if (state.dialer.channel !== null) dial(state.dialer, turn.nowMs);
      break;
    case "stop":
      moveShutdown(turn, state, "stop");
      break;
    case "frame":
      if (kindOf(input.from) === "master") fromMaster(turn, state, config, input.from, input.frame);
      else if (kindOf(input.from) === "executor" && nameOf(input.from) === config.id) {
        fromExecutor(turn, state, config, input.from, input.frame);
      }
      break;
    default:
  }
}

function fromExecutor(
  turn: Turn,
  state: AgentState,
  config: AgentConfig,
  from: Address,
  frame: Frame,
): void {
  const { listener } = state;
  const heard = listener && listen(turn, listener, from, frame);
  if (!heard) return;
  for (const message of readMessages(turn, executorMessageSchema, heard.channel, heard.messages)) {
    if (message.type === "register") {
      if (message.generation === state.journal.generation)
        registerExecutor(turn, state, config, heard.channel, message);
      else close(turn, listener, heard.channel);
    } else if (heard.channel !== state.executor) {
      return;
    } else if (message.type === "updates") {
      recordUpdates(state, message.framework, message.updates);
    } else if (message.type === "problem") {
      tellMaster(state, message);
    } else if (message.type === "health") {
      changeHealth(state, { ofExecutor: message.problem });
    } else if (message.type === "outgrown") {
      noteOutgrown(turn, state, message);
    } else if (message.type === "stays") {
      moveSlot(turn, state, message.slot, "stays");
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
  config: AgentConfig,
  channel: Channel,
  report: Extract<ExecutorMessage, { type: "register" }>,
): void {
  state.executor = channel;
  state.health.ofExecutor = null;
  moveSupervision(turn, state, config.id, "registered");
  judgeExecutor(turn, state, config, report);
  adopt(turn, state, report);
  if (isStopping(state)) moveShutdown(turn, state, "registered");
  else evictMarked(state, () => false);
  tellLife(state);
  if (state.shutdown.error === null) dial(state.dialer, turn.nowMs);
}

/** It has none before it first registers. */
function tellLife(state: AgentState): void {
  const { life } = state.journal;
  if (life > 0) tellExecutor(state, { type: "life", life });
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
  for (const order of readMessages(turn, toAgentSchema, state.dialer.channel, heard))
    obey(turn, state, config, order);
}

function register(turn: Turn, state: AgentState, config: AgentConfig): void {
  const { name, host, isolation, resources, attributes, lanes, features, gpus } = config;
  const { journal, dialer } = state;
  // Stored first: having answered this master, it must never take a launch from an older one.
  if (dialer.epoch !== journal.epoch) {
    store(turn, state, { type: "joined", epoch: dialer.epoch, life: journal.life });
  }
  const frameworks = new Set([...journal.attempts.values()].map(({ framework }) => framework));
  state.abandoned.clear();
  state.unanswered.clear();
  tellMaster(state, {
    type: "register",
    info: { name, host, isolation, resources, attributes, lanes: [...lanes], features, gpus },
    life: journal.life,
    slots: slotsNow(state, turn.nowMs),
    frameworks: [...frameworks],
    token: config.token,
    version: config.version,
    executorVersion: state.executorVersion,
    executorCan: state.executor?.otherRelease?.capabilities.slice(),
  });
  restateHealth(state);
  for (const news of state.news.values()) tellMaster(state, news);
  if (isStopping(state)) tellMaster(state, { type: "stopping" });
}

function obey(turn: Turn, state: AgentState, config: AgentConfig, order: ToAgent): void {
  switch (order.type) {
    case "registered":
      log(turn, "info", "registered", { epoch: state.dialer.epoch });
      state.dialer.maxBeatMs = order.heartbeatMs ?? Infinity;
      if (order.life === state.journal.life) return;
      store(turn, state, { type: "joined", epoch: state.journal.epoch, life: order.life });
      evictMarked(state, () => true);
      return tellLife(state);
    case "problem":
      return;
    case "rest":
      return rest(state.dialer, order.restMs);
    case "refused":
      hangUp(state.dialer);
      if (!isStopping(state)) state.shutdown.error = order.message;
      return moveShutdown(turn, state, "stop");
    case "released":
      state.shutdown.isReleased = isStopping(state);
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
      moveSlot(turn, state, order.slot, order.way);
      return tellExecutor(state, order);
    case "resume":
      moveSlot(turn, state, order.slot, "resume");
      changeSlot(turn, state, order.slot, { loan: order.loan });
      return tellExecutor(state, order);
    case "retime":
      changeSlot(turn, state, order.slot, { timeLimitMs: order.timeLimitMs });
      return tellExecutor(state, order);
    case "resumed":
      changeHealth(state, { ofExecutor: null, ofCheck: null });
      return tellExecutor(state, order);
    case "recall":
    case "kill":
    case "signal":
    case "save":
    case "readdress":
      return tellExecutor(state, order);
  }
}
