/** A job as the batch framework keeps it. An array costs nothing for tasks that have not run. */

import { type ComponentSpec, type JobSpec, taskCount } from "../../../protocol/job-spec.ts";
import type { Outcome, Pauses } from "../../../protocol/slot.ts";
import type { JobState } from "../../../protocol/views.ts";
import {
  type CheckpointContext,
  type CheckpointState,
  checkpointChart,
} from "../../../statecharts/checkpoint.ts";
import { type App, createApp, stateOfApp } from "../applications.ts";
import { emptyResults, type Results } from "./results.ts";

/** What has become of a task, in the order of the codes in `Component.fates`. */
export const FATES = ["pending", "launched", "succeeded", "failed", "lost", "cancelled"] as const;
export type Fate = (typeof FATES)[number];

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
}

export const NO_TRIES: Tries = { attempts: 0, failures: 0, preemptions: 0 };

export interface End {
  readonly ordinal: number;
  readonly outcome: Outcome;
  readonly hasRun: boolean;
  readonly suspensions: number;
  readonly checkpoint: string | undefined;
  readonly ranMs: number;
}

export type Round = CheckpointContext & { state: CheckpointState };

export function newRound(members: number): Round {
  return { state: checkpointChart.initial, members, quiesced: 0, saved: 0 };
}

export function roundOf(component: Component): Round {
  component.round ??= newRound(component.size);
  return component.round;
}

/** Tasks are numbered from 0 within their component. That ordinal maps to the user's index. */
export interface Component {
  spec: ComponentSpec;
  readonly size: number;
  /** A byte for each task up to the last one touched. All later ones have the fate `rest`. */
  fates: Uint8Array;
  rest: Fate;
  /** No task before this one is pending. */
  cursor: number;
  readonly counts: Record<Fate, number>;
  readonly tries: Map<number, Tries>;
  /** Why its pending tasks were cancelled. */
  reason: string | null;
  /** A gang's members that have ended, and wait for the rest to share their fate. */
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
}

/** An attempt that was launched and has no outcome yet. */
export interface Live {
  readonly component: number;
  readonly ordinal: number;
  /** A position in `Job.agents`. */
  readonly agent: number;
  /** In the order of its spec's. */
  readonly ports?: readonly number[] | undefined;
  /** From here on, what is not journaled, as the agent tells it again. */
  phase: "queued" | "launching" | "running" | "suspended" | "quiesced";
  startedAt?: number | undefined;
  suspensions?: number | undefined;
  pauses?: Pauses;
  slot?: string | undefined;
}

export interface AgentRef {
  readonly id: string;
  readonly name: string;
  readonly host: string;
}

export function hasStarted({ phase }: Live): boolean {
  return phase !== "queued" && phase !== "launching";
}

export interface Submission {
  readonly id: number;
  readonly user: string;
  readonly key: string;
  readonly submittedAt: number;
  /** Of its packed spec. */
  readonly bytes: number;
  /** With its role, its role's defaults, and real ids in `after` and `afterAny`. */
  readonly spec: JobSpec & { readonly role: string };
}

export interface Job extends Omit<Submission, "spec" | "bytes"> {
  /** Of its latest spec. */
  bytes: number;
  readonly name: string;
  readonly role: string;
  readonly isInteractive: boolean;
  priority: number;
  startedAt: number | null;
  endedAt: number | null;
  /** Why it was cancelled. */
  reason: string | null;
  /** Those of its dependencies that are not met yet. */
  after: number[];
  afterAny: number[];
  readonly components: Component[];
  /** Attempts are numbered from 1 across the job. */
  attempts: number;
  readonly live: Map<number, Live>;
  readonly results: Results;
  readonly agents: AgentRef[];
  /** Of its latest retries, so that a repeated request is not a second one. */
  retryKeys: string[];
  /** Of a typed job. The apps framework runs it, and its `components` here never launch. */
  readonly app?: App | undefined;
}

export function createJob({ id, user, key, submittedAt, bytes, spec }: Submission): Job {
  const [first] = spec.components;
  const program = first?.script === undefined ? first?.command[0]?.split("/").at(-1) : "script";
  return {
    // Spelled out: a spread would make each job a slow dictionary of twice the size.
    id,
    user,
    key,
    submittedAt,
    bytes,
    name: spec.name ?? program ?? "",
    role: spec.role,
    isInteractive: spec.interactive === true,
    priority: spec.priority,
    startedAt: null,
    endedAt: null,
    reason: null,
    after: spec.after.map(Number),
    afterAny: spec.afterAny.map(Number),
    components: spec.components.map(createComponent),
    attempts: 0,
    live: new Map(),
    results: emptyResults(),
    agents: [],
    retryKeys: [],
    app: createApp(user, spec),
  };
}

