/**
 * For `afterEach`: which pending tasks still wait for the task of the same index in another job.
 * None of it is stored, as it follows from the two jobs.
 */
import { ensure } from "../../../protocol/collections.ts";
import { hasSucceededAt } from "../settling/conditions.ts";
import { type Component, indexOf, nextWithStatus, ordinalOf } from "../state/component.ts";
import { componentOf, type Job, type LiveAttempt } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";

/** Of one component: a byte for each task, which is 1 if it waits; and how many do. */
export interface Gate {
  readonly waits: Uint8Array;
  count: number;
}

interface JobGates {
  readonly byComponent: Gate[];
  /** What they were worked out from. They are again once any of it has changed. */
  readonly basis: readonly unknown[];
}

export interface Gates {
  readonly byJob: Map<number, JobGates>;
  /** For a job, those that may have a gate on its tasks. */
  readonly followers: Map<number, Set<number>>;
}

interface Context {
  readonly table: JobTable;
  readonly gates: Gates;
}

export function createGates(): Gates {
  return { byJob: new Map(), followers: new Map() };
}

function awaitedJobs({ conditions }: Job): number[] {
  return conditions.flatMap(({ job, until, isLost }) => (until === "each" && !isLost ? job : []));
}

function basisOf({ conditions, retryKeys, components }: Job): unknown[] {
  return [conditions, retryKeys, ...components.map(({ counts }) => counts.cancelled)];
}

/** One that has just ended holds all back, until this job has caught up with it. */
function mayStart({ jobs }: JobTable, awaited: readonly number[], index: number): boolean {
  return awaited.every((id) => {
    const other = jobs.get(id);
    return other !== undefined && hasSucceededAt(other, index);
  });
}

function buildGate(table: JobTable, awaited: readonly number[], component: Component): Gate {
  const gate = { waits: new Uint8Array(component.size), count: 0 };
  let ordinal = nextWithStatus(component, "pending", 0);
  for (; ordinal < component.size; ordinal = nextWithStatus(component, "pending", ordinal + 1)) {
    if (mayStart(table, awaited, indexOf(component, ordinal))) continue;
    gate.waits[ordinal] = 1;
    gate.count += 1;
  }
  return gate;
}

/** Undefined unless the job waits for another's tasks. */
export function gateOf({ table, gates }: Context, job: Job, at: number): Gate | undefined {
  if (job.conditions.length === 0 && !gates.byJob.has(job.id)) return undefined;
  const basis = basisOf(job);
  const known = gates.byJob.get(job.id);
  if (known?.basis.every((part, i) => part === basis[i])) return known.byComponent[at];
  if (known !== undefined) dropGates(gates, job);
  const awaited = awaitedJobs(job);
  if (awaited.length === 0 || job.endedAt !== null) return undefined;
  const byComponent = job.components.map((component) => buildGate(table, awaited, component));
  // One that is only planned is not in the table.
  if (table.jobs.has(job.id)) {
    gates.byJob.set(job.id, { byComponent, basis });
    for (const id of awaited) ensure(gates.followers, id, () => new Set()).add(job.id);
  }
  return byComponent[at];
}

/** The cursors may have passed tasks that waited. */
function dropGates({ byJob }: Gates, job: Job): void {
  byJob.delete(job.id);
  for (const component of job.components) component.cursor = 0;
}

/** After an attempt has succeeded. */
export function openGates({ table, gates }: Context, other: Job, live: LiveAttempt): void {
  const followers = gates.followers.get(other.id);
  if (followers === undefined) return;
  const ended = componentOf(other, live);
  const index = indexOf(ended, live.ordinal);
  for (const id of followers) {
    const job = table.jobs.get(id);
    const known = gates.byJob.get(id);
    if (job === undefined || known === undefined) {
      followers.delete(id);
      continue;
    }
    table.touched.set(id, job);
    // All its members succeed at once.
    if (ended.spec.gang) dropGates(gates, job);
    if (ended.spec.gang || !mayStart(table, awaitedJobs(job), index)) continue;
    for (const [at, component] of job.components.entries()) {
      const gate = known.byComponent[at] as Gate;
      const ordinal = ordinalOf(component, index);
      if (ordinal === undefined || gate.waits[ordinal] === 0) continue;
      gate.waits[ordinal] = 0;
      gate.count -= 1;
      component.cursor = Math.min(component.cursor, ordinal);
    }
  }
}

export function forgetGates({ byJob, followers }: Gates, { id }: Job): void {
  byJob.delete(id);
  followers.delete(id);
}
