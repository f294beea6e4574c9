/** A job as its scheduler keeps it: components, the attempts that are out, and those that ended. */
import type { Begin, JobSpec } from "../../../protocol/job-spec.ts";
import type { LoanReason } from "../../../protocol/loans.ts";
import type { Resources } from "../../../protocol/resources.ts";
import type { Ending, Pauses } from "../../../protocol/slot.ts";
import type { JobState } from "../../../protocol/views.ts";
import {
  type AgentRef,
  type Application,
  createApplication,
  type Instance,
  withSuccessor,
} from "./application.ts";
import {
  type AppComponent,
  type Component,
  createAppComponent,
  createComponent,
  hasSucceeded,
  isOver,
} from "./component.ts";
import { emptyResults, type Results } from "./results.ts";

export const DEPENDENCY_FAILED = "dependency-failed";
export const CANNOT_START = "cannot-start";

/** An attempt that was launched and has no outcome yet. */
export interface LiveAttempt {
  readonly component: number;
  readonly ordinal: number;
  /** A position in `Job.agents`. */
  readonly agent: number;
  /** In the order of its spec's. */
  readonly ports?: number[] | undefined;
  /** Unless they are its component's, which an update may change. */
  resources?: Resources | undefined;
  /** From here on, what is not journaled, as the agent tells it again. */
  phase: "queued" | "launching" | "running" | "suspended" | "quiesced";
  startedAt?: number | undefined;
  suspensions?: number | undefined;
  pauses?: Pauses;
  /** Set while its CPUs are only borrowed. */
  loan?: LoanReason | undefined;
  slot?: string | undefined;
}

/** How an attempt ended, as its agent told it. */
export type Ended = Omit<Ending, "task">;

/** How a job came to be. One of the first release has none. */
export interface Origin {
  /** Of the request, to tell a repeat of it from another job under the same key. */
  readonly fingerprint?: string | undefined;
  /** Its tasks' tokens derive from this. */
  readonly secret?: string | undefined;
  /** The job that submitted it, the one that submitted that, and so on. */
  readonly ancestors?: number[] | undefined;
}

export interface Submission {
  readonly id: number;
  readonly user: string;
  readonly key: string;
  readonly submittedAt: number;
  readonly origin?: Origin | undefined;
  /** Of its packed spec. */
  readonly bytes: number;
  /** With its role, its role's defaults, and real ids in `after` and `afterAny`. */
  readonly spec: JobSpec & { readonly role: string };
}

/** A wait for another job to fail, to start, or to succeed index by index. */
export interface Condition {
  readonly job: number;
  readonly until: "failure" | "start" | "each";
  /** That job has ended otherwise, and what waited for it was cancelled. */
  readonly isLost: boolean;
}

const NO_CONDITIONS: readonly Condition[] = [];

export function orNone(conditions: readonly Condition[] | undefined): readonly Condition[] {
  return conditions?.length ? conditions : NO_CONDITIONS;
}

function conditionsOf({ afterFailure, afterStart, afterEach }: JobSpec): readonly Condition[] {
  if (!afterFailure && !afterStart && !afterEach) return NO_CONDITIONS;
  const on = (until: Condition["until"], ids: readonly string[] = []): Condition[] =>
    ids.map((id) => ({ job: Number(id), until, isLost: false }));
  return [...on("failure", afterFailure), ...on("start", afterStart), ...on("each", afterEach)];
}

export function beginTimeOf(begin: Begin, wallMs: number): number {
  return "at" in begin ? begin.at : Math.round(wallMs) + begin.inMs;
}

export interface Job extends Omit<Submission, "spec" | "bytes"> {
  /** Of its latest spec. */
  bytes: number;
  name: string;
  readonly role: string;
  readonly isInteractive: boolean;
  priority: number;
  /** It starts no task. Those that have started run on. */
  isOnHold: boolean;
  /** Everyone in its role may operate it. */
  isShared: boolean;
  readonly notify: JobSpec["notify"];
  hasToldBegin: boolean;
  startedAt: number | null;
  endedAt: number | null;
  /** Why it was cancelled. */
  reason: string | null;
  /** Those of its dependencies that are not met yet. One for which it was cancelled is first. */
  after: number[];
  afterAny: number[];
  conditions: readonly Condition[];
  /** A singleton that has yet to have its turn. The namesake that it waits for is in `afterAny`. */
  awaitsNamesakes: boolean;
  /** The wall time that it waits for, until that has come. */
  beginAt: number | undefined;
  readonly components: Component[];
  /** Attempts are numbered from 1 across the job. */
  attempts: number;
  readonly live: Map<number, LiveAttempt>;
  readonly results: Results;
  readonly agents: AgentRef[];
  /** Of its latest retries and requeues, so that a repeated request is not a second one. */
  retryKeys: string[];
  readonly application: Application | undefined;
}

