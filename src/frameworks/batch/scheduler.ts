/** The batch framework's state while it is the active scheduler. */
import type { Driver } from "../../actors/framework/driver.ts";
import { createTimers, type Timers } from "../../actors/timers.ts";
import type { Asker } from "../../actors/turn.ts";
import type { RequestOf } from "../../protocol/requests.ts";
import { createStatistics, type Statistics } from "./answering/statistics.ts";
import { applyRecord, type JobRecord } from "./settling/records.ts";
import type { AgentRef, Job } from "./state/job.ts";
import type { JobTable } from "./state/table.ts";
import type { Archived } from "./stored/archive.ts";

/** A slot that holds some of a component's attempts. */
export interface OpenSlot {
  readonly id: string;
  readonly agent: AgentRef;
  readonly ports?: readonly number[] | undefined;
  attempts: number;
  mayQueue: boolean;
}

/** What is known of a component that has launched tasks. None of it is journaled. */
export interface Work {
  readonly slots: Map<string, OpenSlot>;
  /** Slots in which a task has just ended. */
  readonly hungry: Set<OpenSlot>;
  /** A running mean of its tasks' durations, and how many went into it. */
  meanMs: number;
  samples: number;
  isKilled: boolean;
}

export interface Waiter extends Asker {
  readonly job: number;
  readonly request: RequestOf<"showJob" | "listAttempts">;
}

export interface Scheduler {
  readonly driver: Driver;
  readonly table: JobTable;
  readonly statistics: Statistics;
  /** After a failover: waiting jobs whose demands are yet to be stated, oldest last. */
  readonly unstated: number[];
  /** By demand id. */
  readonly work: Map<string, Work>;
  /** Applied in this step, and to be stored at its end. */
  records: JobRecord[];
  /** By job, then by asker. */
  readonly waiters: Map<number, Map<string, Waiter>>;
  readonly waiterTimers: Timers<Waiter>;
  /** The apps framework, while it waits for a revision after `since`. None up to `seen` is live. */
  watcher: { readonly asker: Asker; readonly since: number; seen: number } | null;
  /** Jobs of which gateways have not been told, and when they will be. */
  readonly unannounced: Set<number>;
  announceAtMs: number;
  /** Why the journal cannot be written, if it cannot. */
  stall: string | null;
  /** The finished job last read, as its pages are usually asked for one after another. */
  unpacked: { readonly from: Archived; readonly job: Job } | null;
}

export function createScheduler(driver: Driver, table: JobTable): Scheduler {
  return {
    driver,
    table,
    statistics: createStatistics(),
    unstated: [],
    work: new Map(),
    records: [],
    waiters: new Map(),
    waiterTimers: createTimers(),
    watcher: null,
    unannounced: new Set(),
    announceAtMs: Infinity,
    stall: null,
    unpacked: null,
  };
}

export function commit(scheduler: Scheduler, record: JobRecord): void {
  applyRecord(scheduler.table, record);
  scheduler.records.push(record);
}
