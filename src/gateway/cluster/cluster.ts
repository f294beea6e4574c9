/**
 * The cluster as one HTTP request sees it: refusals are thrown, and hanging up ends every wait.
 * Roles are checked here, and others' commands hidden, so that no route can forget to.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { checkSent } from "../../files/sent.ts";
import { secretNamesOf } from "../../frameworks/batch/state/secrets.ts";
import { refuseRole } from "../../frameworks/library/access.ts";
import { type Address, address, BATCH, LEADER } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { JobSpec } from "../../protocol/job-spec.ts";
import { publicJob, publicListing, publicTask } from "../../protocol/privacy.ts";
import type {
  Answer,
  BatchRequest,
  MasterRequest,
  Request,
  RequestOf,
  Results,
} from "../../protocol/requests.ts";
import type { Job } from "../../protocol/views.ts";
import type { Blobs } from "../../runtime/ports.ts";
import type { Requester } from "../../runtime/requests.ts";
import { type Caller, type Ownership, owns } from "../access/auth.ts";
import { HttpError } from "../http/errors.ts";

/** Outlasts an election. A client that is told `unavailable` tries another gateway. */
export const ANSWER_TIMEOUT_MS = 10_000;
const MAX_REMEMBERED_JOBS = 10_000;
const CANNOT_NOTIFY =
  "notify: this cluster sends no notifications, as its admin has set no --notify-command";
/** These must work on a full disk, as they are how its cause is stopped. */
const URGENT: ReadonlySet<Request["type"]> = new Set([
  "cancelJob",
  "cancelJobs",
  "cancelTasks",
  "revokeToken",
]);
const MAX_URGENT_TRIES = 20;
const URGENT_PAUSE_MS = 250;

export interface Cluster {
  batch<T extends BatchRequest>(request: T): Promise<Results[T["type"]]>;
  master<T extends MasterRequest>(request: T): Promise<Results[T["type"]]>;
  input(agentId: string, request: RequestOf<"writeInput">): Promise<Results["writeInput"]>;
  /** `job` is an id, or `last`. */
  ownership(job: string): Promise<Ownership>;
}

interface Ports {
  readonly requester: Requester;
  readonly owners: Map<string, Ownership>;
  /** Missing where nothing is submitted. */
  readonly blobs?: Blobs;
  readonly describe?: () => { canNotify?: boolean };
  readonly makeRoom?: (() => void) | undefined;
}

export function clusterFor(
  { requester, owners, blobs, makeRoom, describe }: Ports,
  caller: Caller,
  signal: AbortSignal,
): Cluster {
  async function ask<T extends Request>(to: Address, who: string, request: T) {
    const timeoutMs = ANSWER_TIMEOUT_MS + (("waitMs" in request && request.waitMs) || 0);
    const send = () => requester.request(to, request, { timeoutMs, signal });
    const answer = await (makeRoom && URGENT.has(request.type) ? withRoom(send, makeRoom) : send());
    if ("result" in answer) return answer.result;
    const { code, message } = answer.refusal;
    throw new HttpError(code, code === "unavailable" ? `${who}: ${message}` : message);
  }

  function remember({ id, user, ancestors }: Ownership): Ownership {
    const known = { id, user, ancestors };
    owners.set(id, known);
    keepNewest(owners, MAX_REMEMBERED_JOBS);
    return known;
  }

  async function ownership(job: string): Promise<Ownership> {
    return owners.get(job) ?? remember(await batch({ type: "showJob", user: caller.user, job }));
  }

  function checkRole(role: string | undefined): void {
    const { job } = caller;
    if (job && (role ?? job.role) !== job.role)
      throw new HttpError("forbidden", `job ${job.id} may use only its own role, ${job.role}`);
    const problem = role === undefined ? undefined : refuseRole(caller, role);
    if (problem !== undefined) throw new HttpError("forbidden", problem);
  }

  async function batch<T extends BatchRequest>(typed: T): Promise<Results[T["type"]]> {
    const request = caller.job ? fromJob(caller.job, typed) : (typed as BatchRequest);
    if ("spec" in request) checkRole(request.spec?.role);
    if ("spec" in request && request.spec && caller.job) checkSecrets(caller.job, request.spec);
    if ("spec" in request && request.spec?.notify && !describe?.().canNotify)
      throw new HttpError("invalid", CANNOT_NOTIFY);
    // Another token of the same user may have submitted it.
    if (!caller.admin && addsWork(request)) {
      checkRole((await batch({ type: "showJob", user: caller.user, job: request.job })).role);
    }
    if (blobs && "spec" in request && request.spec && request.type !== "planJob") {
      const { user } = "job" in request ? await ownership(request.job) : caller;
      await checkSent(blobs, user, request.spec);
    }
    const result = await ask(BATCH, "batch framework", request as T);
    if (request.type === "submit" && !caller.job) {
      remember({ ...(result as Results["submit"]), user: request.user });
    }
    return caller.admin
      ? result
      : ((await censor(caller, ownership, request, result)) as Results[T["type"]]);
  }

  return {
    batch,
    ownership,
    master: (request) => ask(LEADER, "master", request),
    input: (agentId, request) => ask(address("input", agentId), "the task's agent", request),
  };
}