export const NO_FATES = new Uint8Array(0);

function createComponent(spec: ComponentSpec): Component {
  const size = taskCount(spec);
  return {
    spec,
    size,
    fates: NO_FATES,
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
  };
}

export function fateOf({ fates, rest }: Component, ordinal: number): Fate {
  return ordinal < fates.length ? (FATES[fates[ordinal] as number] as Fate) : rest;
}

export function setFate(component: Component, ordinal: number, fate: Fate): void {
  const { fates, size, counts } = component;
  counts[fateOf(component, ordinal)] -= 1;
  counts[fate] += 1;
  if (ordinal >= fates.length) {
    component.fates = new Uint8Array(Math.min(size, 2 * (ordinal + 1)));
    component.fates.fill(FATES.indexOf(component.rest)).set(fates);
  }
  component.fates[ordinal] = FATES.indexOf(fate);
  if (fate === "pending") component.cursor = Math.min(component.cursor, ordinal);
}

/** Every task of the first fate gets the second. */
export function changeFates(component: Component, from: Fate, to: Fate): void {
  const { fates, counts } = component;
  const [before, after] = [FATES.indexOf(from), FATES.indexOf(to)];
  for (let at = fates.indexOf(before); at >= 0; at = fates.indexOf(before, at + 1))
    fates[at] = after;
  if (component.rest === from) component.rest = to;
  counts[to] += counts[from];
  counts[from] = 0;
  component.cursor = 0;
}

/** The first task from `ordinal` on with that fate, or `size` if there is none. */
export function nextWithFate(component: Component, fate: Fate, ordinal: number): number {
  const { fates, rest, size } = component;
  const found = fates.indexOf(FATES.indexOf(fate), ordinal);
  if (found >= 0) return found;
  return rest === fate ? Math.min(size, Math.max(ordinal, fates.length)) : size;
}

export function isOver({ counts }: Component): boolean {
  return counts.pending + counts.launched === 0;
}

export function hasSucceeded({ counts, size }: Component): boolean {
  return counts.succeeded === size;
}

export function sibling(job: Job, name: string): Component {
  return job.components.find(({ spec }) => spec.name === name) as Component;
}

/** The siblings that must end before this component may start. */
export function awaitedSiblings(job: Job, { spec }: Component): string[] {
  if (job.components.length === 1) return [];
  return [
    ...spec.after.filter((name) => !hasSucceeded(sibling(job, name))),
    ...spec.afterAny.filter((name) => !isOver(sibling(job, name))),
  ];
}

export function hasEnded(job: Job): boolean {
  if (job.app === undefined) return job.components.every(isOver);
  const state = stateOf(job);
  return state !== "pending" && state !== "running";
}

export function stateOf(job: Job): JobState {
  if (job.app !== undefined) return stateOfApp(job, job.app);
  const { components, live } = job;
  if (components.every(isOver)) {
    if (components.every(hasSucceeded)) return "succeeded";
    const hasFailed = components.some(({ counts }) => counts.failed + counts.lost > 0);
    return hasFailed && job.reason === null ? "failed" : "cancelled";
  }
  if (components.some(({ counts, size }) => counts.pending + counts.launched < size))
    return "running";
  for (const attempt of live.values()) if (hasStarted(attempt)) return "running";
  return "pending";
}

export function indexOf({ spec }: Component, ordinal: number): number {
  for (const [first, last, step] of spec.indices) {
    const length = Math.floor((last - first) / step) + 1;
    if (ordinal < length) return first + ordinal * step;
    ordinal -= length;
  }
  throw new Error("no such task");
}

export function ordinalOf({ spec }: Component, index: number): number | undefined {
  let before = 0;
  for (const [first, last, step] of spec.indices) {
    if (index >= first && index <= last && (index - first) % step === 0)
      return before + (index - first) / step;
    before += Math.floor((last - first) / step) + 1;
  }
  return undefined;
}

/** The id by which the master and agents know an attempt. */
export function attemptId(job: Pick<Job, "id">, attempt: number): string {
  return `${job.id}.${attempt}`;
}

export function parseId(id: string): [job: number, part: number] {
  const dot = id.indexOf(".");
  return [Number(id.slice(0, dot)), Number(id.slice(dot + 1))];
}

export function demandId(job: Pick<Job, "id">, component: number): string {
  return `${job.id}.${component}`;
}
