/** Answers gateways. */

import type { Turn } from "../../../actors/turn.ts";
import type { RunningPage } from "../../../protocol/live-use.ts";
import type { QueuePage } from "../../../protocol/queue.ts";
import {
  type Answer,
  type BatchRequest,
  type RequestOf,
  refusal,
} from "../../../protocol/requests.ts";
import type * as view from "../../../protocol/views.ts";
import { siftCheckpoints } from "../placing/checkpoints.ts";
import { identifyTask } from "../placing/tokens.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { answerAboutSchedules } from "../schedules/requests.ts";
import { namesakeBefore, progressOf } from "../settling/conditions.ts";
import { createJob, isApplication, type Job, parseId } from "../state/job.ts";
import { finalStateOf, keyFor, recallVerdict } from "../state/table.ts";
import { showUsage } from "../state/usage.ts";
import { showArchived, unarchive } from "../stored/archive.ts";
import { admit } from "../submitting/admission.ts";
import { releaseSome, scale, setHold, update } from "../submitting/changes.ts";
import { cancelSome, control, whyNoSuchTasks } from "../submitting/controls.ts";
import { findJobId } from "../submitting/names.ts";
import { planUpdate, restart, rollBack } from "../submitting/rollouts.ts";
import { secretProblem } from "../submitting/secrets.ts";
import { listFilesInUse } from "./files.ts";
import { listImagesInUse } from "./images.ts";
import { takeNotifications } from "./notifications.ts";
import { listQueue, type QueueSource } from "./queue.ts";
import { countInRole } from "./roles.ts";
import { listRoutes } from "./routes.ts";
import { listRunning } from "./running.ts";
import { MAX_SEARCHED_JOBS, searchJobs } from "./search.ts";
import { answerAboutSecrets } from "./secrets.ts";
import { showServices } from "./services.ts";
import { showStatistics } from "./statistics.ts";
import { timelineOfAll, timelineOfJob } from "./timeline.ts";
import { listAttempts, listTasks, showJob } from "./views.ts";
import { forgetVolume, listTiedInstances, listVolumes } from "./volumes.ts";
import { vouchForUse } from "./vouching.ts";
import { describeWait } from "./waiting.ts";

export function noRoom(problem: string): Answer<never> {
  return refusal("full", `the cluster cannot store anything until its disk has room: ${problem}`);
}

/** The id must be that of a job in the table. */
function readJob(scheduler: Scheduler, id: number): Job {
  const { table } = scheduler;
  const from = table.finished.get(id);
  if (from === undefined) return table.jobs.get(id) as Job;
  if (scheduler.unpacked?.from !== from) scheduler.unpacked = { from, job: unarchive(from) };
  return scheduler.unpacked.job;
}

export function viewJob({ table }: Scheduler, id: number): view.Job | undefined {
  const job = table.jobs.get(id);
  const archived = table.finished.get(id);
  return job ? showJob(job) : archived && showArchived(archived);
}

