/**
 * Version 1, in which a second scheduler ran applications from a journal of its own, `apps`, and
 * reported to the first. Only the fields that the upgrade reads are listed.
 */
import * as z from "zod";
import { StoredFormat } from "../../../protocol/stored-format.ts";
import { unchangedSinceVersion1 } from "./format.ts";
import { bytes, flag, maybe, number, text } from "./shorthands.ts";

const { commonRecords, commonSnapshot, change, job, componentSpec } = unchangedSinceVersion1;
const { appType, inference, outcome, resources } = unchangedSinceVersion1;

const task = { component: text, index: number };
const components = z.array(z.object({ spec: componentSpec, count: number, version: number }));

const attempt = z.object({
  ...task,
  id: text,
  attempt: number,
  agent: text,
  agentId: text,
  stdoutBytes: maybe,
  stderrBytes: maybe,
  stint: z
    .object({
      resources,
      startedAt: number,
      pauses: z.array(number).optional(),
      end: z.object({
        at: number,
        outcome,
        reason: text.nullable(),
        cpuMs: maybe,
        peakMemBytes: maybe,
      }),
    })
    .nullable(),
});

/** The latest attempts that ended, and how many came before them. */
const history = { ended: z.array(attempt), endedBefore: number };
const progress = z.object({
  ...history,
  startedAt: maybe,
  inferred: inference.nullable(),
  nextId: number,
  retriedRevision: number,
});

const instance = z.object({
  ...task,
  state: z.enum(["unplaced", "waiting", "starting", "ready", "stopping", "backingOff", "ended"]),
  version: number,
  slot: z
    .object({
      id: text,
      agent: text,
      agentId: text,
      host: text,
      ports: z.record(text, number),
      placement: number,
      version: number,
      isProven: flag,
      isPublished: flag,
    })
    .nullable(),
  attempt: text.nullable(),
  /** The latest news of the latest attempt that started. */
  run: z
    .object({
      state: z.union([outcome, z.enum(["running", "ready", "suspended", "quiesced"])]),
      agent: text,
      reason: text.optional(),
      message: text.optional(),
      exitCode: number.optional(),
      startedAt: number.optional(),
      endedAt: number.optional(),
    })
    .nullable(),
  attempts: number,
  failures: number,
  streak: number,
  preemptions: number,
  fate: z.enum(["succeeded", "failed", "lost", "cancelled"]).nullable(),
  reason: text.nullable(),
  isAwaited: flag,
  isOnTrial: flag,
});

/** All that the apps scheduler knew of one application. It left this behind when one failed. */
const appState = z.object({ components, progress, instances: z.array(instance) });

const report = z.object({
  ...history,
  revision: number,
  startedAt: maybe,
  inferred: inference.nullable(),
  tasks: z.array(
    z.object({ ...task, state: text, attempts: number, preemptions: number, exitCode: maybe }),
  ),
  outcome: text.nullable(),
  remains: bytes.optional(),
});

/** What the batch scheduler knew of one. */
const app = z.object({
  ...history,
  type: appType,
  verdictKey: text.nullable(),
  components,
  version: number,
  /** Of the latest change that the apps scheduler was to hear of. Zero until it may run. */
  revision: number,
  verdict: inference.nullable(),
  report: report.nullable(),
  isRetimed: flag,
  retries: z.array(z.object({ ...task, revision: number })),
  remains: bytes.optional(),
});

const jobWithApp = job.extend({ app: app.optional() });

export const firstJobFormat = StoredFormat.of("a job in the batch journal, version 1", jobWithApp);

export const firstSnapshotFormat = StoredFormat.of(
  "the snapshot of the batch journal, version 1",
  z.object({ ...commonSnapshot, jobs: z.array(z.union([bytes, jobWithApp])), revision: number }),
);

export const firstRecordsFormat = StoredFormat.of(
  "the batch journal, version 1",
  z.object({
    records: z.array(
      z.discriminatedUnion("type", [...commonRecords, change("reported", { report })]),
    ),
  }),
);

export const endedAppFormat = StoredFormat.of("an ended application, version 1", appState);

/** A snapshot is a list of records too. */
export const appsFormat = StoredFormat.of(
  "the apps journal",
  z.object({
    records: z.array(
      z.discriminatedUnion("type", [
        z.object({ type: z.literal("since") }),
        z.object({
          type: z.literal("assignment"),
          assignment: z.object({ job: number, components }),
          former: components,
        }),
        z.object({ type: z.literal("progress"), job: number, progress }),
        z.object({ type: z.literal("instance"), job: number, instance }),
        z.object({ type: z.literal("retired"), job: number, name: text }),
        z.object({ type: z.literal("forgotten"), job: number }),
        z.object({ type: z.literal("released"), slot: text, agent: text, at: number }),
      ]),
    ),
  }),
);

export type OldApp = z.infer<typeof app>;
export type OldAttempt = z.infer<typeof attempt>;
export type OldInstance = z.infer<typeof instance>;
export type OldReport = z.infer<typeof report>;
export type OldState = z.infer<typeof appState>;
