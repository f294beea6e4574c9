import type { TaskRef } from "../../protocol/process.ts";
import type { Claim, Grant, StepStatus } from "../../protocol/steps.ts";
import type { StepContext } from "../../statecharts/step.ts";
import { createTimers, type Timers } from "../timers.ts";
import type { Asker } from "../turn.ts";

export interface Step extends StepContext {
  state: StepStatus["state"];
  readonly id: string;
  readonly owner: TaskSteps;
  patienceMs: number;
  /** Of the last signal that was passed on. */
  serial: number;
  /** Only at the task that keeps count for its gang. */
  claim?: Claim | undefined;
  number?: number;
  grants?: Grant[];
  /** To be told of its grant. */
  waiter?: Asker | undefined;
}

/** The steps of one attempt. They outlast it until their output has been read. */
export interface TaskSteps {
  /** The attempt's. */
  readonly key: string;
  readonly ref: TaskRef;
  /** Oldest first. */
  readonly open: Map<string, Step>;
  /** Kept for as long as the attempt runs, so that no late order can start one again. */
  readonly closed: Set<string>;
  claims: number;
}

export interface Steps {
  readonly agentId: string;
  /** Only attempts that have had a step. */
  readonly byTask: Map<string, TaskSteps>;
  readonly timers: Timers<Step>;
  openCount: number;
}

export function createSteps(agentId: string): Steps {
  return { agentId, byTask: new Map(), timers: createTimers(), openCount: 0 };
}
