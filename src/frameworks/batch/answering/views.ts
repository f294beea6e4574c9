/** Jobs, tasks and attempts, as users see them. */

import { APPS_ID } from "../../../protocol/address.ts";
import { gpuFiguresOf } from "../../../protocol/gpu-figures.ts";
import { taskCount } from "../../../protocol/job-spec.ts";
import type { RequestOf } from "../../../protocol/requests.ts";
import { toQuantities } from "../../../protocol/resources.ts";
import { hostAndPort } from "../../../protocol/slot.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { endpointsOf, type Instance, ruleOf } from "../state/application.ts";
import {
  type Component,
  indexOf,
  nextWithStatus,
  ordinalOf,
  statusOf,
  type TaskOrder,
  triesOf,
} from "../state/component.ts";
import { isSuccessors } from "../state/instances.ts";
import {
  attemptId,
  DEPENDENCY_FAILED,
  failedDependencyOf,
  hasStarted,
  type Job,
  type LiveAttempt,
  stateOf,
} from "../state/job.ts";
import { showUsed, suggest } from "../state/measurements.ts";
import {
  countRows,
  latestRows,
  POSITIONS_PER_COMPONENT,
  positionOf,
  type Row,
  rowsFrom,
} from "../state/results.ts";
import { showLoans } from "./loans.ts";
import { showProgress, showVersions } from "./rollouts.ts";

const MAX_SHOWN_ARGUMENTS = 32;
const MAX_SHOWN_LENGTH = 512;
/** Tasks or attempts looked at for one page, so that no answer keeps the scheduler busy. */
const MAX_SCANNED = 20_000;
const MAX_PAGE_BYTES = 4 * 2 ** 20;

export function isoOrNull(wallMs: number | null | undefined): string | null {
  return wallMs === null || wallMs === undefined ? null : isoTime(wallMs);
}

function stateOfLive(live: LiveAttempt): view.TaskState {
  if (!hasStarted(live)) return "pending";
  return live.phase === "running" ? "running" : "suspended";
}

function addressesOf(job: Job, { spec }: Component, live: LiveAttempt): Record<string, string> {
  const host = job.agents[live.agent]?.host ?? "";
  const names = Object.keys(spec.ports ?? {});
  return Object.fromEntries(
    names.map((name, i) => [name, hostAndPort(host, live.ports?.[i] ?? 0)]),
  );
}

export function countTasks(job: Job): view.Job["counts"] {
  const counts = {
    pending: 0,
    running: 0,
    succeeded: 0,
    failed: 0,
    cancelled: 0,
    suspended: 0,
    lost: 0,
  };
  for (const component of job.components) {
    for (const status of ["pending", "succeeded", "failed", "cancelled", "lost"] as const) {
      counts[status] += component.counts[status];
    }
    counts.running += component.gangEnds.length;
  }
  for (const [attempt, live] of job.live)
    if (!isSuccessors(job, attempt, live)) counts[stateOfLive(live)] += 1;
  return counts;
}

export function showJob(job: Job): view.Job {
  const { application } = job;
  const components = job.components.filter(({ replicas }) => !replicas?.isRemoved);
  return {
    id: `${job.id}`,
    name: job.name,
    user: job.user,
    role: job.role,
    state: stateOf(job),
    reason: job.reason,
    ...(job.reason === DEPENDENCY_FAILED && { failedDependency: `${failedDependencyOf(job)}` }),
    ...(job.beginAt !== undefined && job.endedAt === null && { beginAt: isoTime(job.beginAt) }),
    ...(job.isShared && { shared: true }),
    ...(job.isOnHold && job.endedAt === null && { onHold: true }),
    ...(job.origin?.ancestors && { ancestors: job.origin.ancestors.map(String) }),
    priority: job.priority,
    submittedAt: isoOrNull(job.submittedAt) as string,
    startedAt: isoOrNull(job.startedAt),
    endedAt: isoOrNull(job.endedAt),
    counts: countTasks(job),
    ...showLoans(job),
    components: components.map(({ spec, size, replicas, most, counts }) => ({
      name: spec.name,
      command: shorten(spec.command),
      tasks: replicas?.wanted ?? size,
      resources: toQuantities(spec.resources),
      ...(spec.whole && { whole: spec.whole }),
      ...(spec.spread && { ranks: taskCount(spec) }),
      gang: spec.gang,
      timeLimitMs: spec.timeLimitMs ?? null,
      ...(most &&
        job.endedAt !== null && {
          used: showUsed(most),
          suggested: suggest(most, spec, counts.succeeded > 0 || spec.service === true),
        }),
      ...(spec.after.length + spec.afterAny.length > 0 && {
        after: [...spec.after, ...spec.afterAny],
      }),
      ...(spec.stdout !== undefined && { stdout: spec.stdout }),
      ...(spec.stderr !== undefined && { stderr: spec.stderr }),
      ...(application && { service: spec.service === true, calls: spec.calls ?? [] }),
      ...(application && replicas && job.endedAt === null && showProgress(application, replicas)),
      ...(spec.route && { route: spec.route }),
    })),
    ...(application && { type: ruleOf(application), ...showVersions(application) }),
    ...(application?.type === "auto" && application.inferred && { inferred: application.inferred }),
  };
}