/** Else whoever took over one task could read all its user's secrets, by submitting a job. */
function checkSecrets({ id, secrets = [] }: NonNullable<Caller["job"]>, spec: JobSpec): void {
  const further = secretNamesOf(spec.components).find((name) => !secrets.includes(name));
  if (further === undefined) return;
  throw new HttpError("forbidden", `job ${id} has no secret ${further}, and so cannot pass it on`);
}

/** What a job submits is its child, and in its role. */
function fromJob({ id, role }: NonNullable<Caller["job"]>, request: BatchRequest): BatchRequest {
  if (request.type !== "submit" && request.type !== "planJob") return request;
  const spec = { ...request.spec, role: request.spec.role ?? role };
  return { ...request, spec, ...(request.type === "submit" && { parent: id }) };
}

/** A journal that was refused room takes a moment to try again. */
async function withRoom<Result>(send: () => Promise<Answer<Result>>, makeRoom: () => void) {
  for (let tries = 1; ; tries++) {
    makeRoom();
    const answer = await send();
    const isFull = "refusal" in answer && answer.refusal.code === "full";
    if (!isFull || tries === MAX_URGENT_TRIES) return answer;
    await sleep(URGENT_PAUSE_MS);
  }
}

/** Takes out of an answer what only a job's owner may see. */
async function censor(
  caller: Caller,
  ownership: Cluster["ownership"],
  request: BatchRequest,
  result: unknown,
): Promise<unknown> {
  const show = (job: Job): Job => jobFor(caller, job);
  switch (request.type) {
    case "showJob":
    case "scaleJob":
    case "restartJob":
    case "rollBackJob":
    case "cancelJob":
    case "cancelTasks":
      return show(result as Job);
    case "listJobs":
      return (result as Job[]).map(show);
    case "searchJobs": {
      const page = result as Results["searchJobs"];
      return { ...page, jobs: page.jobs.map(show) };
    }
    case "listQueue": {
      const page = result as Results["listQueue"];
      const jobs = page.jobs.map((one) => (show(one.job) === one.job ? one : publicListing(one)));
      return { ...page, jobs };
    }
    case "listSchedules": {
      const page = result as Results["listSchedules"];
      const schedules = page.schedules.map((one) =>
        one.user === caller.user ? one : { ...one, command: [] },
      );
      return { ...page, schedules };
    }
    case "listTasks": {
      const page = result as Results["listTasks"];
      const isOwn = owns(caller, await ownership(request.job));
      return isOwn ? page : { ...page, tasks: page.tasks.map(publicTask) };
    }
    default:
      return result;
  }
}

export function jobFor(caller: Caller, job: Job): Job {
  return owns(caller, job) ? job : publicJob(job);
}

const ADDING_WORK = [
  "updateJob",
  "scaleJob",
  "rollBackJob",
  "restartJob",
  "retryJob",
  "releaseJob",
] as const;

function addsWork(request: BatchRequest): request is RequestOf<(typeof ADDING_WORK)[number]> {
  return ADDING_WORK.some((type) => type === request.type);
}
