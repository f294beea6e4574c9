/** Answers about applications: to gateways, and to the apps framework. */
import type { Asker, Turn } from "../../actors/turn.ts";
import { MAX_APP_INSTANCES } from "../../protocol/applications.ts";
import type { AppsRequest, Assignment, Report } from "../../protocol/assignments.ts";
import { type Answer, type RequestOf, refusal } from "../../protocol/requests.ts";
import { spansOf } from "../../protocol/slot.ts";
import { noteEnd, noteStart } from "./answering/statistics.ts";
import type { Reply } from "./answering/waiters.ts";
import { type App, assignmentOf, newlyEnded } from "./applications.ts";
import { commit, type Scheduler } from "./scheduler.ts";
import type { Job } from "./state/job.ts";
import { admit } from "./submitting/admission.ts";
import { TOO_MANY_INSTANCES } from "./submitting/application-check.ts";

/** In one answer. The apps framework asks again for the rest. */
const MAX_ASSIGNMENTS = 100;

function whyNoChange({ id, app, reason }: Job): Answer<never> | undefined {
  if (app === undefined) {
    return refusal("invalid", `job ${id} is no application: it was submitted with no type`);
  }
  return reason === null ? undefined : refusal("conflict", `job ${id} is being cancelled`);
}

/** Returns the refusal, if there is one. */
export function scale(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { component, count }: RequestOf<"scaleJob">,
): Answer<never> | undefined {
  const refused = whyNoChange(job);
  if (refused !== undefined) return refused;
  const { components } = job.app as App;
  const others = components.filter(({ spec }) => spec.name !== component);
  if (others.length === components.length) {
    const names = components.map(({ spec }) => spec.name).join(", ");
    return refusal("invalid", `job ${job.id} has no component ${component}, but has ${names}`);
  }
  if (components.some(({ spec }) => spec.name === component && spec.entries !== undefined)) {
    return refusal("invalid", `${component} has an instance for each entry: update its entries`);
  }
  if (others.reduce((sum, one) => sum + one.count, count) > MAX_APP_INSTANCES) {
    return refusal("invalid", TOO_MANY_INSTANCES);
  }
  commit(scheduler, { type: "scaled", job: job.id, at: turn.wallMs, component, count });
  return undefined;
}

/** For an update that has a file, or is of an application. Returns the refusal, if there is one. */
export function revise(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { spec, priority, timeLimitMs }: RequestOf<"updateJob">,
): Answer<never> | undefined {
  const refused = whyNoChange(job);
  if (refused !== undefined) return refused;
  const about = { job: job.id, at: turn.wallMs };
  if (spec !== undefined) {
    if (spec.type === undefined) return refusal("invalid", "an application's file needs a type");
    for (const key of ["name", "role"] as const) {
      if ((spec[key] ?? job[key]) === job[key]) continue;
      return refusal("invalid", `the ${key} of job ${job.id} is ${job[key]}, and cannot change`);
    }
    const whole = { ...spec, role: job.role, after: [], afterAny: [] };
    const admitted = admit(turn, scheduler, { user: job.user, key: "", spec: whole }, job);
    if ("refusal" in admitted) return admitted;
    const {
      bytes,
      spec: { components },
    } = admitted.result;
    commit(scheduler, { ...about, type: "revised", appType: spec.type, bytes, components });
  }
  priority ??= spec?.priority || undefined;
  if ((priority ?? timeLimitMs) !== undefined)
    commit(scheduler, { ...about, type: "updated", priority, timeLimitMs });
  return undefined;
}

function isNewer(report: Report, than: Report | null): boolean {
  return than === null || (report.term - than.term || report.serial - than.serial) > 0;
}

/** A watch is answered by `newsForApps`. */
export function serveApps(
  turn: Turn,
  scheduler: Scheduler,
  asker: Asker,
  request: AppsRequest,
): Reply[] {
  if (request.type === "watchApps") {
    scheduler.watcher = { asker, since: request.since, seen: request.since };
    return [];
  }
  const { report } = request;
  const { apps, revision } = scheduler.table;
  const job = apps.get(report.job);
  if (job?.app !== undefined && isNewer(report, job.app.report)) {
    const { statistics } = scheduler;
    noteStart(statistics, job, report.startedAt);
    for (const { stint } of newlyEnded(job.app, report)) {
      noteEnd(statistics, stint?.end?.outcome ?? null);
      statistics.suspensions += spansOf(stint?.pauses).length;
    }
    commit(scheduler, { type: "reported", job: report.job, at: turn.wallMs, report });
  } else {
    commit(scheduler, { type: "barrier" });
  }
  return [{ asker, answer: { result: { hasEnded: !apps.has(report.job), revision } } }];
}

export function newsForApps(scheduler: Scheduler): Reply[] {
  const { watcher, table, stall } = scheduler;
  if (watcher === null || watcher.seen >= table.revision || stall !== null) return [];
  watcher.seen = table.revision;
  const result: Assignment[] = [];
  for (const job of table.apps.values()) {
    const app = job.app as App;
    if (app.revision > watcher.since && result.push(assignmentOf(job, app)) === MAX_ASSIGNMENTS)
      break;
  }
  if (result.length === 0) return [];
  scheduler.watcher = null;
  return [{ asker: watcher.asker, answer: { result } }];
}
