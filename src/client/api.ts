/**
 * The HTTP API, typed: what the command line and the library stand on. Methods throw AllotError.
 * A `job` is an id, a name or `last`. Durations and sizes in requests are text, as in job files.
 */

import type {
  Attachment,
  BriefStatus,
  CancelFilter,
  FrameworkLogOptions,
  InputReceipt,
  JobChange,
  NewNeeds,
  Plan,
  RoleSettings,
  SignalOptions,
  Status,
  TaskChoice,
  UsageQuery,
  Why,
} from "../api/wire.ts";
import type { FrameworkTask } from "../protocol/framework-tasks.ts";
import type { Top } from "../protocol/live-use.ts";
import type { ListedJob } from "../protocol/queue.ts";
import type { Schedule, ScheduleOptions } from "../protocol/schedules.ts";
import type * as view from "../protocol/views.ts";
import { AllotError } from "./errors.ts";
import type { FetchedTask, FetchOptions } from "./fetched.ts";
import type { InputPosition } from "./input-pump.ts";
import { withFilesSent } from "./job-files.ts";
import { newKey } from "./keys.ts";
import type { Endpoint } from "./locate.ts";
import { type LogEvent, type LogOptions, readLogs } from "./log-reader.ts";
import { jobPath, segment } from "./paths.ts";
import { PeopleApi } from "./people.ts";
import { SecretsApi } from "./secrets.ts";
import { ServicesApi } from "./services.ts";
import { StepRoutes } from "./step-routes.ts";
import type { OnTransfer } from "./transfers.ts";
import { type Patience, Transport } from "./transport.ts";
import { untilEnded, type WaitOptions } from "./waiting.ts";

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface JobFilter {
  user?: string | undefined;
  state?: string | undefined;
  /** The most to give in all. */
  limit?: number | undefined;
}

export interface TaskFilter {
  state?: string | undefined;
  component?: string | undefined;
  index?: number | undefined;
}

export interface QueueFilter {
  /** Ids of jobs or of a Slurm array's tasks, or like `34_1`. They are listed whenever they ended. */
  jobs?: readonly string[] | undefined;
  users?: readonly string[] | undefined;
  names?: readonly string[] | undefined;
  /** Adds the jobs that have ended since then, and the ended tasks of arrays. */
  since?: Date | undefined;
}

/** A gateway unpacks, checks and stores an image after its last byte. */
const STORE_WAIT_MS = 3_600_000;

/** The most that a gateway gives. */
const MAX_TOP_TASKS = 5000;

function checkKey(key: string): void {
  if (/^[ -~]+$/.test(key)) return;
  throw new AllotError("invalid", "an idempotency key must be printable ASCII, and not empty");
}

export class Api {
  /** Is told how the sending or fetching of files goes. */
  onTransfer: OnTransfer | undefined;
  readonly #transport: Transport;
  readonly people: PeopleApi;
  readonly secrets: SecretsApi;
  readonly services: ServicesApi;

