/** The job's own side of `why` and `plan`. The master explains the demands. */
import type { Turn } from "../../../actors/turn.ts";
import { MAX_PAGE } from "../../../protocol/requests.ts";
import type * as view from "../../../protocol/views.ts";
import { describeAppWait } from "../app-views.ts";
import { demandFor } from "../placing/demands.ts";
import type { Scheduler } from "../scheduler.ts";
import {
  awaitedSiblings,
  type Component,
  demandId,
  indexOf,
  type Job,
  nextWithFate,
} from "../state/job.ts";
import { finalStateOf } from "../state/table.ts";

export function describeWait(turn: Turn, { table, work }: Scheduler, job: Job): view.Waiting {
  const reasons: view.Reason[] = [];
  const depends = (message: string): unknown => reasons.push({ code: "dependency", message });
  for (const id of job.after) {
    const state = finalStateOf(table, id);
    if (state === undefined || state === "succeeded") depends(`waits for job ${id} to succeed`);
    else depends(`would be cancelled, as job ${id} ended as ${state}`);
  }
  for (const id of job.afterAny) depends(`waits for job ${id} to end`);
  if (job.app !== undefined && reasons.length === 0)
    return describeAppWait(table, job, job.app, turn.wallMs);
  const suspended = [...job.live.values()].filter(({ phase }) => phase === "suspended").length;
  if (suspended > 0) {
    const message = `${suspended} of its tasks ${suspended === 1 ? "is" : "are"} suspended, until the work that preempted them makes room`;
    reasons.push({ code: "suspended", message });
  }
  const demands: view.Waiting["demands"] = [];
  for (const [at, component] of job.components.entries()) {
    const { name, maxRunning } = component.spec;
    if (component.counts.pending === 0 || job.after.length + job.afterAny.length > 0) continue;
    const awaited = awaitedSiblings(job, component);
    const demand = demandFor(turn, table, job, at, work.get(demandId(job, at)));
    if (awaited.length > 0) {
      depends(`component ${name} waits for ${awaited.join(", ")}`);
    } else if (demand.count === 0) {
      reasons.push({ code: "array-limit", message: `it may run only ${maxRunning} tasks at once` });
    } else {
      demands.push({ component: name, demand, indices: firstPending(component, demand.count) });
    }
  }
  return { reasons, demands };
}

function firstPending(component: Component, count: number): number[] {
  const indices: number[] = [];
  for (let ordinal = component.cursor; indices.length < Math.min(count, MAX_PAGE); ordinal += 1) {
    ordinal = nextWithFate(component, "pending", ordinal);
    indices.push(indexOf(component, ordinal));
  }
  return indices;
}
