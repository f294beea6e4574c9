/** Typed jobs in the table: what their users want, and what the apps framework has last said. */
import type { AppType, Inference } from "../../protocol/applications.ts";
import type {
  AppAttempt,
  AppComponent,
  Assignment,
  Report,
  Retry,
} from "../../protocol/assignments.ts";
import { keepNewest } from "../../protocol/collections.ts";
import { type ComponentSpec, type JobSpec, taskCount } from "../../protocol/job-spec.ts";
import type * as view from "../../protocol/views.ts";
import { nameOf } from "../apps/application.ts";
import { isSameData } from "../apps/programs.ts";
import type { Job } from "./state/job.ts";
import { addLoad } from "./state/load.ts";
import type { JobTable } from "./state/table.ts";

/** Of each application. Older attempts are forgotten, and `logs` no longer finds their output. */
const MAX_ENDED_ATTEMPTS = 5000;
const MAX_VERDICTS = 10_000;

export interface App {
  type: AppType;
  /** Its user and the name that it was given, under which its verdict is remembered. */
  readonly verdictKey: string | null;
  components: readonly AppComponent[];
  /** Counts its updates. */
  version: number;
  /** Zero until it may run. */
  revision: number;
  verdict: Inference | null;
  /** Null until the apps framework has taken it. Until then, nothing of it runs. */
  report: Report | null;
  ended: readonly AppAttempt[];
  /** How many ended before those. */
  endedBefore: number;
  isRetimed: boolean;
  retries: readonly Retry[];
  remains: Uint8Array | undefined;
}

export type AppRecord =
  | { readonly type: "scaled"; readonly component: string; readonly count: number }
  | {
      readonly type: "revised";
      readonly appType: AppType;
      readonly bytes: number;
      readonly components: readonly ComponentSpec[];
    }
  | { readonly type: "reported"; readonly report: Report };

export function createApp(user: string, { type, name, components }: JobSpec): App | undefined {
  if (type === undefined) return undefined;
  return {
    type,
    verdictKey: name === undefined ? null : JSON.stringify([user, name]),
    components: components.map((spec) => ({ spec, count: taskCount(spec), version: 0 })),
    version: 0,
    revision: 0,
    verdict: null,
    report: null,
    ended: [],
    endedBefore: 0,
    isRetimed: false,
    retries: [],
    remains: undefined,
  };
}

/** An end counts only if it was reached with the latest spec, which may have more to run. */
export function stateOfApp({ reason, startedAt }: Job, { report, revision }: App): view.JobState {
  if (report === null) return reason === null ? "pending" : "cancelled";
  if (report.outcome !== null && report.revision === revision) return report.outcome;
  return startedAt === null ? "pending" : "running";
}

export function changeApp(table: JobTable, job: Job, app: App, record: AppRecord): void {
  if (record.type === "scaled") {
    const { component, count } = record;
    app.components = app.components.map((one) =>
      one.spec.name === component ? { ...one, count } : one,
    );
  } else if (record.type === "revised") {
    addLoad(table.loads, job, -1);
    job.bytes = record.bytes;
    addLoad(table.loads, job, 1);
    app.type = record.appType;
    app.version += 1;
    app.components = record.components.map((spec) => ({
      spec,
      count: taskCount(spec),
      version: app.version,
    }));
  } else {
    takeReport(table, job, app, record.report);
  }
}

/** Its versions stay as they are, so that nothing rolls. */
export function retimeApp(app: App, timeLimitMs: number): void {
  app.isRetimed = true;
  app.components = app.components.map((one) => ({ ...one, spec: { ...one.spec, timeLimitMs } }));
}

/** As for a batch job: those that failed, or named ones that did not succeed. */
export function retryableInstances(
  { report }: App,
  indices: readonly number[] | undefined,
): view.Task[] {
  const named = indices && new Set(indices);
  return (report?.tasks ?? []).filter(({ state, index }) => {
    const hasFailed = state === "failed" || state === "lost";
    return named ? named.has(index) && (hasFailed || state === "cancelled") : hasFailed;
  });
}

/** It must be published next. */
export function retryApp(table: JobTable, app: App, indices: readonly number[] | undefined): void {
  const revision = table.revision + 1;
  const fresh = retryableInstances(app, indices).map(({ component, index }) => ({
    component,
    index,
    revision,
  }));
  const unheard = app.retries.filter((retry) => retry.revision > (app.report?.revision ?? 0));
  app.retries = [
    ...new Map([...unheard, ...fresh].map((retry) => [nameOf(retry), retry])).values(),
  ];
  app.remains = app.report?.remains ?? app.remains;
}

/** Those of a report's ended attempts that no earlier report has brought. */
export function newlyEnded(app: App, { ended, endedBefore }: Report): AppAttempt[] {
  return ended.slice(Math.max(0, app.endedBefore + app.ended.length - endedBefore));
}

function takeReport(table: JobTable, job: Job, app: App, report: Report): void {
  const { ended, endedBefore, inferred, startedAt } = report;
  const known = app.endedBefore + app.ended.length;
  const all = [...app.ended, ...newlyEnded(app, report)];
  app.ended = all.slice(-MAX_ENDED_ATTEMPTS);
  app.endedBefore = Math.max(known, endedBefore + ended.length) - app.ended.length;
  app.report = { ...report, ended: [] };
  job.startedAt = startedAt;
  if (app.verdictKey === null || !inferred?.type || isSameData(inferred, app.verdict)) return;
  const evidence = `remembered from job ${job.id}: ${inferred.evidence}`;
  table.verdicts.delete(app.verdictKey);
  table.verdicts.set(app.verdictKey, { ...inferred, evidence });
  keepNewest(table.verdicts, MAX_VERDICTS);
}

export function verdictFor({ verdicts }: JobTable, { type, verdictKey }: App): Inference | null {
  return (type === "auto" && verdictKey !== null && verdicts.get(verdictKey)) || null;
}

/** Puts it among the news for the apps framework, once the jobs that it waits for allow. */
export function publish(table: JobTable, job: Job, app: App): void {
  if (job.after.length + job.afterAny.length > 0) return;
  if (app.revision === 0) app.verdict = verdictFor(table, app);
  app.revision = ++table.revision;
  table.apps.delete(job.id);
  table.apps.set(job.id, job);
}

export function assignmentOf(job: Job, app: App): Assignment {
  const { id, user, role, priority, submittedAt, reason } = job;
  const { revision, type, verdict, components, isRetimed, retries, remains } = app;
  const about = { job: id, user, role, priority, submittedAt };
  return {
    ...about,
    revision,
    type,
    verdict,
    components,
    isCancelled: reason !== null,
    isRetimed,
    retries,
    remains,
  };
}