  constructor(endpoint: Endpoint, patience?: Partial<Patience>) {
    this.#transport = new Transport(endpoint, patience);
    this.people = new PeopleApi(this.#transport);
    this.secrets = new SecretsApi(this.#transport);
    this.services = new ServicesApi(this.#transport, (job) => this.#withFilesSent(job));
  }

  /** `jobFile` is sent as JSON, after the files that it names. Resolves once the job is stored. */
  async submit(
    jobFile: object,
    key: string = newKey(),
    { terminal, ...attachment }: Attachment = {},
  ): Promise<{ id: string }> {
    checkKey(key);
    const query = { ...attachment, ...terminal };
    const body = await this.#withFilesSent(jobFile);
    return this.#transport.json({ method: "POST", path: "/v1/jobs", query, body, key });
  }

  /** `plan` and `submit` in one request. Undefined if the job may be impossible, and is not stored. */
  async submitIfPossible(jobFile: object, key: string): Promise<{ id: string } | undefined> {
    const body = await this.#withFilesSent(jobFile);
    const request = { method: "POST", path: "/v1/jobs", body, key, prefer: "if-possible" } as const;
    try {
      return await this.#transport.json(request);
    } catch (error) {
      if (error instanceof AllotError && error.code === "conflict") return undefined;
      throw error;
    }
  }

  plan(jobFile: object, { advises = false } = {}): Promise<Plan> {
    return this.#transport.json({
      method: "POST",
      path: "/v1/plan",
      body: jobFile,
      prefer: advises ? undefined : "return=minimal",
    });
  }

  /** With `waitMs`, answers when the job ends or the time is up. */
  async showJob(job: string, options: { waitMs?: number } & Abortable = {}): Promise<view.Job> {
    const { waitMs, signal } = options;
    const query = { wait: waitMs ? `${Math.ceil(waitMs)}ms` : undefined };
    return this.#transport.json({ method: "GET", path: jobPath(job), query, waitMs, signal });
  }

  /** Resolves when the job has ended, in whatever way. Throws `timeout` after `timeoutMs`. */
  waitJob(job: string, options: WaitOptions = {}): Promise<view.Job> {
    return untilEnded(`job ${job}`, options, (id, waitMs, signal) =>
      this.showJob(id ?? job, { waitMs, signal }),
    );
  }

  /** `submit` and `waitJob`, which for a short job are one request. */
  async runJob(
    jobFile: object,
    key: string = newKey(),
    options: WaitOptions = {},
  ): Promise<view.Job> {
    checkKey(key);
    const body = await this.#withFilesSent(jobFile);
    return untilEnded("the job", options, (id, waitMs, signal) => {
      if (id !== undefined) return this.showJob(id, { waitMs, signal });
      const query = { wait: `${Math.ceil(waitMs)}ms` };
      const request = { query, body, key, waitMs, signal };
      return this.#transport.json({ method: "POST", path: "/v1/run", ...request });
    });
  }

  /** Newest first. */
  listJobs({ limit, ...filter }: JobFilter = {}): AsyncGenerator<view.Job, void> {
    return this.#transport.list("/v1/jobs", "jobs", filter, limit);
  }

  /** Oldest first. A large array comes in several parts. */
  listQueue({ jobs, users, names, since }: QueueFilter = {}): AsyncGenerator<ListedJob, void> {
    const lists = { jobs: jobs?.join(), users: users?.join(), names: names?.join() };
    return this.#transport.list("/v1/queue", "jobs", { ...lists, since: since?.toISOString() });
  }

  async *listTasks(job: string, filter: TaskFilter = {}): AsyncGenerator<view.Task, void> {
    // A name or `last` could come to mean another job between two pages.
    const id = /^\d+$/.test(job) ? job : (await this.showJob(job)).id;
    yield* this.#transport.list<view.Task>(`${jobPath(id)}/tasks`, "tasks", filter);
  }

  /** With `tasks`, only those. */
  async cancelJob(job: string, tasks?: readonly number[]): Promise<view.Job> {
    const path = `${jobPath(job)}${tasks ? "/tasks" : ""}/cancel`;
    return this.#transport.json({ method: "POST", path, body: tasks && { tasks } });
  }

  cancelJobs(filter: CancelFilter): Promise<{ cancelled: number }> {
    return this.#transport.json({ method: "POST", path: "/v1/jobs/cancel", body: filter });
  }

  async signalJob(
    job: string,
    body: SignalOptions & { signal: string | number },
  ): Promise<view.Job> {
    const path = `${jobPath(job)}/signal`;
    return this.#transport.json({ method: "POST", path, body, key: newKey() });
  }

  async requeueJob(job: string, tasks?: readonly number[]): Promise<view.Job> {
    const path = `${jobPath(job)}/requeue`;
    return this.#transport.json({ method: "POST", path, body: { tasks }, key: newKey() });
  }

  async top(filter: { job?: string | undefined; user?: string | undefined } = {}): Promise<Top> {
    const query = { ...filter, limit: MAX_TOP_TASKS };
    return this.#transport.json({ method: "GET", path: "/v1/top", query });
  }

  async holdJob(job: string): Promise<view.Job> {
    return this.#transport.json({ method: "POST", path: `${jobPath(job)}/hold` });
  }

  async releaseJob(job: string): Promise<view.Job> {
    return this.#transport.json({ method: "POST", path: `${jobPath(job)}/release` });
  }

  releaseAllJobs(): Promise<{ released: number }> {
    return this.#transport.json({ method: "POST", path: "/v1/jobs/release" });
  }

  /** `tasks`: the indices to run again; without it, all that failed. */
  async retryJob(job: string, body: TaskChoice & NewNeeds = {}): Promise<view.Job> {
    const path = `${jobPath(job)}/retry`;
    return this.#transport.json({ method: "POST", path, body, key: newKey() });
  }

  async updateJob(job: string, change: JobChange): Promise<view.Job> {
    return this.#transport.json({ method: "PATCH", path: jobPath(job), body: change });
  }

  async scaleJob(job: string, component: string, count: number): Promise<view.Job> {
    const path = `${jobPath(job)}/scale`;
    return this.#transport.json({ method: "POST", path, body: { component, count } });
  }

  /** Copies what the job's tasks have collected into `dir`. */
  async fetchFiles(job: view.Job, dir: string, options: FetchOptions = {}): Promise<FetchedTask[]> {
    const { fetchFiles } = await import("./fetch.ts");
    const what = { job, path: jobPath(job.id), dir };
    return fetchFiles(this.#transport, what, options, this.onTransfer);
  }

  async why(job: string, { advises = false } = {}): Promise<Why> {
    return this.#transport.json({
      method: "GET",
      path: `${jobPath(job)}/why`,
      prefer: advises ? undefined : "return=minimal",
    });
  }

