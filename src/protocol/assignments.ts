/** What the batch framework, which owns every job, and the apps framework tell each other. */
import * as z from "zod";
import type { AppType, Inference, Layout } from "./applications.ts";
import type { Demand } from "./demand.ts";
import type { ComponentSpec } from "./job-spec.ts";
import type { Resources } from "./resources.ts";
import type { Outcome, Pauses } from "./slot.ts";
import type * as view from "./views.ts";

export const APPS_ID = "apps";

export interface AppComponent {
  /** Its `indices` are as submitted. `count` says how many instances it has now. */
  readonly spec: ComponentSpec;
  readonly count: number;
  /** Rises with each update, and not with the count. */
  readonly version: number;
}

/** An application that may run, as its user wants it now. */
export interface Assignment {
  readonly job: number;
  /** Rises with every change to any application. */
  readonly revision: number;
  readonly user: string;
  readonly role: string;
  readonly priority: number;
  readonly submittedAt: number;
  readonly type: AppType;
  /** What `auto` found in an earlier run under this name. */
  readonly verdict: Inference | null;
  readonly components: readonly AppComponent[];
  readonly isCancelled: boolean;
  /** Its time limits were changed, perhaps while tasks ran. */
  readonly isRetimed: boolean;
  readonly retries: readonly Retry[];
  /** If it had ended before a retry: those of its last report. */
  readonly remains: Uint8Array | undefined;
}

/** The latest `job retry` of one instance. */
export interface Retry extends Pick<view.Task, "component" | "index"> {
  /** Of the first assignment that has it. */
  readonly revision: number;
}

/** When and where an attempt ran, by its agent's wall clock, and what it held and used. */
export interface Stint extends Pick<view.Attempt, "component" | "index" | "attempt" | "agent"> {
  readonly resources: Resources;
  readonly startedAt: number;
  readonly pauses: Pauses;
  readonly end?: {
    readonly at: number;
    readonly outcome: Outcome;
    readonly reason: string | null;
    readonly cpuMs: number | null;
    readonly peakMemBytes: number | null;
  };
}

export interface AppAttempt extends view.Attempt {
  /** Null if it was not heard to start. */
  readonly stint: Stint | null;
}

/** All that users can see of an application. Each report replaces the one before. */
export interface Report {
  readonly job: number;
  /** These two order the reports, across failovers. */
  readonly term: number;
  readonly serial: number;
  /** Of the assignment that it has acted on. */
  readonly revision: number;
  readonly inferred: Inference | null;
  readonly startedAt: number | null;
  readonly tasks: view.Task[];
  readonly running: AppAttempt[];
  /** Attempts that may not have been told of yet, and how many ended before them. */
  readonly ended: AppAttempt[];
  readonly endedBefore: number;
  readonly reasons: view.Reason[];
  readonly unplaced: { readonly demand: Demand; readonly layout: Layout } | null;
  readonly outcome: "succeeded" | "failed" | "cancelled" | null;
  /** With any outcome but success: what the apps framework would need to go on after a retry. */
  readonly remains: Uint8Array | undefined;
}

const isReport = (value: unknown): boolean => Number.isInteger((value as Report | null)?.job);

/** Only the apps framework may send these. */
export const appsRequests = [
  /** Answered once an application has changed after revision `since`. The asker repeats it. */
  z.object({ type: z.literal("watchApps"), since: z.int().nonnegative() }),
  z.object({ type: z.literal("reportApp"), report: z.custom<Report>(isReport) }),
] as const;

export type AppsRequest = z.infer<(typeof appsRequests)[number]>;

export interface AppsResults {
  /** In order of revision. */
  watchApps: Assignment[];
  /** Once the job has ended, nothing of it may run, unless it is assigned after `revision`. */
  reportApp: { hasEnded: boolean; revision: number };
}