export interface AppJob extends Job {
  readonly components: AppComponent[];
  readonly application: Application;
}

export function createJob({ id, user, key, submittedAt, bytes, origin, spec }: Submission): Job {
  const [first] = spec.components;
  const program = first?.script === undefined ? first?.command[0]?.split("/").at(-1) : "script";
  return {
    // Spelled out: a spread would make each job a slow dictionary of twice the size.
    id,
    user,
    key,
    submittedAt,
    bytes,
    origin,
    name: spec.name ?? program ?? "",
    role: spec.role,
    isInteractive: spec.interactive === true,
    priority: spec.priority,
    isOnHold: spec.hold === true,
    isShared: spec.shared === true,
    notify: spec.notify,
    hasToldBegin: false,
    startedAt: null,
    endedAt: null,
    reason: null,
    after: spec.after.map(Number),
    afterAny: spec.afterAny.map(Number),
    conditions: conditionsOf(spec),
    awaitsNamesakes: spec.singleton === true,
    beginAt: spec.begin && beginTimeOf(spec.begin, submittedAt),
    components: spec.components.map((one, at) =>
      spec.type ? createAppComponent(one, at) : createComponent(one),
    ),
    attempts: 0,
    live: new Map(),
    results: emptyResults(),
    agents: [],
    retryKeys: [],
    application: createApplication(user, spec),
  };
}

export function isApplication(job: Job): job is AppJob {
  return job.application !== undefined;
}

/** With their successors. */
export function instancesOf({ components }: AppJob): Instance[] {
  return components.flatMap(({ replicas }) => withSuccessor(replicas.instances, replicas));
}

export function componentOf<Of extends Job>(
  job: Of,
  { component }: { readonly component: number },
): Of["components"][number] {
  return job.components[component] as Component;
}

export function sibling<Of extends Job>(job: Of, name: string): Of["components"][number] {
  return job.components.find(({ spec }) => spec.name === name) as Component;
}

/** Its position in `Job.agents`, where it is added if it is new. */
export function noteAgent({ agents }: Job, agent: AgentRef): number {
  const at = agents.findLastIndex(({ id }) => id === agent.id);
  return at < 0 ? agents.push(agent) - 1 : at;
}

export function hasStarted({ phase }: LiveAttempt): boolean {
  return phase !== "queued" && phase !== "launching";
}

/** Whether all of it waits: for other jobs, or for its begin time. */
export function isDeferred({ after, afterAny, conditions, beginAt }: Job): boolean {
  if (after.length + afterAny.length > 0 || beginAt !== undefined) return true;
  return conditions.length > 0 && conditions.some(({ until }) => until !== "each");
}

/** The job for whose sake it, or some of its tasks, was cancelled. */
export function failedDependencyOf({ after, conditions }: Job): number | undefined {
  return conditions.find(({ isLost }) => isLost)?.job ?? after[0];
}

export function hasEnded({ application, components }: Job): boolean {
  return application?.hasEnded ?? components.every(isOver);
}

export function stateOf(job: Job): JobState {
  const { components, live, reason, application } = job;
  if (hasEnded(job)) {
    // One that was scaled to nothing has no task to show that it was cancelled.
    if (application && reason !== null) return "cancelled";
    if (components.every(hasSucceeded)) return "succeeded";
    const hasFailed = components.some(({ counts }) => counts.failed + counts.lost > 0);
    return hasFailed && reason === null ? "failed" : "cancelled";
  }
  if (application) return job.startedAt === null ? "pending" : "running";
  if (components.some(({ counts, size }) => counts.pending + counts.launched < size))
    return "running";
  for (const attempt of live.values()) if (hasStarted(attempt)) return "running";
  return "pending";
}

/** The id by which the master and agents know an attempt. */
export function attemptId(job: Pick<Job, "id">, attempt: number): string {
  return `${job.id}.${attempt}`;
}

export function parseId(id: string): [job: number, part: number] {
  const dot = id.indexOf(".");
  return [Number(id.slice(0, dot)), Number(id.slice(dot + 1))];
}

export function demandId(job: Pick<Job, "id">, component: number): string {
  return `${job.id}.${component}`;
}
