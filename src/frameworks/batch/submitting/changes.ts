/** What a user may change in a job that has not ended. Each returns the refusal, if there is one. */

import type { Turn } from "../../../actors/turn.ts";
import { MAX_APP_INSTANCES } from "../../../protocol/applications.ts";
import type { JobSpec } from "../../../protocol/job-spec.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import { notesOn } from "../applications/supervisor.ts";
import { retimeAttempts } from "../placing/demands.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { isApplication, type Job } from "../state/job.ts";
import { admit, timeLimitProblem } from "./admission.ts";
import { TOO_MANY_INSTANCES } from "./application-check.ts";

/** Those that updates have removed count too, as ended attempts refer to them. */
const MAX_COMPONENTS_EVER = 1000;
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
    if (!job.isOnHold || isLeft) continue;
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
  if (!isApplication(job) || job.reason !== null) return whyNoChange(job);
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
  commit(scheduler, { type: "scaled", job: job.id, at: turn.wallMs, component, count });
  notesOn(scheduler.supervisor, job.id).askAtMs = -Infinity;
  return undefined;
}

export function update(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { spec, priority = spec?.priority || undefined, timeLimitMs }: RequestOf<"updateJob">,
): Refused {
  const problem = timeLimitProblem(job.role, scheduler.driver.roles.get(job.role), timeLimitMs);
  if (problem !== undefined) return refusal("invalid", problem);
  const refused = spec && revise(turn, scheduler, job, spec);
  if (refused !== undefined) return refused;
  commit(scheduler, { type: "updated", job: job.id, at: turn.wallMs, priority, timeLimitMs });
  retimeAttempts(isApplication(job) ? scheduler.supervisor.driver : scheduler.driver, job);
  return undefined;
}

function revise(turn: Turn, scheduler: Scheduler, job: Job, spec: JobSpec): Refused {
  if (!isApplication(job) || job.reason !== null) return whyNoChange(job);
  if (spec.type === undefined) return refusal("invalid", "an application's file needs a type");
  for (const key of ["name", "role"] as const) {
    if ((spec[key] ?? job[key]) === job[key]) continue;
    return refusal("invalid", `the ${key} of job ${job.id} is ${job[key]}, and cannot change`);
  }
  if (`${spec.notify ?? job.notify}` !== `${job.notify}`)
    return refusal("invalid", `what job ${job.id} notifies of cannot change`);
  const all = [...job.components.map((one) => one.spec), ...spec.components];
  if (new Set(all.map(({ name }) => name)).size > MAX_COMPONENTS_EVER) {
    const limit = `at most ${MAX_COMPONENTS_EVER} components over all its updates`;
    return refusal("full", `an application may have ${limit}: submit it anew`);
  }
  const whole = { ...spec, role: job.role, after: [], afterAny: [] };
  const admitted = admit(turn, scheduler, { user: job.user, key: "", spec: whole }, job);
  if ("refusal" in admitted) return admitted;
  const {
    bytes,
    spec: { components },
  } = admitted.result;
  const about = { job: job.id, at: turn.wallMs };
  commit(scheduler, { type: "revised", ...about, appType: spec.type, bytes, components });
  notesOn(scheduler.supervisor, job.id).askAtMs = -Infinity;
  return undefined;
}

function whyNoChange(job: Job): Answer<never> {
  return isApplication(job)
    ? refusal("conflict", `job ${job.id} is being cancelled`)
    : refusal("invalid", `job ${job.id} is no application: it was submitted with no type`);
}