function shorten(command: readonly string[]): string[] {
  const shown = command
    .slice(0, MAX_SHOWN_ARGUMENTS)
    .map((word) => (word.length > MAX_SHOWN_LENGTH ? `${word.slice(0, MAX_SHOWN_LENGTH)}…` : word));
  return command.length > shown.length ? [...shown, "…"] : shown;
}

/** `isUnreachable` tells of an attempt whose agent is silent. */
export function listTasks(
  job: Job,
  request: RequestOf<"listTasks">,
  isUnreachable: (attempt: string) => boolean,
): view.TaskPage {
  const tasks: view.Task[] = [];
  const from = request.cursor ?? 0;
  let bytes = 0;
  for (const [at, component] of job.components.entries()) {
    const isPast = at < Math.floor(from / POSITIONS_PER_COMPONENT);
    if (isPast || (request.component ?? component.spec.name) !== component.spec.name) continue;
    const start = Math.max(0, from - positionOf(at, 0));
    const { ordinals, next } = pickTasks(component, request, start, request.limit - tasks.length);
    for (const [ordinal, task] of showTasks(job, at, ordinals, isUnreachable)) {
      if (bytes > MAX_PAGE_BYTES) return { tasks, cursor: positionOf(at, ordinal) };
      if ((request.state ?? task.state) === task.state) tasks.push(task);
      bytes += task.entry?.length ?? 0;
    }
    if (next < component.size) return { tasks, cursor: positionOf(at, next) };
  }
  return { tasks, cursor: null };
}

/** Of the component at `at`. The ordinals must rise. */
export function* showTasks(
  job: Job,
  at: number,
  ordinals: readonly number[],
  isUnreachable: (attempt: string) => boolean,
): Generator<[ordinal: number, task: view.Task]> {
  const component = job.components[at] as Component;
  const live = new Map<number, [number, LiveAttempt]>();
  for (const [attempt, one] of job.live)
    if (one.component === at && !isSuccessors(job, attempt, one))
      live.set(one.ordinal, [attempt, one]);
  const [low = 0, high = -1] = [ordinals[0], ordinals.at(-1)];
  const rows = latestRows(job.results, positionOf(at, low), positionOf(at, high));
  for (const ordinal of ordinals) {
    const position = positionOf(at, ordinal);
    const [attempt = 0, running] = live.get(ordinal) ?? [];
    const task = showTask(job, component, ordinal, running, rows.get(position));
    if (component.replicas)
      showInstance(task, component.replicas.instances[ordinal] as Instance, rows.get(position));
    if (running && isUnreachable(attemptId(job, attempt))) task.reason = "agent-unreachable";
    yield [ordinal, task];
  }
}

/** The tasks that may match, and the one to go on from. */
function pickTasks(
  component: Component,
  { index, state }: RequestOf<"listTasks">,
  start: number,
  limit: number,
): { ordinals: number[]; next: number } {
  const { size } = component;
  if (index !== undefined)
    return { ordinals: [ordinalOf(component, index) ?? []].flat(), next: size };
  const seek = (from: number): number => {
    if (state === undefined) return from;
    if (state === "running" || state === "suspended")
      return nextWithStatus(component, "launched", from);
    // One that is launched shows as pending until it is heard to run.
    if (state === "pending" && from < size && statusOf(component, from) === "pending") return from;
    const next = nextWithStatus(component, state, from);
    return state === "pending" ? Math.min(next, nextWithStatus(component, "launched", from)) : next;
  };
  const ordinals: number[] = [];
  let next = seek(start);
  const end = Math.min(size, next + MAX_SCANNED);
  for (; next < end && ordinals.length < limit; next = seek(next + 1)) ordinals.push(next);
  return { ordinals, next };
}

