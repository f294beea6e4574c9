/** The apps framework's state while it is the active scheduler. */
import type { Driver } from "../../actors/framework/driver.ts";
import { createTimers, type Timers } from "../../actors/timers.ts";
import type { Turn } from "../../actors/turn.ts";
import type { Observation } from "../../protocol/applications.ts";
import type { Application } from "./application.ts";
import type { Ledger, LedgerRecord } from "./ledger.ts";

export interface Scheduler {
  readonly driver: Driver;
  readonly ledger: Ledger;
  /** To be stored at the end of the step, with what the applications say is unstored. */
  records: LedgerRecord[];
  /** Applications to look at in this step, and when to look at each of the others. */
  readonly touched: Set<Application>;
  readonly timers: Timers<Application>;
  /** When to ask again that each slot be released. */
  readonly releaseTimers: Timers<string>;
  /** When to ask the batch framework for news. */
  watchAtMs: number;
  /** Counts reports. */
  serial: number;
  /** What monitors have answered since each application's last round, by task. */
  readonly observations: Map<number, Map<string, Observation>>;
}

/** What nearly every change to an application needs. */
export interface Work {
  readonly turn: Turn;
  readonly scheduler: Scheduler;
  readonly app: Application;
}

export function createScheduler(driver: Driver, ledger: Ledger): Scheduler {
  return {
    driver,
    ledger,
    records: [],
    touched: new Set(ledger.apps.values()),
    timers: createTimers(),
    releaseTimers: createTimers(),
    watchAtMs: -Infinity,
    serial: 0,
    observations: new Map(),
  };
}
