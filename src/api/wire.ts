/** What the gateway and its clients agree on, beyond the protocol's views. Loads nothing. */
import type { Job, JobState } from "../protocol/views.ts";
import type { Advice } from "./answers.ts";

export type { JobPage } from "../protocol/views.ts";
export type { Advice, AgentPage, BriefStatus, InputReceipt, Plan, Status, Why } from "./answers.ts";

export interface TerminalSize {
  rows: number;
  columns: number;
}

/** What ties a job of one task to a client, and so is no key of a job file. */
export interface Attachment {
  /** The task reads what is sent to the job's `input` route, and ends if its client vanishes. */
  stdin?: boolean | undefined;
  /** As `stdin`, through a pseudo-terminal. */
  terminal?: TerminalSize | undefined;
}

/** Of one request that carries input. */
export const MAX_INPUT_BYTES = 256 << 10;

/** Durations and sizes as in job files. Null removes a setting, and a missing key leaves it. */
export interface RoleSettings {
  weight?: number | null | undefined;
  guarantee?: Readonly<Record<string, number | string>> | null | undefined;
  limit?: Readonly<Record<string, number | string>> | null | undefined;
  reclaimAfter?: string | null | undefined;
  defaultMem?: string | null | undefined;
  defaultTimeLimit?: string | null | undefined;
  maxTimeLimit?: string | null | undefined;
}

/** For the tasks that have yet to start. The time limit also reaches those that run. */
export interface NewNeeds {
  /** Like `90s` or `1h30m`. */
  timeLimit?: string | undefined;
  cpus?: number | string | undefined;
  /** Like `512M` or `2G`. */
  mem?: string | undefined;
  gpus?: number | string | undefined;
}

export interface JobChange extends NewNeeds {
  priority?: number | undefined;
  /** As in a job file, or `now`. */
  begin?: string | undefined;
  name?: string | undefined;
  /** How many tasks of an array may run at once. 0 is no limit. */
  maxRunning?: number | undefined;
}

export interface TaskChoice {
  /** By index. */
  tasks?: readonly number[] | undefined;
}

export interface SignalOptions extends TaskChoice {
  /** Which of a task's processes get it. By default its first, but all for KILL, STOP and CONT. */
  to?: "first" | "steps" | "all" | undefined;
}

/** At least one is needed, and a job must match all that are given. */
export interface CancelFilter {
  /** By default, the caller. Only an admin may name another. */
  user?: string | undefined;
  name?: string | undefined;
  state?: "pending" | "running" | undefined;
}

export interface TokenRights {
  user?: string | undefined;
  roles?: readonly string[] | undefined;
  admin?: boolean | undefined;
  agent?: boolean | undefined;
  readOnly?: boolean | undefined;
  /** How long it lasts, like `90d`. By default, until it is revoked. */
  expires?: string | undefined;
}

/** Which output to read. */
export interface LogFilter {
  /** Keep reading until the job ends. */
  follow?: boolean | undefined;
  /** Only the last lines that each task has written so far, of each stream. */
  tail?: number | undefined;
  /** A task's index. */
  task?: number | undefined;
  component?: string | undefined;
  stream?: "stdout" | "stderr" | undefined;
}

/** Of a task of a user's framework. By default its `stdout`, as far as that is written. */
export interface FrameworkLogOptions extends Pick<LogFilter, "follow" | "tail" | "stream"> {
  signal?: AbortSignal | undefined;
}

/** Some bytes of one task's output. Of several tasks, a piece ends where a line does. */
export interface Output {
  component: string;
  index: number;
  /** From 1. */
  attempt: number;
  stream: "stdout" | "stderr";
  bytes: Uint8Array;
}

/** How far a reader has come: enough to go on through another gateway. */
export interface LogPosition {
  cursor: number;
  /** Whether all that `tail` applies to has been read. */
  caughtUp: boolean;
  /** The next byte of each log that is partly read. */
  offsets: [log: string, offset: number][];
}

/** A line of JSON in a framed log stream. `length` raw bytes follow an `output`. */
export type LogHeader =
  | (Omit<Output, "bytes"> & { type: "output"; log: string; offset: number; length: number })
  | { type: "mark"; job: Job; cursor: number; caughtUp: boolean; finished: string[] }
  | { type: "missing"; message: string }
  | { type: "error"; code: string; message: string }
  | { type: "end" };

/** An open stream is never silent for longer, so that a client can tell a stalled gateway. */
export const HEARTBEAT_MS = 5000;

export function hasEnded(state: JobState): boolean {
  return state !== "pending" && state !== "running";
}

/** Days are in UTC, like `2025-03-01`. */
export type UsageQuery = {
  since?: string | undefined;
  /** The first day that is left out. */
  until?: string | undefined;
  by?: "user" | "role" | undefined;
};

/** The command that follows a piece of advice. A gang's size can change only in a new job. */
export function updateCommand(
  job: string,
  { timeLimit, gang, ...needs }: Advice["change"],
): string | undefined {
  const flags = Object.entries({ ...needs, ...(timeLimit && { "time-limit": timeLimit }) });
  const typed = flags.map(([flag, value]) => `--${flag} ${value}`).join(" ");
  return gang === undefined ? `allot job update ${job} ${typed}` : undefined;
}