function showTask(
  job: Job,
  component: Component,
  ordinal: number,
  live?: LiveAttempt,
  row?: Row,
): view.Task {
  const status = statusOf(component, ordinal);
  const tries = triesOf(component, ordinal);
  const task: view.Task = {
    component: component.spec.name,
    index: indexOf(component, ordinal),
    entry: component.spec.entries?.[ordinal] ?? null,
    state: status === "launched" ? "running" : status,
    agent: null,
    addresses: {},
    attempts: tries.attempts,
    preemptions: tries.preemptions,
    exitCode: null,
    reason: null,
    message: null,
    startedAt: null,
    endedAt: null,
    cpuSeconds: null,
    peakMem: null,
  };
  if (live !== undefined) {
    if (!hasStarted(live)) return { ...task, state: "pending" };
    return {
      ...task,
      state: stateOfLive(live),
      addresses: addressesOf(job, component, live),
      agent: job.agents[live.agent]?.name ?? null,
      attempts: tries.attempts + 1,
      preemptions: tries.preemptions + (live.suspensions ?? 0),
      startedAt: isoOrNull(live.startedAt),
    };
  }
  const cancelledBy = whyCancelled(component, tries.order, row);
  // Its row was thinned out.
  if (row === undefined && status === "succeeded")
    return { ...task, attempts: Math.max(1, tries.attempts), exitCode: 0, reason: "exit" };
  if (row === undefined) return status === "cancelled" ? { ...task, reason: cancelledBy } : task;
  const [, , , attempts, preemptions, outcome, reason, exitCode, agent, ...rest] = row;
  const [started, ended, , , cpuMs, peakKiB, message, , gpu] = rest;
  // With no attempt of its own, the row is that of an instance which was scaled away.
  if (status === "pending") return tries.attempts === 0 ? task : { ...task, reason, message };
  const isOwnEnd = status === outcome || status === "launched";
  return {
    ...task,
    agent: job.agents[agent]?.name ?? null,
    attempts: Math.max(attempts, tries.attempts),
    preemptions: Math.max(preemptions, tries.preemptions),
    exitCode: isOwnEnd ? exitCode : null,
    reason: isOwnEnd ? reason : cancelledBy,
    message: isOwnEnd ? message : null,
    startedAt: isoOrNull(started === null ? null : job.submittedAt + started),
    endedAt: isoOrNull(job.submittedAt + ended),
    cpuSeconds: cpuMs === null ? null : cpuMs / 1000,
    peakMem: peakKiB === null ? null : Math.round(peakKiB / 102.4) / 10,
    ...gpuFiguresOf(gpu),
  };
}

function whyCancelled({ reason, spec }: Component, order?: TaskOrder, row?: Row): string {
  if (order === "cancel") return "cancelled";
  if (reason !== null) return reason;
  if (spec.requeue === false && row?.[5] === "preempted") return "preempted";
  return spec.gang ? "gang-failed" : "cancelled";
}

/** An instance has its agent and its addresses between its attempts too. */
function showInstance(task: view.Task, { slot, state, reason }: Instance, row?: Row): void {
  if (slot !== null) Object.assign(task, { agent: slot.agent.name, addresses: endpointsOf(slot) });
  if (task.state === "pending" && task.attempts > 0) task.exitCode = row?.[7] ?? null;
  if (task.state === "running" && ["starting", "unready", "restarting"].includes(state))
    task.reason = "not-ready";
  if (reason !== null) Object.assign(task, { reason, exitCode: null, message: null });
}

export function listAttempts(
  job: Job,
  { cursor, limit, only }: RequestOf<"listAttempts">,
): view.AttemptPage {
  const show = (
    attempt: number,
    at: number,
    ordinal: number,
    tries: number,
    agent: number,
  ): view.Attempt => {
    const component = job.components[at] as Component;
    return {
      id: attemptId(job, attempt),
      component: component.spec.name,
      index: indexOf(component, ordinal),
      attempt: tries,
      agent: job.agents[agent]?.name ?? "",
      agentId: job.agents[agent]?.id ?? "",
      stdoutBytes: null,
      stderrBytes: null,
    };
  };
  const rows = countRows(job.results);
  const ended: view.Attempt[] = [];
  for (const end = Math.min(rows, cursor + MAX_SCANNED); cursor < end && ended.length < limit; ) {
    for (const row of rowsFrom(job.results, cursor)) {
      if (ended.length === limit) break;
      cursor += 1;
      if (row === null) continue;
      const [at, ordinal, attempt, tries, , , , , agent, , end, stdoutBytes, stderrBytes] = row;
      if (stdoutBytes === 0 && stderrBytes === 0) continue;
      const shown = show(attempt, at, ordinal, tries, agent);
      ended.push({ ...shown, stdoutBytes, stderrBytes, endedAt: job.submittedAt + end });
    }
  }
  const running: view.Attempt[] = [];
  let version = 0;
  for (const [attempt, { component, ordinal, agent, phase }] of job.live) {
    if (running.length === limit) break;
    if (phase === "queued") continue;
    const of = job.components[component] as Component;
    if (only?.component !== undefined && only.component !== of.spec.name) continue;
    if (only?.index !== undefined && only.index !== indexOf(of, ordinal)) continue;
    const tries = triesOf(of, ordinal);
    const number = tries.attempts + (isSuccessors(job, attempt, { component }) ? 2 : 1);
    running.push(show(attempt, component, ordinal, number, agent));
    // With the phase, so that a follower is told when the job's counts change.
    const stage = phase === "launching" ? 0 : phase === "running" ? 1 : 2;
    version = (Math.imul(version, 1_000_003) + 3 * attempt + stage) >>> 0;
  }
  const framework = job.application && { framework: APPS_ID };
  return { job: showJob(job), ...framework, ended, cursor, more: cursor < rows, running, version };
}
