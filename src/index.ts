/** The whole public surface of the library. */

export type { Member, Warning } from "./api/health.ts";
export type { KeyRotation } from "./api/rotation.ts";
export type { RemovedUser } from "./api/users.ts";
export type {
  Advice,
  CancelFilter,
  FrameworkLogOptions,
  JobChange,
  NewNeeds,
  Output,
  Plan,
  RoleSettings,
  SignalOptions,
  Status,
  TaskChoice,
  TokenRights,
  UsageQuery,
  Why,
} from "./api/wire.ts";
export { AllotError, type ErrorCode } from "./client/errors.ts";
export type { FetchedTask, FetchOptions } from "./client/fetched.ts";
export type { CallOptions, FunctionPool } from "./frameworks/functions/types.ts";
export type {
  CommandLaunch,
  Demand,
  Driver,
  Executor,
  ExecutorCallbacks,
  ExecutorLaunch,
  ExecutorTaskLaunch,
  FrameworkCallbacks,
  Launch,
  Offer,
  ResourceRequest,
  TaskUpdate,
} from "./frameworks/library/types.ts";
export type { ComponentFile, JobFile } from "./job-file/job.ts";
export type { Cluster, ConnectOptions, StartOptions, SubmitOptions } from "./library/cluster.ts";
export { connect, startCluster } from "./library/cluster.ts";
export type { JobHandle, LogOptions, WaitOptions } from "./library/job.ts";
export type {
  Agents,
  Frameworks,
  Images,
  Jobs,
  Keys,
  Roles,
  Tokens,
  Users,
} from "./library/operating.ts";
export type {
  FrameworkOptions,
  FunctionsOptions,
  SpawnedFramework,
  SpawnOptions,
} from "./library/options.ts";
export type { Schedules } from "./library/schedules.ts";
export type { Secrets } from "./library/secrets.ts";
export type { ExecOptions, RankOutcome, StepHandle, StepOutput } from "./library/step.ts";
export type { FrameworkTask } from "./protocol/framework-tasks.ts";
export type { Top } from "./protocol/live-use.ts";
export type { Rollout, UpdatePlan } from "./protocol/rollouts.ts";
export type { Schedule, ScheduleOptions } from "./protocol/schedules.ts";
export type { Secret, SecretOptions } from "./protocol/secrets.ts";
export type { AuditLine, Token } from "./protocol/tokens.ts";
export type {
  Agent,
  Framework,
  Image,
  Job,
  JobState,
  Role,
  RoleDefaults,
  Task,
  TaskState,
  Usage,
} from "./protocol/views.ts";
export type { Volume } from "./protocol/volumes.ts";
