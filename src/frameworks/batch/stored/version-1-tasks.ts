/** Part of the upgrade from version 1: an application's instances become the tasks of its job. */

import { unpack } from "../../../protocol/codec.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { TaskStatus } from "../../../statecharts/task-status.ts";
import { cancel } from "../settling/endings.ts";
import { createInstance, firstVersion, type Instance } from "../state/application.ts";
import {
  type AppComponent,
  createAppComponent,
  resize,
  setStatuses,
  specAt,
} from "../state/component.ts";
import { type AppJob, DEPENDENCY_FAILED, type Job, noteAgent, parseId } from "../state/job.ts";
import { PAUSES_AT, type Row } from "../state/results.ts";
import {
  endedAppFormat,
  type OldApp,
  type OldAttempt,
  type OldInstance,
  type OldState,
} from "./version-1-format.ts";

/** What the two schedulers had told each other of one application. */
export type Exchange = Pick<
  OldApp,
  "revision" | "report" | "ended" | "endedBefore" | "retries" | "remains"
>;

export function nameOf({ component, index }: { component: string; index: number }): string {
  return `${component}[${index}]`;
}

export function toApplication(job: Job, app: OldApp): AppJob {
  const { type, verdictKey, version, report, verdict, isRetimed } = app;
  const components = app.components.map(({ spec, count, version }, at) => {
    const component = createAppComponent(spec, at, version);
    component.replicas.wanted = count;
    return Object.assign(component, { isRetimed });
  });
  const inferred = report?.inferred ?? verdict;
  return {
    ...job,
    components,
    application: {
      ...firstVersion(),
      type,
      verdictKey,
      version,
      label: version + 1,
      inferred,
      hasEnded: false,
    },
  };
}

/** Replaces all that the job says of its tasks and attempts. `journaled` is from the apps journal. */
export function restoreTasks(job: AppJob, exchange: Exchange, journaled?: OldState): void {
  const packed = exchange.report?.remains ?? exchange.remains;
  const hasSucceeded = journaled === undefined && exchange.report?.outcome === "succeeded";
  const state = hasSucceeded
    ? undefined
    : (journaled ?? (packed && endedAppFormat.readVersion(1, unpack(packed))));
  const instances = state?.instances ?? (hasSucceeded ? successes(job, exchange) : []);
  const retries = exchange.retries.filter(
    (one) => one.revision > (state?.progress.retriedRevision ?? 0),
  );
  const retried = new Set(retries.map(nameOf));
  for (const { replicas } of job.components) replicas.former = [];
  for (const { spec, version } of state?.components ?? []) {
    const { replicas } = job.components[
      positionOfName(job, spec.name, spec, version)
    ] as AppComponent;
    if (version !== replicas.version) replicas.former.push({ version, spec });
  }
  job.live.clear();
  job.attempts = (state?.progress.nextId ?? 1) - 1;
  for (const [at, { spec }] of job.components.entries()) {
    const own = instances.filter(({ component }) => component === spec.name);
    restoreComponent(job, at, new Map(own.map((one) => [one.index, one])), retried);
  }
  restoreResults(job, exchange, instances);
  if (job.reason !== null) cancel(job, job.reason);
  else resumeUpdate(job);
}

/** Version 1 kept no earlier version whole, so this update cannot be rolled back. */
function resumeUpdate({ components, application, submittedAt }: AppJob): void {
  const isRolling = components.some(({ replicas }) =>
    replicas.instances.some((one) => one.isOnTrial || one.version !== replicas.version),
  );
  if (!isRolling || application.hasEnded) return;
  const times = { startedAt: submittedAt, endedAt: null };
  application.rollout = {
    state: "rolling",
    number: 1,
    kind: "update",
    failure: null,
    kept: [],
    ...times,
  };
}

/** A component that is not there was removed, and only its name matters. */
function positionOfName(job: AppJob, name: string, spec?: ComponentSpec, version = 0): number {
  const { components } = job;
  const at = components.findIndex((one) => one.spec.name === name);
  if (at >= 0) return at;
  const like = spec ?? (components[0] as AppComponent).spec;
  const removed = createAppComponent({ ...like, name, indices: [] }, components.length, version);
  removed.replicas.isRemoved = true;
  return components.push(removed) - 1;
}

/** An application that succeeded left only its report. */
function successes(job: AppJob, { report }: Exchange): OldInstance[] {
  return (report?.tasks ?? []).map(({ exitCode, ...task }) => ({
    ...task,
    ...{ state: "ended", fate: "succeeded", slot: null, attempt: null, reason: null },
    ...{ failures: 0, streak: 0, isAwaited: false, isOnTrial: false },
    version: job.application.version,
    run: { state: "succeeded", agent: "", exitCode: exitCode ?? undefined },
  }));
}

