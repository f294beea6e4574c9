/** What a gateway asks of the batch framework. */

import * as z from "zod";
import { extra, needs } from "./capabilities.ts";
import { type FilesInUse, listFilesInUse, vouchForUse } from "./files.ts";
import { beginSchema, jobSpecSchema } from "./job-spec.ts";
import type { RunningPage } from "./live-use.ts";
import { type Delivery, takeNotifications } from "./notifications.ts";
import type { QueuePage } from "./queue.ts";
import { resourcesSchema } from "./resources.ts";
import { inheritedSchema } from "./rollouts.ts";
import { type ScheduleResults, scheduleRequests } from "./schedules.ts";
import { type SecretResults, secretRequests } from "./secrets.ts";
import { type ServiceResults, serviceRequests } from "./service-requests.ts";
import { signalOrderSchema } from "./signals.ts";
import { JOB_STATES, TASK_STATES, USAGE_GROUPS } from "./states.ts";
import type * as view from "./views.ts";

export const MAX_SEARCH_LENGTH = 200;
export const MAX_PAGE = 5000;
export const MAX_WAIT_MS = 60_000;
/** In one request that names tasks by index. */
export const MAX_NAMED_TASKS = 100_000;

export const count = z.int().nonnegative();
export const page = z.int().positive().max(MAX_PAGE);

/** A job's id; or the name of one of `user`, or `last` for their latest. */
const aboutJob = { user: z.string(), job: z.string() };
const indices = z.array(count).min(1).max(MAX_NAMED_TASKS);
/** For the tasks that have yet to start. Zero takes a resource away, and others stay as they are. */
const newResources = needs("job-control", resourcesSchema.optional());

/** Newest first; `before` is the last id of the previous page, or its cursor. */
const jobFilter = {
  ofUser: z.string().optional(),
  state: z.enum(JOB_STATES).optional(),
  before: z.string().optional(),
  limit: page,
};

