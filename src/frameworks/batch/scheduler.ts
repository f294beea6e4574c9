/** What a scheduler knows while it is the active one. */

import type { Driver } from "../../actors/framework/driver.ts";
import { createTimers, type Timers } from "../../actors/timers.ts";
import type { Asker } from "../../actors/turn.ts";
import type { RequestOf } from "../../protocol/requests.ts";
import type { Resources } from "../../protocol/resources.ts";
import type { BatchSlotState } from "../../statecharts/batch-slot.ts";
import { createStatistics, type Statistics } from "./answering/statistics.ts";
import { createSupervisor, type Supervisor } from "./applications/supervisor.ts";
import { createGates, type Gates } from "./placing/gates.ts";
import { applyRecord } from "./settling/records.ts";
import type { AgentRef } from "./state/application.ts";
import type { Archived } from "./state/history.ts";
import type { Job } from "./state/job.ts";
import type { Setbacks } from "./state/setbacks.ts";
import type { JobTable } from "./state/table.ts";
import type { JobRecord } from "./stored/format.ts";

/** A slot that holds some of a component's attempts. */
export interface OpenSlot {
  state: BatchSlotState;
  readonly id: string;
  readonly agent: AgentRef;
  readonly ports?: number[] | undefined;
  attempts: number;
  /** Its resources. It takes no more tasks unless they are still its component's. */
  readonly madeFor?: Resources;
  /** Its agent is one to avoid, and there is no other. */
  readonly isLastResort?: boolean;
}

/** The slots of one component of a batch job, and how its tasks fare. None of it is stored. */
export interface SlotGroup {
  readonly slots: Map<string, OpenSlot>;
  /** Those that are to be refilled at the end of the step. */
  readonly toRefill: Set<OpenSlot>;
  /** A running mean of its tasks' durations, and how many went into it. */
  meanMs: number;
  samples: number;
  isKilled: boolean;
}

export interface Waiter extends Asker {
  readonly job: number;
  readonly request: RequestOf<"showJob" | "listAttempts">;
  /** It has submitted the job in the same request. */
  readonly isSubmitter?: boolean;
}

export interface Scheduler {
  readonly driver: Driver;
  readonly table: JobTable;
  readonly seed: string | undefined;
  readonly statistics: Statistics;
  /** After a failover: waiting jobs whose demands are yet to be stated, oldest last. */
  readonly unstated: number[];
  /** By demand id. */
  readonly slotGroups: Map<string, SlotGroup>;
  /** What the last task to end has left, and until when the next job may be proposed for it. */
  vacancy: { readonly agent: AgentRef; readonly resources: Resources; untilMs: number } | null;
  readonly setbacks: Map<string, Setbacks>;
  /** When to look at each job again, as a wait of its tasks ends. */
  readonly retryTimers: Timers<number>;
  /** The begin times of jobs, by the wall clock, and when to look at that next. */
  readonly deferred: { readonly timers: Timers<number>; checkAtMs: number };
  readonly gates: Gates;
  readonly supervisor: Supervisor;
  /** Applied in this step, and to be stored at its end. */
  readonly records: JobRecord[];
  /** By job, then by asker. */
  readonly waiters: Map<number, Map<string, Waiter>>;
  readonly waiterTimers: Timers<Waiter>;
  /** Jobs of which gateways have not been told, and when they will be. */
  readonly unannounced: Set<number>;
  announceAtMs: number;
  /** When to look whether a schedule's time has come. */
  fireAtMs: number;
  /** The finished job last read, as its pages are usually asked for one after another. */
  unpacked: { readonly from: Archived; readonly job: Job } | null;
}

export function createScheduler(
  driver: Driver,
  appsDriver: Driver,
  table: JobTable,
  seed?: string,
): Scheduler {
  return {
    seed,
    driver,
    table,
    statistics: createStatistics(),
    unstated: [],
    slotGroups: new Map(),
    vacancy: null,
    setbacks: new Map(),
    retryTimers: createTimers(),
    deferred: { timers: createTimers(), checkAtMs: Infinity },
    gates: createGates(),
    supervisor: createSupervisor(appsDriver),
    records: [],
    waiters: new Map(),
    waiterTimers: createTimers(),

    unannounced: new Set(),
    announceAtMs: Infinity,
    fireAtMs: Infinity,

    unpacked: null,
  };
}

export function commit(scheduler: Scheduler, record: JobRecord): void {
  applyRecord(scheduler.table, record);
  scheduler.records.push(record);
}