function restoreComponent(
  job: AppJob,
  at: number,
  olds: ReadonlyMap<number, OldInstance>,
  retried: ReadonlySet<string>,
): void {
  const component = job.components[at] as AppComponent;
  const { instances, wanted, version } = component.replicas;
  const size = Math.max(wanted, ...[...olds.keys()].map((index) => index + 1));
  const statuses: TaskStatus[] = [];
  instances.length = 0;
  component.tries.clear();
  component.reason = null;
  for (let ordinal = 0; ordinal < size; ordinal += 1) {
    const old = olds.get(ordinal);
    const instance = { ...createInstance(at, ordinal, version), isAwaited: olds.size === 0 };
    instances.push(old ? { ...instance, ...fieldsOf(old) } : instance);
    const hasEnded = old?.state === "ended" && !retried.has(nameOf(old));
    statuses.push(hasEnded ? (old.fate ?? "cancelled") : old?.attempt ? "launched" : "pending");
    if (old === undefined) continue;
    const { attempts, failures, preemptions, attempt, slot } = old;
    if (attempts > 0) component.tries.set(ordinal, { attempts, failures, preemptions });
    if (attempt === null || slot === null) continue;
    const agent = noteAgent(job, { id: slot.agentId, name: slot.agent, host: slot.host });
    const { resources } = specAt(component, slot.version);
    job.live.set(parseId(attempt)[1], {
      component: at,
      ordinal,
      agent,
      resources,
      phase: "launching",
    });
  }
  setStatuses(component, statuses);
  resize(component, at);
}

function fieldsOf(old: OldInstance): Partial<Instance> {
  const { state, version, attempt, run, isAwaited, isOnTrial } = old;
  const isRunning = ["running", "ready", "suspended"].includes(run?.state ?? "");
  const slotOf = ({
    agentId,
    agent,
    host,
    isPublished: _,
    ...slot
  }: NonNullable<OldInstance["slot"]>) => ({
    ...slot,
    agent: { id: agentId, name: agent, host },
  });
  return {
    ...{ state, version, isAwaited, isOnTrial },
    slot: old.slot && slotOf(old.slot),
    attempt: attempt === null ? null : parseId(attempt)[1],
    startedAt: attempt !== null && isRunning ? (run?.startedAt ?? null) : null,
    crashes: old.streak,
    reason: old.reason === DEPENDENCY_FAILED ? old.reason : null,
  };
}

/** Rows keep their numbers, so that a reader of logs goes on from its cursor. */
function restoreResults(job: AppJob, exchange: Exchange, instances: readonly OldInstance[]): void {
  const { ended, endedBefore } = exchange;
  const byName = new Map(instances.map((one) => [nameOf(one), one]));
  const listed = new Set(ended.map(nameOf));
  // Only the latest attempts were listed, but an instance remembered how its own last one ended.
  const unlisted = instances.flatMap((one): OldAttempt[] => {
    if (one.state !== "ended" || one.run === null || listed.has(nameOf(one))) return [];
    const unknown = {
      id: "0.0",
      agentId: one.run.agent,
      stdoutBytes: 0,
      stderrBytes: 0,
      stint: null,
    };
    return [{ ...one, ...unknown, attempt: one.attempts, agent: one.run.agent }];
  });
  const rows = endedBefore - unlisted.length;
  const forgotten = { first: 0, rows, low: 0, high: 0, bytes: new Uint8Array(0), serial: null };
  job.results.pages = rows > 0 ? [forgotten] : [];
  job.results.tail = [...unlisted, ...ended].map((one) => rowOf(job, one, byName.get(nameOf(one))));
}

function rowOf(job: AppJob, old: OldAttempt, instance: OldInstance | undefined): Row {
  const { stint, stdoutBytes, stderrBytes } = old;
  const {
    run,
    preemptions = 0,
    reason = null,
  } = (instance?.attempts === old.attempt && instance) || {};
  const since = (time: number | undefined) => (time === undefined ? null : time - job.submittedAt);
  const [, attempt] = parseId(old.id);
  job.attempts = Math.max(job.attempts, attempt);
  const peakMemBytes = stint?.end.peakMemBytes ?? null;
  const row: Row = [
    ...([
      positionOfName(job, old.component),
      old.index,
      attempt,
      old.attempt,
      preemptions,
    ] as const),
    stint?.end.outcome ?? instance?.fate ?? "lost",
    stint?.end.reason ?? run?.reason ?? null,
    (reason === null ? run?.exitCode : null) ?? null,
    noteAgent(job, { id: old.agentId, name: old.agent, host: "" }),
    since(stint?.startedAt ?? run?.startedAt),
    since(stint?.end.at ?? run?.endedAt) ?? 0,
    ...([stdoutBytes, stderrBytes, stint?.end.cpuMs ?? null] as const),
    peakMemBytes === null ? null : peakMemBytes / 1024,
    (reason === null ? run?.message : null) ?? null,
  ];
  if (stint?.pauses !== undefined) row[PAUSES_AT] = stint.pauses;
  return row;
}
