/** What a user may change in a job that has not ended. Each returns the refusal, if there is one. */

import { settingsOfRole } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { MAX_APP_INSTANCES } from "../../../protocol/applications.ts";
import { hasShare } from "../../../protocol/gpu-room.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import { notesOn } from "../applications/supervisor.ts";
import { retimeAttempts } from "../placing/demands.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { beginTimeOf, isApplication, type Job } from "../state/job.ts";
import { timeLimitProblem } from "./admission.ts";
import { TOO_MANY_INSTANCES } from "./application-check.ts";
import { isChangeable, revise, whyNoChange } from "./rollouts.ts";
import { secretProblem } from "./secrets.ts";
import { findScattered } from "./volumes.ts";

/** So that releasing a whole queue does not silence the scheduler. */
const MAX_RELEASED_AT_ONCE = 2000;

type Refused = Answer<never> | undefined;

export function setHold(turn: Turn, scheduler: Scheduler, job: Job, isOnHold: boolean): void {
  if (job.isOnHold !== isOnHold)
    commit(scheduler, { type: "held", job: job.id, at: turn.wallMs, isOnHold });
}

/** Returns how many. */
export function releaseSome(
  turn: Turn,
  scheduler: Scheduler,
  { only }: RequestOf<"releaseJobs">,
): number {
  let released = 0;
  for (const job of scheduler.table.jobs.values()) {
    const isLeft = only && (job.user !== only.user || !only.roles.includes(job.role));
    if (!job.isOnHold || isLeft || secretProblem(scheduler.table.secrets, job)) continue;
    setHold(turn, scheduler, job, false);
    if (++released === MAX_RELEASED_AT_ONCE) break;
  }
  return released;
}

export function scale(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { component, count }: RequestOf<"scaleJob">,
): Refused {
  if (!isChangeable(job)) return whyNoChange(job);
  const components = job.components.filter(({ replicas }) => !replicas.isRemoved);
  const scaled = components.find(({ spec }) => spec.name === component);
  if (scaled === undefined) {
    const names = components.map(({ spec }) => spec.name).join(", ");
    return refusal("invalid", `job ${job.id} has no component ${component}, but has ${names}`);
  }
  if (scaled.spec.entries !== undefined)
    return refusal("invalid", `${component} has an instance for each entry: update its entries`);
  const before = components.reduce((sum, { replicas }) => sum + replicas.wanted, 0);
  if (before - scaled.replicas.wanted + count > MAX_APP_INSTANCES)
    return refusal("invalid", TOO_MANY_INSTANCES);
  const scattered = findScattered(scheduler.table, job.user, scaled.spec, count);
  if (scattered !== undefined) return refusal("conflict", scattered);
  commit(scheduler, { type: "scaled", job: job.id, at: turn.wallMs, component, count });
  notesOn(scheduler.supervisor, job.id).askAtMs = -Infinity;
  return undefined;
}

type Change = Omit<RequestOf<"updateJob">, "type" | "user" | "job">;

export function whyNoUpdate({ driver }: Scheduler, job: Job, change: Change): Refused {
  const { timeLimitMs, resources, maxRunning, name, begin } = change;
  const problem = timeLimitProblem(job.role, settingsOfRole(driver, job.role), timeLimitMs);
  if (problem !== undefined) return refusal("invalid", problem);
  if (resources?.cpus === 0) return refusal("invalid", "a task needs some CPU");
  if (resources && hasShare(resources) && job.components.some(({ spec }) => spec.spread))
    return refusal("invalid", "GPUs must be whole for ranks that spread over agents");
  if (isApplication(job) && (resources || maxRunning !== undefined || name))
    return refusal("invalid", `job ${job.id} is an application: update it with a job file`);
  if (isApplication(job) && begin && job.attempts > 0)
    return refusal("conflict", `job ${job.id} has begun`);
  return undefined;
}

export function update(turn: Turn, scheduler: Scheduler, job: Job, change: Change): Refused {
  const { spec, inherited, priority = spec?.priority || undefined, begin } = change;
  const refused =
    whyNoUpdate(scheduler, job, change) ?? (spec && revise(turn, scheduler, job, spec, inherited));
  if (refused !== undefined) return refused;
  const { timeLimitMs, resources, maxRunning, name } = change;
  commit(scheduler, {
    ...{ type: "updated", job: job.id, at: turn.wallMs },
    ...{ priority, timeLimitMs, resources, maxRunning, name },
    beginAt: begin && beginTimeOf(begin, turn.wallMs),
  });
  retimeAttempts(isApplication(job) ? scheduler.supervisor.driver : scheduler.driver, job);
  return undefined;
}
