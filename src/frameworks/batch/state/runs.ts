/** When and where attempts ran, alike for batch jobs and applications. */
import type { Stint } from "../../../protocol/assignments.ts";
import { type Component, indexOf, type Job, type Live, NO_TRIES } from "./job.ts";
import { countRows, type Row, rowsFrom } from "./results.ts";

/** Null if it was not heard to start. */
function stintOfLive(job: Job, live: Live): Stint | null {
  const { ordinal, startedAt, pauses } = live;
  if (startedAt === undefined) return null;
  const component = job.components[live.component] as Component;
  return {
    component: component.spec.name,
    index: indexOf(component, ordinal),
    attempt: (component.tries.get(ordinal) ?? NO_TRIES).attempts + 1,
    agent: job.agents[live.agent]?.name ?? "",
    resources: component.spec.resources,
    startedAt,
    pauses,
  };
}

export function stintOfRow(job: Job, row: Row): Stint | null {
  const [at, ordinal, , attempt, , outcome, reason, , agent, started, ended, ...rest] = row;
  const [, , cpuMs, peakKiB, , pauses] = rest;
  if (started === null) return null;
  const component = job.components[at] as Component;
  return {
    component: component.spec.name,
    index: indexOf(component, ordinal),
    attempt,
    agent: job.agents[agent]?.name ?? "",
    resources: component.spec.resources,
    startedAt: job.submittedAt + started,
    pauses,
    end: {
      at: job.submittedAt + ended,
      outcome,
      reason,
      cpuMs,
      peakMemBytes: peakKiB === null ? null : peakKiB * 1024,
    },
  };
}

export function* runningStints(job: Job): Generator<Stint> {
  for (const { stint } of job.app?.report?.running ?? []) if (stint !== null) yield stint;
  for (const live of job.live.values()) {
    const stint = stintOfLive(job, live);
    if (stint !== null) yield stint;
  }
}

/** Of the last `count` attempts that ended, oldest first. */
export function endedStints(job: Job, count: number): Stint[] {
  if (job.app !== undefined) return job.app.ended.slice(-count).flatMap(({ stint }) => stint ?? []);
  const rows: (Row | null)[] = [];
  const total = countRows(job.results);
  const from = Math.max(0, total - count);
  while (from + rows.length < total) rows.push(...rowsFrom(job.results, from + rows.length));
  return rows.flatMap((row) => (row && stintOfRow(job, row)) ?? []);
}
