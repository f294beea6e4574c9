/** The job's own side of `why` and `plan`. The master explains the demands. */

import { settingsOfRole } from "../../../actors/framework/driver.ts";
import { nextAtMs } from "../../../actors/timers.ts";
import type { Turn } from "../../../actors/turn.ts";
import { APPS_ID } from "../../../protocol/address.ts";
import { MAX_PAGE } from "../../../protocol/requests.ts";
import { describe } from "../../../protocol/resources.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { demandOfGroup, groupsToPlace } from "../applications/offers.ts";
import { demandFor, startable } from "../placing/demands.ts";
import { type Gate, gateOf } from "../placing/gates.ts";
import type { Scheduler } from "../scheduler.ts";
import { progressOf } from "../settling/conditions.ts";
import { type Component, indexOf, nextWithStatus } from "../state/component.ts";
import { unmetDependencies } from "../state/dependencies.ts";
import { type AppJob, demandId, isApplication, isDeferred, type Job } from "../state/job.ts";
import { type Setbacks, unfitAgents, unpaused } from "../state/setbacks.ts";
import { finalStateOf } from "../state/table.ts";
import { secretProblem } from "../submitting/secrets.ts";
import { reasonsOfInstances, reasonsOfRollout } from "./instances.ts";
import { reasonsOfLoans } from "./loans.ts";
import { reasonsOfSilence } from "./silence.ts";

export function describeWait(turn: Turn, scheduler: Scheduler, job: Job): view.Waiting {
  const { table } = scheduler;
  const reasons: view.Reason[] = [];
  const depends = (message: string): unknown => reasons.push({ code: "dependency", message });
  if (job.isOnHold && job.reason === null) {
    const until = job.id === 0 ? "it is released" : `\`allot job release ${job.id}\``;
    reasons.push({ code: "on-hold", message: `is on hold, and starts no task until ${until}` });
    const problem = secretProblem(table.secrets, job);
    if (problem) reasons.push({ code: "on-hold", message: `cannot be released, as ${problem}` });
  }
  for (const id of job.after) {
    const state = finalStateOf(table, id);
    if (state === undefined || state === "succeeded") depends(`waits for job ${id} to succeed`);
    else depends(`would be cancelled, as job ${id} ended as ${state}`);
  }
  for (const id of job.afterAny) depends(`waits for job ${id} to end`);
  for (const condition of job.conditions) {
    if (condition.isLost || condition.until === "each") continue;
    const { job: id, until } = condition;
    if (progressOf(table, job, condition) === "lost")
      depends(`would be cancelled, as job ${id} ended as ${finalStateOf(table, id)}`);
    else depends(`waits for job ${id} to ${until === "start" ? "start" : "fail"}`);
  }
  if (job.beginAt !== undefined && job.reason === null)
    reasons.push({ code: "begin", message: `may not begin before ${isoTime(job.beginAt)}` });

  const suspended = [...job.live.values()].filter(
    ({ phase, loan }) => phase === "suspended" && !loan,
  ).length;
  if (suspended > 0) {
    const message = `${suspended} of its tasks ${suspended === 1 ? "is" : "are"} suspended, until the work that preempted them makes room`;
    reasons.push({ code: "suspended", message });
  }
  reasons.push(...reasonsOfLoans(job));
  reasons.push(...reasonsOfSilence(scheduler, job));
  if (isApplication(job)) return describeApplicationWait(turn, scheduler, job, reasons);
  const demands: view.Waiting["demands"] = [];
  for (const [at, component] of job.components.entries()) {
    const { name, maxRunning } = component.spec;
    if (component.counts.pending === 0 || job.isOnHold || isDeferred(job)) continue;
    const awaited = unmetDependencies(job, component.spec).map((one) => one.name);
    const demand = demandFor(turn, scheduler, job, at);
    const setbacks = scheduler.setbacks.get(demandId(job, at));
    reasons.push(...reasonsOfSetbacks(turn, component, setbacks));
    const gate = gateOf(scheduler, job, at);
    if (gate?.count) {
      const ids = job.conditions.map((one) => one.job).join(", ");
      depends(`${gate.count} of its tasks wait for those of the same index in job ${ids}`);
    }
    if (awaited.length > 0) {
      depends(`component ${name} waits for ${awaited.join(", ")}`);
    } else if (startable(scheduler, job, at) === 0) {
    } else if (demand.count === 0) {
      reasons.push({ code: "array-limit", message: `it may run only ${maxRunning} tasks at once` });
    } else {
      demands.push({
        component: name,
        demand,
        indices: firstPending(component, demand.count, gate),
      });
    }
  }
  return { reasons, demands };
}

/** Everyone may ask why, so this has the code of a failure's reason, and not its message. */
function reasonsOfSetbacks(
  { nowMs }: Turn,
  component: Component,
  setbacks: Setbacks | undefined,
): view.Reason[] {
  if (setbacks === undefined) return [];
  const reasons: view.Reason[] = [];
  const { name } = component.spec;
  const [first, ...others] = unfitAgents(setbacks, nowMs);
  if (first !== undefined) {
    const where = others.length === 0 ? first : `${first} and ${others.length} more`;
    const message = `${name} could not start on ${where} (${setbacks.cause}), and waits for another agent`;
    reasons.push({ code: "failed-start", message });
  }
  const paused = component.counts.pending - unpaused(setbacks, component);
  if (paused > 0) {
    const seconds = Math.max(0, Math.ceil((nextAtMs(setbacks.paused) - nowMs) / 1000));
    const message = `${paused} of its tasks failed, and the next retry is in ${seconds} s`;
    reasons.push({ code: "back-off", message });
  }
  return reasons;
}

function firstPending(component: Component, count: number, gate: Gate | undefined): number[] {
  if (component.spec.spread) return Array.from({ length: Math.min(count, MAX_PAGE) }, (_, n) => n);
  const indices: number[] = [];
  for (let ordinal = 0; indices.length < Math.min(count, MAX_PAGE); ordinal += 1) {
    ordinal = nextWithStatus(component, "pending", ordinal);
    if (!gate?.waits[ordinal]) indices.push(indexOf(component, ordinal));
  }
  return indices;
}

/** It has one demand, and the gateway places its layout on what the master would offer for that. */
function describeApplicationWait(
  turn: Turn,
  scheduler: Scheduler,
  job: AppJob,
  reasons: view.Reason[],
): view.Waiting {
  const { supervisor, driver, setbacks } = scheduler;
  if (job.reason !== null) return { reasons: [], demands: [] };
  const { refusals = 0, misfit = null } = supervisor.notes.get(job.id) ?? {};
  // Its role's limit can be lowered, or used up, between an offer and its accept.
  if (refusals > 1) {
    const limit = settingsOfRole(driver, job.role)?.limit;
    const hint = limit
      ? `: all of it must fit in the limit of role ${job.role}, ${describe(limit)}`
      : "";
    reasons.push({
      code: "refused",
      message: `its last ${refusals} placements were refused${hint}`,
    });
  }
  for (const component of job.components)
    reasons.push(...reasonsOfInstances(scheduler, job, component));
  reasons.push(...reasonsOfRollout(job));
  for (const [at, component] of job.components.entries())
    if (component.counts.pending > 0)
      reasons.push(...reasonsOfSetbacks(turn, component, setbacks.get(demandId(job, at))));
  const sight = { turn, scheduler, job };
  const [group] = groupsToPlace(sight);
  if (group === undefined) return { reasons, demands: [] };
  const { layout } = group;
  const demands = [{ component: "", demand: demandOfGroup(sight, group, misfit), indices: [] }];
  return { framework: APPS_ID, reasons, demands, layout };
}
