/** What the active scheduler knows of applications besides their jobs. None of it is stored. */
import type { Driver } from "../../../actors/framework/driver.ts";
import { createTimers, type Timers } from "../../../actors/timers.ts";
import type { Observation, Part } from "../../../protocol/applications.ts";
import { ensure } from "../../../protocol/collections.ts";
import { createTraffic, type Traffic } from "./inference.ts";

export interface Supervisor {
  /** The link on which applications run: see link.ts. */
  readonly driver: Driver;
  /** By job. */
  readonly notes: Map<number, Notes>;
  /** When to look at each job again. */
  readonly timers: Timers<number>;
  /** When to ask again that each slot be released. */
  readonly releaseTimers: Timers<string>;
  /** When this scheduler first asked. */
  readonly releasingSinceMs: Map<string, number>;
}

export interface Notes {
  /** It has no demand until then. */
  askAtMs: number;
  /** Until then, it asks in units of its largest instance. */
  coarseUntilMs: number;
  /** Slots that were refused since a task last ran, each making the next pause longer. */
  refusals: number;
  /** What found no room among the last offers. */
  misfit: Part | null;
  /** The ids of the demands that it has stated. */
  demands: string[];
  /** The addresses that each attempt was last given, as JSON. */
  readonly told: Map<number, string>;
  /** By component: the attempts of its instances that have ended, and why. */
  readonly restarts: Map<number, Record<"failure" | "planned", number>>;
  readonly traffic: Traffic;
  /** What monitors have answered since the last round, by attempt, and when the next is. */
  readonly observations: Map<string, Observation>;
  observeAtMs: number;
}

export function createSupervisor(driver: Driver): Supervisor {
  return {
    driver,
    notes: new Map(),
    timers: createTimers(),
    releaseTimers: createTimers(),
    releasingSinceMs: new Map(),
  };
}

export function notesOn({ notes }: Supervisor, job: number): Notes {
  return ensure(notes, job, () => ({
    askAtMs: -Infinity,
    coarseUntilMs: -Infinity,
    refusals: 0,
    misfit: null,
    demands: [],
    told: new Map(),
    restarts: new Map(),
    traffic: createTraffic(),
    observations: new Map(),
    observeAtMs: Infinity,
  }));
}
