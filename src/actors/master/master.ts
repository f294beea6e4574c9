/** A master: it takes part in the election, and while it leads, shares out the cluster. */
import {
  type Address,
  address,
  CHECK_INS,
  EVERYONE,
  kindOf,
  LEADER,
  MASTERS,
  nameOf,
} from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import { advance } from "../../statecharts/chart.ts";
import {
  type ElectionAction,
  type ElectionContext,
  type ElectionEvent,
  type ElectionState,
  electionChart,
} from "../../statecharts/election.ts";
import type { Actor, Input } from "../actor.ts";
import { reset } from "../link/listener.ts";
import type { MasterConfig } from "../settings.ts";
import { log, readJournal, startTurn, type Turn } from "../turn.ts";
import type { Lead } from "./lead.ts";
import { finishStep, leadWakeAtMs, type Question, receiveFrame, takeLead } from "./leading.ts";
import { linkTiming, patienceWithSuccessorMs } from "./pacing.ts";
import { type Registry, restoreRegistry, snapshotRegistry } from "./registry.ts";

export interface MasterState extends ElectionContext {
  state: ElectionState;
  /** The newest revision of the lease that it knows of. While it leads, its own. */
  epoch: number;
  /** How much longer it bears with a leader's silence, having been replaced while it lived. */
  patienceMs: number;
  lead: Lead | null;
}

interface Step {
  readonly turn: Turn;
  readonly state: MasterState;
  readonly config: MasterConfig;
  readonly self: Address;
  readonly questions: Question[];
}

export function createMaster(config: MasterConfig): Actor<MasterState> {
  const self = address("master", config.name, config.instance);
  return {
    address: self,
    state: {
      state: electionChart.initial,
      deadlineMs: Infinity,
      epoch: 0,
      patienceMs: 0,
      lead: null,
    },
    step(state, inputs, time) {
      const turn = startTurn(time, state.lead === null ? config.link : linkTiming(state.lead));
      const step: Step = { turn, state, config, self, questions: [] };
      // After a pause of its own, the leader's silence proves nothing.
      if (turn.nowMs > state.deadlineMs + config.leaderSilenceMs / 2) move(step, "announce");
      for (const input of inputs) receive(step, input);
      move(step, "tick");
      if (state.lead !== null) finishStep(turn, state.lead, step.questions);
      return turn.effects;
    },
    wakeAtMs: ({ deadlineMs, lead }) =>
      Math.min(deadlineMs, lead === null ? Infinity : leadWakeAtMs(lead)),
    snapshot: ({ lead }) => lead && snapshotRegistry(lead.registry),
  };
}

function receive(step: Step, input: Input): void {
  const { turn, state, config, self } = step;
  switch (input.type) {
    case "start":
      turn.effects.push({ type: "listen", groups: [MASTERS] });
      return perform(step, "readLease");
    case "stop":
      turn.effects.push({ type: "exit" });
      return;
    case "frame":
      return hear(step, input.from, input.frame);
    case "lease": {
      const { revision, holder } = input.lease;
      const isFirstRead = state.state === "reading";
      state.epoch = revision;
      if (input.won) return move(step, "won");
      // Its own claim whose answer was lost, or the process that it replaces.
      const isOwn =
        holder === self || (isFirstRead && nameOf((holder as Address) ?? self) === config.name);
      return move(step, holder === null || isOwn ? "vacant" : "taken");
    }
    case "leaseUnknown":
      return move(step, "unknown");
    // Both are of the present epoch: it closes the journal as it leaves office, and must win the
    // lease before it opens it again.
    case "opened": {
      const registry = readJournal(turn, () => restoreRegistry(input.snapshot, input.records));
      return registry && move(step, "opened", registry);
    }
    case "fenced":
      return move(step, "superseded");
    case "stalled":
    case "unstalled":
      if (input.type === "stalled")
        log(turn, "error", "the registry has no room", { problem: input.problem });
      if (state.lead !== null) state.lead.stall = input.type === "stalled" ? input.problem : null;
      return;
    default:
  }
}

function hear(step: Step, from: Address, frame: Frame): void {
  const { turn, state } = step;
  const isRival = frame.type === "announce" && kindOf(from) === "master" && from !== step.self;
  const isFromPeer = frame.type === "hello";
  if ((isRival || isFromPeer) && frame.epoch > state.epoch) {
    state.epoch = frame.epoch;
    move(step, "superseded");
  } else if (isRival && frame.epoch === state.epoch) {
    move(step, "announce");
  }
  if (state.lead !== null) receiveFrame(turn, state.lead, from, frame, step.questions);
  else if (frame.type === "data") reset(turn, from, frame);
}

function move(step: Step, type: ElectionEvent["type"], registry?: Registry): void {
  for (const action of advance(electionChart, step.state, { type, nowMs: step.turn.nowMs })) {
    perform(step, action, registry);
  }
}

function perform(
  { turn, state, config, self }: Step,
  action: ElectionAction,
  registry?: Registry,
): void {
  const { effects, nowMs } = turn;
  const { epoch } = state;
  const frame = { type: "announce", epoch } as const;
  switch (action) {
    case "readLease":
      effects.push({ type: "readLease" });
      break;
    case "wait":
      state.deadlineMs = nowMs + config.leaderSilenceMs + state.patienceMs;
      break;
    case "claim":
      state.deadlineMs = Infinity;
      effects.push({ type: "claimLease", revision: epoch, holder: self });
      break;
    case "openRegistry":
      effects.push({ type: "open", term: epoch });
      break;
    case "announce":
      state.deadlineMs = nowMs + config.announceMs;
      effects.push({ type: "send", to: MASTERS, frame, urgent: true });
      break;
    case "lead":
      if (registry === undefined) throw new Error("cannot lead without the registry");
      log(turn, "info", "leading", { epoch });
      state.lead = takeLead(turn, config, epoch, registry);
      effects.push(
        { type: "listen", groups: [MASTERS, LEADER, CHECK_INS] },
        { type: "send", to: EVERYONE, frame },
      );
      break;
    case "standDown":
      log(turn, "warn", "standing down, as there is a newer leader");
      if (state.lead !== null) state.patienceMs = patienceWithSuccessorMs(state.lead);
      state.lead = null;
      effects.push({ type: "close" }, { type: "listen", groups: [MASTERS] });
      break;
  }
}