export function answer(turn: Turn, scheduler: Scheduler, request: BatchRequest): Answer<unknown> {
  const { table, statistics } = scheduler;
  switch (request.type) {
    case "submit":
      return submit(turn, scheduler, request);
    case "identifyTask":
      return identifyTask(table, request.token);
    case "listRunning":
      return running(scheduler, request);
    case "planJob":
      return plan(turn, scheduler, request);
    case "listJobs":
      return { result: searchJobs(table, request, Infinity).jobs };
    case "searchJobs":
      return { result: searchJobs(table, request, MAX_SEARCHED_JOBS) };
    case "listQueue":
      return { result: queue(turn, scheduler, request) };
    case "jobStatistics":
      return {
        result: {
          ...showStatistics(statistics, table, turn.wallMs),
          applications: showServices(scheduler),
        },
      };
    case "usage":
      return { result: showUsage(table.usage, busyJobs(scheduler), request, turn.wallMs) };
    case "timeline":
      return timeline(scheduler, request);
    case "releaseJobs":
      return { result: { released: releaseSome(turn, scheduler, request) } };
    case "cancelJobs":
      return { result: { cancelled: cancelSome(turn, scheduler, request) } };
    case "listFilesInUse":
      return { result: listFilesInUse(table) };
    case "vouchForUse":
      return vouchForUse(table, busyJobs(scheduler), request);
    case "countInRole":
      return { result: countInRole(table, request.role) };
    case "listImagesInUse":
      return { result: listImagesInUse(table) };
    case "siftCheckpoints":
      return { result: siftCheckpoints(table, request.names) };
    case "addSchedule":
    case "removeSchedule":
    case "listSchedules":
    case "releaseSchedules":
      return answerAboutSchedules(turn, scheduler, request);
    case "setSecret":
    case "removeSecret":
    case "listSecrets":
      return answerAboutSecrets(turn, scheduler, request);
    case "takeNotifications":
      return { result: takeNotifications(turn, scheduler, request) };
    case "listVolumes":
      return { result: listVolumes(table, request.user) };
    case "forgetVolume":
      return forgetVolume(turn, scheduler, request);
    case "listRoutes":
      return { result: listRoutes(scheduler) };
    case "listTiedInstances":
      return { result: listTiedInstances(table, request.agent) };
    default:
      return answerAboutJob(turn, scheduler, request);
  }
}

/** Those that may have a task running, each once. */
function* busyJobs({ table, slotGroups }: Scheduler): Generator<Job> {
  yield* table.applications.values();
  const seen = new Set<Job>();
  for (const demand of slotGroups.keys()) {
    const job = table.jobs.get(parseId(demand)[0]);
    if (job !== undefined && seen.size < seen.add(job).size) yield job;
  }
}

function isUnreachable(scheduler: Scheduler, job: Job, attempt: string): boolean {
  const { driver } = isApplication(job) ? scheduler.supervisor : scheduler;
  return driver.attempts.get(attempt)?.state === "unreachable";
}

function queue(turn: Turn, scheduler: Scheduler, request: RequestOf<"listQueue">): QueuePage {
  const source: QueueSource = {
    table: scheduler.table,
    readJob: (id) => readJob(scheduler, id),
    reasonsOf: (job) => describeWait(turn, scheduler, job).reasons,
    isUnreachable: (job, attempt) => isUnreachable(scheduler, job, attempt),
  };
  return listQueue(source, request);
}

function running(scheduler: Scheduler, request: RequestOf<"listRunning">): Answer<RunningPage> {
  const { table } = scheduler;
  if (request.job === undefined)
    return { result: listRunning(scheduler, busyJobs(scheduler), request) };
  const found = findJobId(table, request.user, request.job);
  if ("refusal" in found) return found;
  const job = table.jobs.get(found.result);
  return { result: listRunning(scheduler, job ? [job] : [], request) };
}

function timeline(
  scheduler: Scheduler,
  { user, job, agent, limit }: RequestOf<"timeline">,
): Answer<view.Timeline> {
  const { table } = scheduler;
  if (job === undefined)
    return { result: timelineOfAll(busyJobs(scheduler), table.recent, limit, agent) };
  const found = findJobId(table, user, job);
  if ("refusal" in found) return found;
  return { result: timelineOfJob(readJob(scheduler, found.result), limit) };
}