  /** Reads no faster than it is consumed, and loses or repeats no byte across a failover. */
  logs(job: string, options: LogOptions = {}): AsyncGenerator<LogEvent, void> {
    return readLogs(this.#transport, (id) => `${jobPath(id)}/logs`, job, options);
  }

  /** `bytes` start at `offset` of the input of `attempt`. `last`: none will follow them. */
  async writeInput(
    job: string,
    query: InputPosition,
    bytes: Uint8Array,
    signal?: AbortSignal,
  ): Promise<InputReceipt> {
    const path = `${jobPath(job)}/input`;
    return this.#transport.json({ method: "POST", path, query, body: bytes, signal });
  }

  steps(job: string): StepRoutes {
    return new StepRoutes(this.#transport, jobPath(job));
  }

  /** The jobs that have ended, as a trace in the Standard Workload Format. */
  exportJobs(): AsyncGenerator<Uint8Array, void> {
    return this.#download("the trace", { path: "/v1/trace" });
  }

  /** The time zone is this machine's, unless one is given. */
  async addSchedule(name: string, timing: ScheduleOptions, jobFile: object): Promise<Schedule> {
    const { cron, overlap, tz = Intl.DateTimeFormat().resolvedOptions().timeZone } = timing;
    const body = await this.#withFilesSent(jobFile);
    const request = { path: schedulePath(name), query: { cron, tz, overlap }, body };
    return this.#transport.json({ method: "PUT", ...request, key: newKey() });
  }

  /** By user, then by name. */
  listSchedules(user?: string): AsyncGenerator<Schedule, void> {
    return this.#transport.list("/v1/schedules", "schedules", { user });
  }

  async removeSchedule(name: string, user?: string): Promise<{ name: string }> {
    const request = { path: schedulePath(name), body: { user }, key: newKey() };
    return this.#transport.json({ method: "DELETE", ...request });
  }

  releaseSchedules(which: {
    name?: string | undefined;
    user?: string | undefined;
  }): Promise<{ released: number }> {
    return this.#transport.json({ method: "POST", path: "/v1/schedules/release", body: which });
  }

  usage(query: UsageQuery = {}): Promise<view.Usage> {
    return this.#get("/v1/usage", query);
  }

  listRoles(): Promise<view.Role[]> {
    return this.#get("/v1/roles");
  }

  async setRole(
    name: string,
    change: RoleSettings,
  ): Promise<{ role: view.Role; warnings: string[] }> {
    const path = `/v1/roles/${segment(name)}`;
    return this.#transport.json({ method: "PATCH", path, body: change });
  }

  /** In order of name. */
  listAgents(): AsyncGenerator<view.Agent, void> {
    return this.#transport.list("/v1/agents", "agents");
  }

  async drainAgent(name: string, deadline?: string, at?: string): Promise<view.Agent> {
    const path = `/v1/agents/${segment(name)}/drain`;
    return this.#transport.json({ method: "POST", path, body: { deadline, at } });
  }

  async resumeAgent(name: string): Promise<view.Agent> {
    return this.#transport.json({ method: "POST", path: `/v1/agents/${segment(name)}/resume` });
  }

  async removeAgent(name: string): Promise<{ name: string }> {
    return this.#transport.json({ method: "DELETE", path: `/v1/agents/${segment(name)}` });
  }

  listFrameworks(): Promise<view.Framework[]> {
    return this.#get("/v1/frameworks");
  }

  /** In order of id. */
  async *listFrameworkTasks(name: string): AsyncGenerator<FrameworkTask, void> {
    yield* this.#transport.list<FrameworkTask>(`/v1/frameworks/${segment(name)}/tasks`, "tasks");
  }

  async *frameworkLog(
    name: string,
    task: string,
    { signal, ...filter }: FrameworkLogOptions = {},
  ): AsyncGenerator<Uint8Array, void> {
    const path = `/v1/frameworks/${segment(name)}/logs`;
    yield* this.#download("the output", { path, query: { task, ...filter }, signal });
  }

  /** `jobFile` runs its scheduler. */
  async spawnFramework(name: string, jobFile: object): Promise<{ id: string; job: string }> {
    const body = await this.#withFilesSent(jobFile);
    const request = { path: "/v1/frameworks", query: { name }, body, key: newKey() };
    return this.#transport.json({ method: "POST", ...request });
  }

  async stopFramework(name: string): Promise<{ id: string }> {
    return this.#transport.json({ method: "DELETE", path: `/v1/frameworks/${segment(name)}` });
  }

  listImages(): Promise<view.Image[]> {
    return this.#get("/v1/images");
  }

  /** `upload` gives the archive, and is called again for each gateway that is tried. */
  async addImage(name: string, upload: () => AsyncIterable<Uint8Array>): Promise<view.Image> {
    const path = `/v1/images/${segment(name)}`;
    return this.#transport.json({ method: "PUT", path, upload, waitMs: STORE_WAIT_MS });
  }

  async removeImage(name: string): Promise<{ name: string }> {
    return this.#transport.json({ method: "DELETE", path: `/v1/images/${segment(name)}` });
  }

  /** Waits for a leader, and asks nobody else. */
  status(): Promise<BriefStatus> {
    return this.#transport.json({ method: "GET", path: "/v1/status", prefer: "return=minimal" });
  }

  /** A gateway of the first release lists no members. */
  async fullStatus(): Promise<Status> {
    const status = await this.#get<BriefStatus & Partial<Status>>("/v1/status");
    const { masters = [], schedulers = [], replicas = [], versions = [] } = status;
    const { warnings = [OLD_GATEWAY] } = status;
    return { ...status, masters, schedulers, replicas, versions, warnings };
  }

  /** Fails every call in progress. An idle client keeps no process alive, closed or not. */
  close(): void {
    this.#transport.close();
  }

  #withFilesSent(jobFile: object): Promise<object> {
    return withFilesSent(this.#transport, jobFile, this.onTransfer);
  }

  async *#download(
    what: string,
    request: { path: string; query?: object } & Abortable,
  ): AsyncGenerator<Uint8Array, void> {
    const transport = this.#transport;
    const response = await transport.persist(request.signal, (url) =>
      transport.open(url, { method: "GET", ...request }),
    );
    response.setTimeout(0);
    try {
      yield* response;
    } catch {
      request.signal?.throwIfAborted();
      throw new AllotError("unreachable", `the connection was lost, and ${what} is incomplete`);
    }
  }

  #get<Result>(path: string, query?: object): Promise<Result> {
    return this.#transport.json({ method: "GET", path, query });
  }
}

const OLD_GATEWAY = {
  code: "mixed-versions",
  message: "the master that answered is too old to list members and warnings: upgrade allot there",
} as const;

function schedulePath(name: string): string {
  return `/v1/schedules/${segment(name)}`;
}
