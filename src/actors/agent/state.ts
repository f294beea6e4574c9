import { LEADER } from "../../protocol/address.ts";
import type { Gpu } from "../../protocol/gpus.ts";
import type { AgentMessage, ToExecutor } from "../../protocol/messages.ts";
import { NONE, type Resources } from "../../protocol/resources.ts";
import type { Slot } from "../../protocol/slot.ts";
import { type ReplacementState, replacementChart } from "../../statecharts/replacement.ts";
import { type ShutdownState, shutdownChart } from "../../statecharts/shutdown.ts";
import { type SupervisionState, supervisionChart } from "../../statecharts/supervision.ts";
import type { Channel } from "../link/channel.ts";
import { createDialer, type Dialer, post } from "../link/dialer.ts";
import { type Listener, tell } from "../link/listener.ts";
import type { Turn } from "../turn.ts";
import { applyRecord, emptyJournal, type JournalRecord, type JournalState } from "./journal.ts";
import { agentRecordFormat } from "./journal-format.ts";

export interface AgentState {
  journal: JournalState;
  /** To the master. It has a session only while it has one with its executor. */
  readonly dialer: Dialer;
  /** For its executor; null until the journal is open. */
  listener: Listener | null;
  executor: Channel | null;
  executorVersion?: string | undefined;
  /** Each slot's `ranMs` is as of its `sinceMs`. */
  readonly slots: Map<string, { slot: Slot; sinceMs: number }>;
  used: Resources;
  /** In place of those that it started with, once its host has found others. */
  gpus?: Gpu[];
  /** The latest that its host has said, to tell each new master. */
  readonly news: Map<"load" | "images" | "disk", AgentMessage>;
  /** Acknowledged, and still in the journal. */
  forgotten: string[];
  /** Frameworks that the master has removed: nobody will acknowledge their attempts. */
  readonly abandoned: Set<string>;
  /** By framework: ids that it was asked about, and attempts that must be told of first. */
  readonly unanswered: Map<string, { unknown: string[]; awaited: string[] }>;
  readonly health: {
    ofExecutor: string | null;
    ofCheck: string | null;
    /** Why its journal takes no more. */
    stall: string | null;
    /** All that waits for the journal is void: see health.ts. */
    mayOvertake: boolean;
  };
  readonly supervision: { state: SupervisionState; deadlineMs: number; startedAtMs: number };
  readonly replacement: { state: ReplacementState };
  readonly shutdown: {
    state: ShutdownState;
    giveUpAtMs: number;
    /** The master has confirmed that it will send no more work. */
    isReleased: boolean;
    /** Why the master refused it, if that is why it stops. */
    error: string | null;
  };
}

export function createAgentState(): AgentState {
  return {
    journal: emptyJournal(),
    dialer: createDialer(LEADER),
    listener: null,
    executor: null,
    slots: new Map(),
    used: NONE,
    news: new Map(),
    forgotten: [],
    abandoned: new Set(),
    unanswered: new Map(),
    health: { ofExecutor: null, ofCheck: null, stall: null, mayOvertake: false },
    supervision: { state: supervisionChart.initial, deadlineMs: Infinity, startedAtMs: -Infinity },
    replacement: { state: replacementChart.initial },
    shutdown: {
      state: shutdownChart.initial,
      giveUpAtMs: Infinity,
      isReleased: false,
      error: null,
    },
  };
}

export function isStopping({ shutdown }: AgentState): boolean {
  return shutdown.state !== "serving";
}

export function store(turn: Turn, state: AgentState, record: JournalRecord): void {
  applyRecord(state.journal, record);
  turn.effects.push({ type: "store", record: agentRecordFormat.write(record) });
}

export function tellMaster(state: AgentState, message: AgentMessage): void {
  post(state.dialer, message);
}

export function tellExecutor(state: AgentState, message: ToExecutor): void {
  if (state.listener !== null) tell(state.listener, state.executor, message);
}
