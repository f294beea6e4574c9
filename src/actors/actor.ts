import type { Address } from "../protocol/address.ts";
import type { Load } from "../protocol/applications.ts";
import type { Disk } from "../protocol/census.ts";
import type { Frame } from "../protocol/frame.ts";
import type { Gpu } from "../protocol/gpus.ts";
import type { Outgrowth } from "../protocol/loans.ts";
import type { ProcessExit, ProcessSpec, ProcessUsage, TaskRef } from "../protocol/process.ts";
import type { Signal } from "../protocol/signals.ts";
import type { Addresses } from "../protocol/slot.ts";
import type { Part, StepRef } from "../protocol/steps.ts";

export interface Time {
  /** Monotonic and local. Every deadline is on this clock. */
  readonly nowMs: number;
  /** Since 1970. It may jump, so it only labels things for people. */
  readonly wallMs: number;
}

/**
 * An actor does no I/O. A shell (live, simulated or model-checked) hands it all that arrived in one
 * turn, and performs the effects that it returns. The first step has the input `start`.
 */
export interface Actor<State> {
  readonly address: Address;
  /** Plain data (objects, arrays, Maps, Sets, bytes), so it can be cloned and hashed. */
  readonly state: State;
  /** Changes `state` in place. Frames, in and out, are never changed afterwards. */
  step(state: State, inputs: readonly Input[], time: Time): readonly Effect[];
  /** When to step again, with no input if none has come; Infinity for never. */
  wakeAtMs(state: State): number;
  /**
   * What stands for all records stored so far: objects, arrays and bytes, with no Map or Set. It
   * may share parts with `state`, so encode or copy it at once.
   */
  snapshot(state: State): unknown;
}

export interface LeaseState {
  /** Zero before the first election. */
  readonly revision: number;
  readonly holder: string | null;
}

export type Input =
  | { readonly type: "start" }
  /** `to` is for an actor with a second address, on which it listens as on a group. */
  | { readonly type: "frame"; readonly from: Address; readonly to?: Address; readonly frame: Frame }
  /** An orderly stop, by `allot down`. The actor answers with `exit` once it is ready. */
  | { readonly type: "stop" }
  /** Answers `open`. `snapshot` is null if there is none. */
  | {
      readonly type: "opened";
      readonly term: number;
      readonly snapshot: unknown;
      readonly records: readonly unknown[];
    }
  /** Another writer has the journal. It is closed, and every effect that waited on it is dropped. */
  | { readonly type: "fenced"; readonly term: number }
  /**
   * The journal has no room, to open or for these records. The shell keeps trying, and stores them
   * in one group with those that answer this input; it says so again as more records pile up.
   */
  | { readonly type: "stalled"; readonly problem: string; readonly unstored: readonly unknown[] }
  | { readonly type: "unstalled" }
  /** Answers `readLease` and `claimLease`. */
  | { readonly type: "lease"; readonly lease: LeaseState; readonly won: boolean }
  /** Answers them when the store did not. A claim may have won all the same. */
  | { readonly type: "leaseUnknown" }
  /** To an executor: a task's first process has ended, or never started. Follows each `spawn` once. */
  | ({
      readonly type: "exited";
      readonly exit: ProcessExit;
      /** Other processes of its session live on. */
      readonly lingering: boolean;
    } & TaskRef)
  /** To an executor: nothing is left of the task. Follows each `exited` once. */
  | ({ readonly type: "gone" } & TaskRef & ProcessUsage)
  /** To an executor: its readiness check passes now, or no longer; or its `dump` failed and it runs on, thawed. */
  | ({ readonly type: "ready" | "unready" | "dumpFailed" } & TaskRef)
  /** To an executor: at most once for each `allowMemory`, the task must be frozen. */
  | ({ readonly type: "outgrown" } & TaskRef & Outgrowth)
  /** To an executor: all of a step's ranks in one task have exited. Follows each `startStep` once. */
  | ({ readonly type: "stepExited" } & StepRef)
  /** Answers `storeCheckpoint`. Null if it could not be stored whole. */
  | ({ readonly type: "checkpointStored"; readonly name: string | null } & TaskRef)
  /** Answers `probe`, with what keeps the machine from starting tasks, if anything does. */
  | { readonly type: "probed"; readonly problem: string | null }
  /** To an agent, after each run of the admin's health check. */
  | { readonly type: "checked"; readonly problem: string | null }
  /** To an agent, whenever they change. */
  | { readonly type: "load"; readonly load: Load }
  | { readonly type: "disk"; readonly filling: Disk | null }
  | { readonly type: "gpus"; readonly gpus: Gpu[] }
  | { readonly type: "images"; readonly digests: readonly string[] }
  /** To an agent: no executor is running, and no process of its tasks either. */
  | {
      readonly type: "executorGone";
      /** Of those in `watchExecutor` or launched since, all that may have started; null if unknown. */
      readonly started: readonly TaskRef[] | null;
    };