function answerAboutJob(
  turn: Turn,
  scheduler: Scheduler,
  request: Extract<BatchRequest, { job: string }>,
): Answer<unknown> {
  const { table } = scheduler;
  const found = findJobId(table, request.user, request.job);
  if ("refusal" in found) return found;
  const id = found.result;
  const live = table.jobs.get(id);
  const at = turn.wallMs;
  switch (request.type) {
    case "showJob":
      break;
    case "listTasks": {
      const job = readJob(scheduler, id);
      return { result: listTasks(job, request, (one) => isUnreachable(scheduler, job, one)) };
    }
    case "listAttempts":
      return { result: listAttempts(readJob(scheduler, id), request) };
    case "whyJob":
      return { result: live ? describeWait(turn, scheduler, live) : { reasons: [], demands: [] } };
    case "cancelJob":
      if (live?.reason === null)
        commit(scheduler, { type: "cancelled", job: id, at, reason: "cancelled" });
      break;
    case "holdJob":
      if (live === undefined) return refusal("conflict", `job ${id} has ended`);
      setHold(turn, scheduler, live, true);
      break;
    case "releaseJob": {
      const problem = live?.isOnHold && secretProblem(table.secrets, live);
      if (problem) return refusal("conflict", `job ${id} stays on hold, as ${problem}`);
      if (live) setHold(turn, scheduler, live, false);
      break;
    }
    case "cancelTasks":
    case "requeueJob":
    case "signalJob":
    case "retryJob": {
      const job = readJob(scheduler, id);
      const refused =
        whyNoSuchTasks(job, request.indices) ?? control(turn, scheduler, job, request);
      if (refused !== undefined) return refused;
      break;
    }
    case "planUpdate":
      return live
        ? planUpdate(turn, scheduler, live, request)
        : refusal("conflict", `job ${id} has ended`);
    case "rollBackJob":
    case "restartJob": {
      if (live === undefined) return refusal("conflict", `job ${id} has ended`);
      const refused =
        request.type === "restartJob"
          ? restart(turn, scheduler, live, request)
          : rollBack(turn, scheduler, live, request);
      if (refused !== undefined) return refused;
      break;
    }
    case "scaleJob":
    case "updateJob": {
      if (live === undefined) return refusal("conflict", `job ${id} has ended`);
      const refused =
        request.type === "scaleJob"
          ? scale(turn, scheduler, live, request)
          : update(turn, scheduler, live, request);
      if (refused !== undefined) return refused;
      break;
    }
  }
  return { result: viewJob(scheduler, id) };
}

function submit(
  turn: Turn,
  scheduler: Scheduler,
  request: RequestOf<"submit">,
): Answer<{ id: string }> {
  const earlier = scheduler.table.keys.get(keyFor(request.user, request.key));
  if (earlier !== undefined) {
    const [first, now] = [readJob(scheduler, earlier).origin?.fingerprint, request.fingerprint];
    if (first === undefined || (now ?? first) === first) return { result: { id: `${earlier}` } };
    const problem = `this idempotency key was used for job ${earlier}, which is another job`;
    return refusal("conflict", `${problem}: give each job a key of its own`);
  }
  const admitted = admit(turn, scheduler, request);
  if ("refusal" in admitted) return admitted;
  commit(scheduler, { type: "submitted", ...admitted.result });
  return { result: { id: `${admitted.result.id}` } };
}

function plan(
  turn: Turn,
  scheduler: Scheduler,
  request: RequestOf<"planJob">,
): Answer<view.Waiting> {
  const { table } = scheduler;
  const admitted = admit(turn, scheduler, { ...request, key: "" });
  if ("refusal" in admitted) return admitted;
  // No job has the id 0, so the master cannot take this one for a job that it knows.
  const job = createJob({ ...admitted.result, id: 0 });
  job.after = job.after.filter((id) => finalStateOf(table, id) !== "succeeded");
  job.afterAny = job.afterAny.filter((id) => table.jobs.has(id));
  job.conditions = job.conditions.filter((one) => progressOf(table, job, one) !== "met");
  const namesake = job.awaitsNamesakes ? namesakeBefore(table, job, table.nextId) : undefined;
  if (namesake !== undefined) job.afterAny.push(namesake);
  if ((job.beginAt ?? 0) <= turn.wallMs) job.beginAt = undefined;
  recallVerdict(table, job);
  const result = describeWait(turn, scheduler, job);
  for (const { demand } of result.demands) demand.order = table.nextId;
  return { result };
}