export const batchRequests = [
  ...serviceRequests,
  z.object({
    type: z.literal("submit"),
    user: z.string(),
    key: z.string(),
    spec: jobSpecSchema,
    /** Of what the client sent. The same key with another one is refused. */
    fingerprint: extra("fingerprints", z.string().optional()),
    /** The job whose task submits it. */
    parent: needs("job-tokens", z.string().optional()),
    /** With this, the answer has the job too, and comes when that ends or the time is up. */
    waitMs: extra("submit-and-wait", count.max(MAX_WAIT_MS).optional()),
  }),
  needs("job-tokens", z.object({ type: z.literal("identifyTask"), token: z.string() })),
  /** The tasks that run now: of one job, perhaps only some of its indices, or of all. */
  needs(
    "live-use",
    z.object({
      type: z.literal("listRunning"),
      user: z.string(),
      job: z.string().optional(),
      indices: z.array(count).max(MAX_PAGE).optional(),
      ofUser: z.string().optional(),
      withGpus: z.boolean().optional(),
      limit: page,
    }),
  ),
  z.object({ type: z.literal("planJob"), user: z.string(), spec: jobSpecSchema }),
  /** With `waitMs`, answers when the job ends or the time is up. */
  z.object({ type: z.literal("showJob"), ...aboutJob, waitMs: count.max(MAX_WAIT_MS).optional() }),
  z.object({ type: z.literal("listJobs"), ...jobFilter }),
  /** Looks at a bounded number of jobs, so a page may be short and still have a cursor. */
  z.object({
    type: z.literal("searchJobs"),
    ...jobFilter,
    role: z.string().optional(),
    /** Part of the name or the id, in any letter case. */
    text: z.string().max(MAX_SEARCH_LENGTH).optional(),
    /** Part of the user's name, in any letter case. */
    userText: needs("user-search", z.string().max(MAX_SEARCH_LENGTH).optional()),
    isApplication: z.boolean().optional(),
  }),
  /** Without `sinceMs`, it has only the tasks of an array that have not ended. */
  needs(
    "queue",
    z.object({
      type: z.literal("listQueue"),
      /** An id may be a task's. These are listed whenever they ended. */
      jobs: z
        .array(z.object({ id: count, index: count.optional() }))
        .max(MAX_PAGE)
        .optional(),
      ofUsers: z.array(z.string()).optional(),
      names: z.array(z.string()).optional(),
      sinceMs: z.int().optional(),
      /** A job, and an ordinal of its array. */
      cursor: z.tuple([count, count]).optional(),
      limit: page,
    }),
  ),
  z.object({ type: z.literal("jobStatistics") }),
  /** The latest attempts of a job or, without one, of all. */
  z.object({
    type: z.literal("timeline"),
    user: z.string(),
    job: z.string().optional(),
    /** Without `job`: only the attempts on this agent. */
    agent: z.string().optional(),
    limit: page,
  }),
  /** Whole days in UTC: from the one that holds `sinceMs`, and before the one that holds `untilMs`. */
  z.object({
    type: z.literal("usage"),
    by: z.enum(USAGE_GROUPS),
    sinceMs: z.int().optional(),
    untilMs: needs("usage-until", z.int().optional()),
  }),
  needs("role-defaults", z.object({ type: z.literal("countInRole"), role: z.string() })),
  z.object({
    type: z.literal("listTasks"),
    ...aboutJob,
    state: z.enum(TASK_STATES).optional(),
    component: z.string().optional(),
    index: count.optional(),
    cursor: count.optional(),
    limit: page,
  }),
  /**
   * Where a job's output is. With `waitMs`, and while nothing has ended since `cursor` and the
   * running attempts are still those of `version`, the answer waits.
   */
  z.object({
    type: z.literal("listAttempts"),
    ...aboutJob,
    cursor: count,
    version: count.optional(),
    /** Leaves other tasks out of those that run. */
    only: extra(
      "steps",
      z.object({ component: z.string().optional(), index: count.optional() }).optional(),
    ),
    waitMs: count.max(MAX_WAIT_MS).optional(),
    limit: page,
  }),
  z.object({ type: z.literal("cancelJob"), ...aboutJob }),
  needs("job-control", z.object({ type: z.literal("cancelTasks"), ...aboutJob, indices })),
  /** Cancels some of the jobs that match. Repeat it until none. */
  needs(
    "job-control",
    z.object({
      type: z.literal("cancelJobs"),
      ofUser: z.string(),
      name: z.string().optional(),
      state: z.enum(JOB_STATES).optional(),
    }),
  ),
  needs(
    "job-control",
    z.object({
      type: z.literal("requeueJob"),
      ...aboutJob,
      key: z.string(),
      indices: indices.optional(),
    }),
  ),
  needs(
    "signals",
    z.object({
      type: z.literal("signalJob"),
      ...aboutJob,
      order: signalOrderSchema,
      indices: indices.optional(),
    }),
  ),
  needs("job-holds", z.object({ type: z.literal("holdJob"), ...aboutJob })),
  needs("job-holds", z.object({ type: z.literal("releaseJob"), ...aboutJob })),
  /** Releases some of those on hold: everyone's, or one user's in these roles. Repeat it until none. */
  needs(
    "job-holds",
    z.object({
      type: z.literal("releaseJobs"),
      only: z.object({ user: z.string(), roles: z.array(z.string()) }).optional(),
    }),
  ),
  /** `key` tells a repeated request from a second retry. */
  z.object({
    type: z.literal("retryJob"),
    ...aboutJob,
    key: z.string(),
    indices: z.array(count).optional(),
    timeLimitMs: needs("job-control", z.int().positive().optional()),
    resources: newResources,
  }),
  z.object({
    type: z.literal("updateJob"),
    ...aboutJob,
    priority: z.int().optional(),
    timeLimitMs: z.int().positive().optional(),
    resources: newResources,
    begin: needs("job-control", beginSchema.optional()),
    name: needs("job-control", z.string().optional()),
    /** Of an array. Zero is no limit. */
    maxRunning: needs("job-control", count.optional()),
    /** An application's new components. */
    spec: jobSpecSchema.optional(),
    /** The values that the spec took from its submitter's shell. These alone restart nothing. */
    inherited: extra("rollouts", inheritedSchema.optional()),
  }),
  z.object({ type: z.literal("scaleJob"), ...aboutJob, component: z.string(), count }),
  z.object({ type: z.literal("whyJob"), ...aboutJob }),
  needs("images-in-use", z.object({ type: z.literal("listImagesInUse") })),
  /** Answers with those of the checkpoints that no task will ever need. */
  z.object({ type: z.literal("siftCheckpoints"), names: z.array(z.string()).max(MAX_PAGE) }),
  ...scheduleRequests,
  ...secretRequests,
  takeNotifications,
  listFilesInUse,
  vouchForUse,
] as const;

export interface BatchResults extends SecretResults, ServiceResults, ScheduleResults {
  takeNotifications: Delivery[];
  submit: { id: string; job?: view.Job };
  identifyTask: view.CallingTask;
  listRunning: RunningPage;
  planJob: view.Waiting;
  showJob: view.Job;
  listJobs: view.Job[];
  searchJobs: view.JobPage;
  listQueue: QueuePage;
  jobStatistics: view.JobStatistics;
  timeline: view.Timeline;
  usage: view.Usage;
  listTasks: view.TaskPage;
  listAttempts: view.AttemptPage;
  cancelJob: view.Job;
  cancelTasks: view.Job;
  cancelJobs: { cancelled: number };
  requeueJob: view.Job;
  signalJob: view.Job;
  holdJob: view.Job;
  releaseJob: view.Job;
  releaseJobs: { released: number };
  retryJob: view.Job;
  updateJob: view.Job;
  whyJob: view.Waiting;
  scaleJob: view.Job;
  listImagesInUse: string[];
  siftCheckpoints: string[];
  listFilesInUse: FilesInUse;
  vouchForUse: null;
  /** The jobs are those that have not ended. */
  countInRole: { jobs: number; schedules: number; secrets: number };
}