/**
 * Effects are performed in order, and none before every earlier `store` is durable. Only `log` and
 * what is marked `urgent` skip that queue.
 */
export type Effect =
  | {
      readonly type: "send";
      readonly to: Address;
      /** A second address of the actor's. */
      readonly from?: Address;
      readonly frame: Frame;
      readonly urgent?: true;
      /** Dropped if it is still waiting when the actor is told `stalled`, and may undo it. */
      readonly revocable?: true;
    }
  /** Replaces the groups that the actor hears, besides its own address. Never waits for a store. */
  | { readonly type: "listen"; readonly groups: readonly Address[] }
  /** Become the journal's one writer, unless a higher term has. Closes it first if it is open. */
  | { readonly type: "open"; readonly term: number }
  /** The records of one step are stored together or not at all. Same data as in a snapshot. */
  | { readonly type: "store"; readonly record: unknown }
  /** Gives up the journal at once, dropping every effect that waits on it. */
  | { readonly type: "close" }
  | { readonly type: "readLease" }
  | { readonly type: "claimLease"; readonly revision: number; readonly holder: string }
  | {
      readonly type: "log";
      readonly level: "debug" | "info" | "warn" | "error";
      readonly message: string;
      readonly fields?: Readonly<Record<string, unknown>>;
    }
  /** The actor is done. With an error, its service reports it and fails. */
  | { readonly type: "exit"; readonly error?: string }
  | HostEffect;

export type HostEffect =
  | { readonly type: "spawn"; readonly process: ProcessSpec }
  /**
   * SIGTERM and SIGKILL reach every process of the task, and thaw it; SIGUSR1 only its first.
   * Harmless once it is gone, as are `freeze` and `thaw`.
   */
  | ({ readonly type: "signal"; readonly signal: "SIGTERM" | "SIGKILL" | "SIGUSR1" } & TaskRef)
  /** A user's signal, to the task's first process or to all. It thaws nothing. */
  | ({
      readonly type: "sendSignal";
      readonly signal: Signal;
      readonly to: "first" | "all";
    } & TaskRef)
  | ({ readonly type: "freeze" | "thaw" } & TaskRef)
  /** The task borrows, and is not to be killed for memory, nor to pass this. Null ends that. */
  | ({ readonly type: "allowMemory"; readonly allowance: number | null } & TaskRef)
  /** Saves a container, frozen or not, into its checkpoint folder; it then exits as CHECKPOINTED. */
  | ({ readonly type: "dump" } & TaskRef)
  /** Follows `gone` at once, for a task that exited as CHECKPOINTED when asked to. */
  | ({ readonly type: "storeCheckpoint" } & TaskRef)
  /** Once nothing is left of the task, the files that it collects have only so long to be stored. */
  | ({ readonly type: "hurry"; readonly withinMs: number } & TaskRef)
  | ({ readonly type: "readdress"; readonly addresses: Addresses } & TaskRef)
  /** Its ranks start inside the task, once that is up. */
  | ({ readonly type: "startStep"; readonly part: Part } & StepRef)
  | ({ readonly type: "signalStep"; readonly signal: string } & StepRef)
  /** Also ends ranks that have yet to start, and what the others leave behind. */
  | ({ readonly type: "stopStep"; readonly signal: "SIGTERM" | "SIGKILL" } & StepRef)
  /** None of its ranks runs, and nobody will read their output. */
  | ({ readonly type: "forgetStep" } & StepRef)
  /** From an executor: find out whether this machine can start tasks. */
  | { readonly type: "probe" }
  /** The slot's last task is gone, and no other will follow. */
  | { readonly type: "releaseSlot"; readonly slot: string }
  /** From an agent as it starts: watch the executor of an earlier run, or say that it is gone. */
  | { readonly type: "watchExecutor"; readonly generation: number }
  /** From an agent, after `executorGone`: start one with this generation, and watch it. */
  | { readonly type: "startExecutor"; readonly generation: number };
