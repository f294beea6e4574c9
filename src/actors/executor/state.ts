import { type Address, address } from "../../protocol/address.ts";
import type { StopCause } from "../../protocol/messages.ts";
import type { ProcessExit, ProcessUsage } from "../../protocol/process.ts";
import type { Program, Slot, TaskSpec, Update } from "../../protocol/slot.ts";
import { type HealthState, healthChart } from "../../statecharts/health.ts";
import type { SlotQueueState } from "../../statecharts/slot-queue.ts";
import type { TaskContext, TaskState } from "../../statecharts/task.ts";
import { createDialer, type Dialer } from "../link/dialer.ts";
import { createTimers, type Timers } from "../timers.ts";
import { createPermit, type Permit } from "./permit-state.ts";
import { createSteps, type Steps } from "./step-state.ts";

export interface Attempt extends TaskContext {
  state: TaskState;
  readonly key: string;
  readonly spec: TaskSpec;
  readonly runner: SlotRunner;
  readonly queuedAtMs: number;
  /** Wall time; undefined until it starts. */
  startedAt: number | undefined;
  /** Up to `sinceMs`, which is Infinity unless its clock runs. */
  ranMs: number;
  sinceMs: number;
  suspensions: number;
  pauses: Update["pauses"];
  /** Why it was stopped. That, and not its exit status, is then its outcome. */
  stopCause: StopCause | { readonly state: "failed"; readonly reason: "time-limit" } | null;
  exit: ProcessExit | null;
  usage: ProcessUsage | null;
  /** What its check last showed. Null until that has passed once. */
  isReady: boolean | null;
  /** Only if it collects files: the latest order to stop, even one that came after its exit. */
  lastOrder?: StopCause | undefined;
  isWarned: boolean;
  /** Those of the latest signals that its user has sent. */
  signalKeys?: string[];
  /** It was asked for a checkpoint; and the name of that, once it is stored. */
  isSaving: boolean;
  checkpoint: string | undefined;
}

/** An open slot, with the attempt that runs in it and those that wait their turn. */
export interface SlotRunner {
  state: SlotQueueState;
  slot: Slot;
  readonly program: Program;
  readonly env: Readonly<Record<string, string>>;
  current: Attempt | null;
  queue: Attempt[];
}

export interface Report {
  readonly framework: string;
  readonly update: Update;
}

export interface ExecutorState {
  readonly dialer: Dialer;
  readonly runners: Map<string, SlotRunner>;
  readonly attempts: Map<string, Attempt>;
  /** The latest news of each attempt that started or ended, until its framework has stored it. */
  readonly reports: Map<string, Report>;
  readonly attemptTimers: Timers<Attempt>;
  /** For a slot that nobody has used, or whose queue has stopped moving. */
  readonly runnerTimers: Timers<SlotRunner>;
  readonly steps: Steps;
  readonly permit: Permit;
  /** Where other executors poll it. */
  readonly peer: Address | undefined;
  /** Not yet sent to the agent. */
  readonly news: Map<string, Report>;
  closed: string[];
  reportAtMs: number;
  isExiting: boolean;
  /** The wall clock less the monotonic one, at the last step. */
  clockOffsetMs: number | null;
  readonly health: {
    state: HealthState;
    probeAtMs: number;
    /** Between probes, since it became unhealthy. */
    pauses: number;
    problem: string | null;
    /** The ends of attempts that could not start, until a probe has shown whose fault that was. */
    readonly unjudged: Report[];
    /** In this step, of an attempt that did start. */
    hasSeenFailure: boolean;
  };
}

export function createExecutorState(agentId: string, peer?: Address): ExecutorState {
  return {
    dialer: createDialer(address("agent", agentId)),
    runners: new Map(),
    attempts: new Map(),
    reports: new Map(),
    attemptTimers: createTimers(),
    runnerTimers: createTimers(),
    steps: createSteps(agentId),
    permit: createPermit(),
    peer,
    news: new Map(),
    closed: [],
    reportAtMs: Infinity,
    isExiting: false,
    clockOffsetMs: null,
    health: {
      state: healthChart.initial,
      probeAtMs: -Infinity,
      pauses: 0,
      problem: null,
      unjudged: [],
      hasSeenFailure: false,
    },
  };
}
