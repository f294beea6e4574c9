/** A component and the status of its tasks. An array costs nothing for tasks that have not run. */
import { indexAt, ordinalIn } from "../../../protocol/indices.ts";
import { type ComponentSpec, taskCount } from "../../../protocol/job-spec.ts";
import type { Outcome } from "../../../protocol/slot.ts";
import { advance } from "../../../statecharts/chart.ts";
import {
  type CheckpointContext,
  type CheckpointState,
  checkpointChart,
} from "../../../statecharts/checkpoint.ts";
import {
  type TaskStatus,
  type TaskStatusEvent,
  taskStatusChart,
} from "../../../statecharts/task-status.ts";
import { createInstance, type Replicas } from "./application.ts";
import type { Measurements } from "./measurements.ts";

/** In the order of the codes in `Component.statuses`, which are stored. */
export const STATUSES = [
  "pending",
  "launched",
  "succeeded",
  "failed",
  "lost",
  "cancelled",
] as const;
export const NO_STATUSES = new Uint8Array(0);

export type TaskOrder = "cancel" | "requeue";

/** A task's past, kept from its first setback until it succeeds. */
export interface Tries {
  readonly attempts: number;
  /** Those that spend a retry. */
  readonly failures: number;
  readonly preemptions: number;
  /** The one in force. */
  readonly checkpoint?: string | undefined;
  /** How long the attempts that led up to that ran. It counts against the time limit. */
  readonly spentMs?: number | undefined;
  /** What its user has asked for. A requeue is kept until it has stopped, a cancel until a retry. */
  readonly order?: TaskOrder | undefined;
}

const NO_TRIES: Tries = { attempts: 0, failures: 0, preemptions: 0 };

/** The end of an attempt whose task is yet to be judged. */
export interface End {
  readonly ordinal: number;
  readonly outcome: Outcome;
  readonly hasRun: boolean;
  readonly suspensions: number;
  readonly checkpoint?: string | undefined;
  readonly ranMs: number;
}

export type Round = CheckpointContext & { state: CheckpointState };

/** Tasks are numbered from 0 within their component. That ordinal maps to the user's index. */
export interface Component {
  spec: ComponentSpec;
  size: number;
  /** A byte for each task up to the last one touched. All later ones have the status `rest`. */
  statuses: Uint8Array;
  rest: TaskStatus;
  /** No task before this one is pending, but for retries that wait: see setbacks.ts. */
  cursor: number;
  readonly counts: Record<TaskStatus, number>;
  readonly tries: Map<number, Tries>;
  /** Why its pending tasks were cancelled. */
  reason: string | null;
  /** A gang's members that have ended, and wait to be judged with the rest. */
  gangEnds: End[];
  /** The checkpoint that this run of its gang is taking. */
  round: Round | null;
  /** Some task goes on from a container's dump, which not every agent can restore. */
  hasDumps: boolean;
  /** Pending tasks that were preempted, since when, and what preemption has cost it so far. */
  displaced: number;
  displacedAt: number;
  preemptions: number;
  preemptedMs: number;
  /** Its time limit was changed, perhaps while tasks ran. */
  isRetimed: boolean;
  most?: Measurements | undefined;
  /** Only in an application. */
  readonly replicas: Replicas | undefined;
}

export type AppComponent = Component & { readonly replicas: Replicas };

export function createComponent(spec: ComponentSpec, replicas?: Replicas): Component {
  // How many tasks a gang that spreads has is settled each time that it is launched.
  const size = replicas ? 0 : spec.spread ? 1 : taskCount(spec);
  return {
    spec,
    size,
    statuses: NO_STATUSES,
    rest: "pending",
    cursor: 0,
    counts: { pending: size, launched: 0, succeeded: 0, failed: 0, lost: 0, cancelled: 0 },
    tries: new Map(),
    reason: null,
    gangEnds: [],
    round: null,
    hasDumps: false,
    displaced: 0,
    displacedAt: 0,
    preemptions: 0,
    preemptedMs: 0,
    isRetimed: false,
    most: undefined,
    replicas,
  };
}

/** `at` is its position in its job. */
export function createAppComponent(spec: ComponentSpec, at: number, version = 0): AppComponent {
  const replicas = {
    wanted: taskCount(spec),
    isRemoved: false,
    version,
    former: [],
    instances: [],
    successor: null,
  };
  const component = createComponent(spec, replicas) as AppComponent;
  resize(component, at);
  return component;
}

