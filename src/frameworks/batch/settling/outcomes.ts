/** What an attempt's end means for its task: done, or to run again, alone or with its gang. */

import { isFailedStart } from "../../../protocol/process.ts";
import type { Outcome } from "../../../protocol/slot.ts";
import { advance } from "../../../statecharts/chart.ts";
import { checkpointChart } from "../../../statecharts/checkpoint.ts";
import { isLeaving } from "../state/application.ts";
import {
  type Component,
  type End,
  moveTask,
  newRound,
  roundOf,
  specOf,
  type Tries,
  triesOf,
} from "../state/component.ts";
import { CANNOT_START, componentOf, type Ended, type Job, type LiveAttempt } from "../state/job.ts";
import { measure } from "../state/measurements.ts";
import { PAUSES_AT, type Row } from "../state/results.ts";

const MAX_MESSAGE_LENGTH = 1000;
/** The task itself may be what brings its agents down. */
const MAX_REQUEUES_OF_LOST = 100;

/** When a task runs again, besides after an end that is the cluster's doing. */
interface RetryRule {
  readonly retries: number;
  /** Even after a success. */
  readonly restarts?: boolean;
  /** The scheduler has stopped it itself, to requeue or update it, or to scale down. */
  readonly isReplaced?: boolean;
}

const DISMISSED = {
  state: "succeeded",
  reason: undefined,
  exitCode: 0,
  message: undefined,
} as const;

export function launchAttempt(job: Job, live: LiveAttempt, at: number): void {
  const component = componentOf(job, live);
  job.attempts += 1;
  job.live.set(job.attempts, live);
  moveTask(component, live.ordinal, "launch");
  if (component.displaced === 0) return;
  component.displaced -= 1;
  if (component.displaced === 0) component.preemptedMs += Math.max(0, at - component.displacedAt);
}

/** Returns its row, unless it never ran. */
export function endAttempt(job: Job, attempt: number, told: Ended, at: number): Row | undefined {
  const live = job.live.get(attempt) as LiveAttempt;
  const component = componentOf(job, live);
  const { ordinal } = live;
  const ended = isDismissed(job, component, told) ? { ...told, ...DISMISSED } : told;
  const { state: outcome, startedAt, suspensions = 0 } = ended;
  const tries = triesOf(component, ordinal);
  const hasRun = outcome !== "dropped" && (outcome !== "cancelled" || startedAt !== undefined);
  job.live.delete(attempt);
  let row: Row | undefined;
  if (hasRun) {
    const since = (time: number): number => Math.round(time - job.submittedAt);
    // Nothing else makes it kill one of its own tasks.
    const isForGang =
      outcome === "cancelled" && job.reason === null && component.spec.gang && !tries.order;
    const reason = tries.order === "requeue" && job.reason === null ? "requeued" : ended.reason;
    row = [
      live.component,
      ordinal,
      attempt,
      tries.attempts + 1,
      tries.preemptions + suspensions + (outcome === "preempted" ? 1 : 0),
      outcome,
      isForGang ? "gang-failed" : (reason ?? null),
      ended.exitCode ?? null,
      live.agent,
      startedAt === undefined ? null : since(startedAt),
      since(ended.endedAt ?? at),
      ended.stdoutBytes ?? null,
      ended.stderrBytes ?? null,
      ended.cpuMs === undefined ? null : Math.round(ended.cpuMs),
      ended.peakMemBytes === undefined ? null : Math.round(ended.peakMemBytes / 1024),
      ended.message?.slice(0, MAX_MESSAGE_LENGTH) ?? null,
    ];
    if (ended.gpu !== undefined) row.push(ended.pauses ?? [], ended.gpu);
    else if (ended.pauses !== undefined) row[PAUSES_AT] = ended.pauses;
    job.results.tail.push(row);
    component.most = measure(component.most, component.spec, ended, tries.spentMs);
    if (startedAt !== undefined) job.startedAt = Math.min(job.startedAt ?? Infinity, startedAt);
  }
  if (component.replicas?.successor?.attempt === attempt) {
    // The task is still that of the instance which it was to replace.
    if (hasRun) component.tries.set(ordinal, { ...tries, attempts: tries.attempts + 1 });
    return row;
  }
  const { checkpoint, ranMs = 0 } = ended;
  const end = { ordinal, outcome, hasRun, suspensions, checkpoint, ranMs };
  judge(job, component, end, retryRuleOf(component, ordinal, ended), at);
  return row;
}

