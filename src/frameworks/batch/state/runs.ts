/** When and where attempts ran, for timelines and usage. */
import type { Resources } from "../../../protocol/resources.ts";
import type { GpuUsage, Outcome, Pauses } from "../../../protocol/slot.ts";
import type * as view from "../../../protocol/views.ts";
import { type Component, indexOf, triesOf } from "./component.ts";
import { componentOf, type Job } from "./job.ts";
import { countRows, type Row, rowsFrom } from "./results.ts";

/** Ended attempts that the whole cluster's timeline remembers, at least. */
const RECENT_ATTEMPTS = 2000;

/** An attempt that started: when, by its agent's wall clock, and what it held and used. */
export interface Run extends Pick<view.Attempt, "component" | "index" | "attempt" | "agent"> {
  readonly resources: Resources;
  readonly startedAt: number;
  readonly pauses?: Pauses;
  readonly end?:
    | {
        readonly at: number;
        readonly outcome: Outcome;
        readonly reason: string | null;
        readonly cpuMs: number | null;
        readonly peakMemBytes: number | null;
        readonly gpu?: GpuUsage | undefined;
      }
    | undefined;
}

/** It names its job, and does not hold it, so that a finished job's memory is freed. */
export interface RecentRun extends Pick<Job, "id" | "name" | "user" | "role"> {
  readonly run: Run;
}

export function addRecent(recent: RecentRun[], { id, name, user, role }: Job, run: Run): void {
  if (recent.push({ id, name, user, role, run }) === 2 * RECENT_ATTEMPTS)
    recent.splice(0, RECENT_ATTEMPTS);
}

/** Null if it was not heard to start. */
export function runOfRow(job: Job, row: Row, resources?: Resources): Run | null {
  const [at, ordinal, , attempt, , outcome, reason, , agent, started, ended, ...rest] = row;
  const [, , cpuMs, peakKiB, , pauses, gpu] = rest;
  if (started === null) return null;
  const component = job.components[at] as Component;
  return {
    component: component.spec.name,
    index: indexOf(component, ordinal),
    attempt,
    agent: job.agents[agent]?.name ?? "",
    resources: resources ?? component.spec.resources,
    startedAt: job.submittedAt + started,
    pauses,
    end: {
      at: job.submittedAt + ended,
      outcome,
      reason,
      cpuMs,
      peakMemBytes: peakKiB === null ? null : peakKiB * 1024,
      gpu,
    },
  };
}

export function* liveRuns(job: Job): Generator<Run> {
  for (const live of job.live.values()) {
    const { ordinal, startedAt, pauses } = live;
    if (startedAt === undefined) continue;
    const component = componentOf(job, live);
    yield {
      component: component.spec.name,
      index: indexOf(component, ordinal),
      attempt: triesOf(component, ordinal).attempts + 1,
      agent: job.agents[live.agent]?.name ?? "",
      resources: live.resources ?? component.spec.resources,
      startedAt,
      pauses,
    };
  }
}

/** Of the last `count` attempts that ended, oldest first. */
export function endedRuns(job: Job, count: number): Run[] {
  const rows: (Row | null)[] = [];
  const total = countRows(job.results);
  const from = Math.max(0, total - count);
  while (from + rows.length < total) rows.push(...rowsFrom(job.results, from + rows.length));
  return rows.flatMap((row) => (row && runOfRow(job, row)) ?? []);
}