/** Adds the instances that are wanted, and forgets those at the end that are not and have ended. */
export function resize(component: AppComponent, at: number): void {
  const { instances, wanted, version } = component.replicas;
  const isAwaited = instances.length === 0;
  while (instances.length < wanted)
    instances.push({ ...createInstance(at, instances.length, version), isAwaited });
  const needed = Math.max(wanted, (component.replicas.successor?.ordinal ?? -1) + 1);
  while (instances.length > needed && instances.at(-1)?.state === "ended") {
    instances.pop();
    component.tries.delete(instances.length);
  }
  if (instances.length === component.size) return;
  const kept = (ordinal: number): TaskStatus =>
    ordinal < component.size ? statusOf(component, ordinal) : "pending";
  setStatuses(component, [...instances.keys()].map(kept));
}

/** For a gang that spreads, while all of it is pending. */
export function regroup(component: Component, size: number): void {
  const tries = component.tries.get(0);
  component.tries.clear();
  setStatuses(component, Array<TaskStatus>(size).fill("pending"));
  component.displaced = Math.min(component.displaced, 1) * size;
  for (let ordinal = 0; tries && ordinal < size; ordinal += 1) component.tries.set(ordinal, tries);
}

export function setStatuses(component: Component, statuses: readonly TaskStatus[]): void {
  component.size = statuses.length;
  component.statuses = Uint8Array.from(statuses, (status) => STATUSES.indexOf(status));
  component.cursor = 0;
  for (const status of STATUSES)
    component.counts[status] = statuses.filter((one) => one === status).length;
}

export function statusOf({ statuses, rest }: Component, ordinal: number): TaskStatus {
  return ordinal < statuses.length ? (STATUSES[statuses[ordinal] as number] as TaskStatus) : rest;
}

function nextStatus(state: TaskStatus, type: TaskStatusEvent["type"], runsAgain = false) {
  const task = { state, runsAgain };
  advance(taskStatusChart, task, { type });
  return task.state;
}

/** Moves one task by its chart, and returns its new status. */
export function moveTask(
  component: Component,
  ordinal: number,
  event: TaskStatusEvent["type"],
  runsAgain = false,
): TaskStatus {
  const { statuses, size, counts } = component;
  const before = statusOf(component, ordinal);
  const status = nextStatus(before, event, runsAgain);
  counts[before] -= 1;
  counts[status] += 1;
  if (ordinal >= statuses.length) {
    component.statuses = new Uint8Array(Math.min(size, 2 * (ordinal + 1)));
    component.statuses.fill(STATUSES.indexOf(component.rest)).set(statuses);
  }
  component.statuses[ordinal] = STATUSES.indexOf(status);
  if (status === "pending") component.cursor = Math.min(component.cursor, ordinal);
  return status;
}

/** Moves every task of one status at once. */
export function moveTasks(component: Component, from: TaskStatus, event: "cancel" | "retry"): void {
  const { statuses, counts } = component;
  const to = nextStatus(from, event);
  const [before, after, count] = [STATUSES.indexOf(from), STATUSES.indexOf(to), counts[from]];
  for (let at = statuses.indexOf(before); at >= 0; at = statuses.indexOf(before, at + 1))
    statuses[at] = after;
  if (component.rest === from) component.rest = to;
  counts[from] = 0;
  counts[to] += count;
  component.cursor = 0;
}

/** The first task from `ordinal` on with that status, or `size` if there is none. */
export function nextWithStatus(component: Component, status: TaskStatus, ordinal: number): number {
  const { statuses, rest, size } = component;
  const found = statuses.indexOf(STATUSES.indexOf(status), ordinal);
  if (found >= 0) return found;
  return rest === status ? Math.min(size, Math.max(ordinal, statuses.length)) : size;
}

export function triesOf({ tries }: Component, ordinal: number): Tries {
  return tries.get(ordinal) ?? NO_TRIES;
}

/** What a task runs. An instance may be of an earlier version than its component. */
export function specOf(component: Component, ordinal: number): ComponentSpec {
  return specAt(component, component.replicas?.instances[ordinal]?.version);
}

export function specAt({ spec, replicas }: Component, version: number | undefined): ComponentSpec {
  return replicas?.former.find((one) => one.version === version)?.spec ?? spec;
}

export function isOver({ counts }: Component): boolean {
  return counts.pending + counts.launched === 0;
}

export function hasSucceeded({ counts, size }: Component): boolean {
  return counts.succeeded === size;
}

export function newRound(members: number): Round {
  return { state: checkpointChart.initial, members, quiesced: 0, saved: 0 };
}

export function roundOf(component: Component): Round {
  component.round ??= newRound(component.size);
  return component.round;
}

export function indexOf({ spec, replicas }: Component, ordinal: number): number {
  if (replicas) return ordinal;
  const index = indexAt(spec.indices, ordinal);
  if (index === undefined) throw new Error("no such task");
  return index;
}

export function ordinalOf({ spec, size, replicas }: Component, index: number): number | undefined {
  if (replicas || spec.spread) return index < size ? index : undefined;
  return ordinalIn(spec.indices, index);
}