function retryRuleOf(component: Component, ordinal: number, { state, reason }: Ended): RetryRule {
  const instance = component.replicas?.instances[ordinal];
  if (instance === undefined) {
    const isRequeued = triesOf(component, ordinal).order === "requeue";
    return isRequeued ? { retries: 0, isReplaced: true } : component.spec;
  }
  const { service, retries } = specOf(component, ordinal);
  const isReplaced = isLeaving(instance) || state === "cancelled";
  if (!service) return { retries, isReplaced };
  const isHopeless = component.reason === CANNOT_START && isFailedStart(reason);
  return { retries: 0, restarts: reason !== "time-limit" && !isHopeless, isReplaced };
}

/** It starts afresh, with all its retries. */
export function retryTask(component: Component, ordinal: number): void {
  const { attempts, preemptions } = triesOf(component, ordinal);
  if (attempts > 0) component.tries.set(ordinal, { attempts, failures: 0, preemptions });
  else component.tries.delete(ordinal);
  moveTask(component, ordinal, "retry");
}

/** The other members of a Slurm gang only hold resources, and are killed once its script is done. */
function isDismissed(job: Job, { spec, gangEnds }: Component, { state }: Ended): boolean {
  if (!spec.slurm || state !== "cancelled" || job.reason !== null) return false;
  return gangEnds.some(({ ordinal, outcome }) => ordinal === 0 && outcome === "succeeded");
}

function judge(job: Job, component: Component, end: End, rule: RetryRule, at: number): void {
  const { checkpoint } = end;
  const round = component.spec.gang ? roundOf(component) : newRound(1);
  if (checkpoint !== undefined) round.saved += 1;
  const type = checkpoint === undefined ? "failed" : "saved";
  const isCommitted = advance(checkpointChart, round, { type, nowMs: at }).includes("commit");
  if (isCommitted && component.spec.onPreempt !== "checkpoint") component.hasDumps = true;
  if (!component.spec.gang) return decide(job, component, [end], rule, isCommitted, at);
  component.gangEnds.push(end);
  if (component.gangEnds.length < component.counts.launched) return;
  component.round = null;
  decide(job, component, component.gangEnds.splice(0), rule, isCommitted, at);
}

/** Whether a member has ended in a way that ends the rest of its gang too. */
export function isGangBroken({ spec, gangEnds }: Component): boolean {
  return gangEnds.some(
    ({ ordinal, outcome, checkpoint }) =>
      (outcome !== "succeeded" || (spec.slurm && ordinal === 0)) && checkpoint === undefined,
  );
}

/**
 * A gang is judged once all have ended: a member that fails because its peer was preempted may
 * well be heard of first.
 */
function decide(
  job: Job,
  component: Component,
  ends: End[],
  rule: RetryRule,
  isCommitted: boolean,
  at: number,
): void {
  const has = (outcome: Outcome): boolean => ends.some((end) => end.outcome === outcome);
  const isPreempted = has("preempted");
  const { attempts, order } = triesOf(component, ends[0]?.ordinal ?? 0);
  const { requeue } = component.spec;
  const isForgiven = requeue === true && has("lost") && attempts < MAX_REQUEUES_OF_LOST;
  const spendsNoRetry = isPreempted || has("dropped") || rule.isReplaced === true || isForgiven;
  const isLast = order === "cancel" || (requeue === false && isPreempted && !isCommitted);
  const hasFailed = !spendsNoRetry && (has("failed") || has("lost"));
  const hasRun = ends.some((end) => end.hasRun);
  for (const { ordinal, outcome, suspensions, checkpoint, ranMs } of ends) {
    const before = triesOf(component, ordinal);
    const tries: Tries = {
      attempts: before.attempts + (hasRun ? 1 : 0),
      failures: before.failures + (hasFailed ? 1 : 0),
      preemptions: before.preemptions + suspensions + (isPreempted ? 1 : 0),
    };
    const mayRunAgain =
      spendsNoRetry || rule.restarts === true || (hasFailed && tries.failures <= rule.retries);
    const status = moveTask(
      component,
      ordinal,
      outcome,
      mayRunAgain && !isLast && job.reason === null,
    );
    // A gang's successes run again with it after a retry, and an instance's after an update.
    const isDone = status === "succeeded" && !hasFailed && !has("cancelled") && !spendsNoRetry;
    if (order === "cancel" && !isDone) component.tries.set(ordinal, { ...tries, order });
    else if ((isDone && !component.replicas) || tries.attempts === 0)
      component.tries.delete(ordinal);
    else if (status !== "pending") component.tries.set(ordinal, tries);
    else
      component.tries.set(ordinal, {
        ...tries,
        checkpoint: isCommitted ? checkpoint : before.checkpoint,
        spentMs: isCommitted ? (before.spentMs ?? 0) + ranMs : before.spentMs,
      });
    if (status !== "pending" || !isPreempted) continue;
    if (component.displaced === 0) component.displacedAt = at;
    component.displaced += 1;
  }
  if (isPreempted) component.preemptions += 1;
}
