import { LEADER } from "../../protocol/address.ts";
import type { AgentMessage, ToExecutor } from "../../protocol/messages.ts";
import { NONE, type Resources } from "../../protocol/resources.ts";
import type { Slot } from "../../protocol/slot.ts";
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
  /** Each slot's `ranMs` is as of its `sinceMs`. */
  readonly slots: Map<string, { slot: Slot; sinceMs: number }>;
  used: Resources;
  /** The latest that its host has said, to tell each new master. */
  readonly news: Map<"load" | "images", AgentMessage>;
  /** Acknowledged, and still in the journal. */
  forgotten: string[];
  /** Frameworks that the master has removed: nobody will acknowledge their attempts. */
  readonly abandoned: Set<string>;
  /** When to call for an executor that has not registered, and when to start one. */
  announceAtMs: number;
  startAtMs: number;
  startedAtMs: number;
  /** Set once it is to stop, with the error if the master refused it. */
  stopping: {
    readonly error?: string;
    isReleased: boolean;
    giveUpAtMs: number;
    hasOrderedExit: boolean;
  } | null;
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
    announceAtMs: Infinity,
    startAtMs: Infinity,
    startedAtMs: -Infinity,
    stopping: null,
  };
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
