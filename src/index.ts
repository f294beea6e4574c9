/** The whole public surface of the library. */
export type { Cluster, ConnectOptions, StartOptions, SubmitOptions } from "./client/cluster.ts";
export { connect, startCluster } from "./client/cluster.ts";
export { AllotError, type ErrorCode } from "./client/errors.ts";
export type { JobHandle, LogOptions, WaitOptions } from "./client/job.ts";
export type { Output, Plan, Status, Why } from "./client/wire.ts";
export type { ComponentFile, JobFile } from "./job-file/job.ts";
export type { Job, JobState, Task, TaskState } from "./protocol/views.ts";
