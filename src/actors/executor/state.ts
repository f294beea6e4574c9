import { address } from "../../protocol/address.ts";
import type { Doom } from "../../protocol/messages.ts";
import type { ProcessExit, ProcessUsage } from "../../protocol/process.ts";
import type { Program, Slot, TaskSpec, Update } from "../../protocol/slot.ts";
import type { TaskContext, TaskState } from "../../statecharts/task.ts";
import { createDialer, type Dialer } from "../link/dialer.ts";
import { createTimers, type Timers } from "../timers.ts";

export interface Task extends TaskContext {
  state: TaskState;
  readonly key: string;
  readonly spec: TaskSpec;
  readonly seat: Seat;
  readonly queuedAtMs: number;
  /** Wall time; undefined until it starts. */
  startedAt: number | undefined;
  /** Up to `sinceMs`, which is Infinity unless its clock runs. */
  ranMs: number;
  sinceMs: number;
  suspensions: number;
  pauses: Update["pauses"];
  /** Why it was stopped. That, and not its exit status, is then its outcome. */
  blame: Doom | { readonly state: "failed"; readonly reason: "time-limit" } | null;
  exit: ProcessExit | null;
  usage: ProcessUsage | null;
  isReady: boolean;
  /** It was asked for a checkpoint; and the name of that, once it is stored. */
  isSaving: boolean;
  checkpoint: string | undefined;
}

/** A slot, with the task that runs in it and those that wait their turn. */
export interface Seat {
  slot: Slot;
  readonly program: Program;
  readonly env: Readonly<Record<string, string>>;
  current: Task | null;
  queue: Task[];
  isRecalled: boolean;
}

export interface Report {
  readonly framework: string;
  readonly update: Update;
}

export interface ExecutorState {
  readonly dialer: Dialer;
  readonly seats: Map<string, Seat>;
  readonly tasks: Map<string, Task>;
  /** The latest news of each task that has started or ended, until its framework has stored it. */
  readonly reports: Map<string, Report>;
  readonly taskTimers: Timers<Task>;
  /** For a seat that nobody has used, or whose queue has stopped moving. */
  readonly seatTimers: Timers<Seat>;
  /** Not yet sent to the agent. */
  readonly news: Map<string, Report>;
  closed: string[];
  reportAtMs: number;
  isExiting: boolean;
}

export function createExecutorState(agentId: string): ExecutorState {
  return {
    dialer: createDialer(address("agent", agentId)),
    seats: new Map(),
    tasks: new Map(),
    reports: new Map(),
    taskTimers: createTimers(),
    seatTimers: createTimers(),
    news: new Map(),
    closed: [],
    reportAtMs: Infinity,
    isExiting: false,
  };
}
