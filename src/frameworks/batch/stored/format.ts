/**
 * What the batch journal holds: records, a snapshot, and the jobs that are packed inside that.
 * Every `at` is wall time, which only labels things.
 */

import * as z from "zod";
import { StorageUnreadable, StoredFormat } from "../../../protocol/stored-format.ts";
import { applicationRecords, volumesFormat } from "./application-format.ts";
import { agent, firstJob, gpuUsage, inference, job, outcome, page } from "./job-format.ts";
import { outboxRecords, outboxSnapshot } from "./outbox-format.ts";
import { scheduleFormats } from "./schedule-format.ts";
import { secretRecords, secretsSnapshot } from "./secret-format.ts";
import { bytes, flag, maybe, number, numbers, text, texts } from "./shorthands.ts";
import { appType, componentSpec, jobSpec, resources, submission } from "./spec-format.ts";

const schedules = scheduleFormats(jobSpec);

function change<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), job: number, at: number, ...shape });
}

const launched = { component: number, agent, ports: numbers.optional(), ordinals: numbers };

/** Those that version 1 has too. */
const commonRecords = [
  submission.extend({ type: z.literal("submitted") }),
  change("launched", { ...launched, resources: resources.optional() }),
  change("ended", {
    attempt: number,
    ended: z.object({
      state: outcome,
      reason: text.optional(),
      message: text.optional(),
      exitCode: number.optional(),
      startedAt: number.optional(),
      endedAt: number.optional(),
      ranMs: number.optional(),
      suspensions: number.optional(),
      pauses: numbers.optional(),
      checkpoint: text.optional(),
      stdoutBytes: number.optional(),
      stderrBytes: number.optional(),
      cpuMs: number.optional(),
      peakMemBytes: number.optional(),
      gpu: gpuUsage.optional(),
    }),
  }),
  change("cancelled", { reason: text }),
  /** It was refused after all, as the disk had no room. */
  change("withdrawn", {}),
  change("retried", { key: text, indices: numbers.optional() }),
  change("updated", {
    priority: number.optional(),
    timeLimitMs: number.optional(),
    resources: resources.optional(),
    beginAt: number.optional(),
    name: text.optional(),
    maxRunning: number.optional(),
  }),
  change("scaled", { component: text, count: number }),
  change("revised", {
    appType,
    bytes: number,
    components: z.array(componentSpec),
    kept: texts.optional(),
  }),
  /** So many of the jobs that depend on others have caught up with them. */
  z.object({ type: z.literal("followed"), count: number, at: number }),
  /** Changes nothing. What follows it is sent only if this scheduler still has the journal. */
  z.object({ type: z.literal("barrier") }),
] as const;

const record = z.discriminatedUnion("type", [
  ...commonRecords,
  ...applicationRecords,
  change("held", { isOnHold: flag }),
  change("shared", { isShared: flag }),
  change("tasksCancelled", { indices: numbers }),
  change("requeued", { key: text, indices: numbers.optional() }),
  /** A gang that spreads is about to be launched, as so many tasks. */
  change("spread", { component: number, size: number }),
  /** The component can start nowhere, so its pending tasks are not tried. */
  change("gaveUp", { component: number }),
  change("inferred", { inferred: inference }),
  /** An application has nothing left to do. */
  change("concluded", {}),
  ...schedules.records,
  ...outboxRecords,
  ...secretRecords,
]);

/** Allocated, measured and used, in unit-milliseconds. */
const amount = z.tuple([number, number, maybe]);
/** A user and a role, with their CPUs, memory and GPUs. */
const firstUsageRow = z.tuple([text, text, amount, amount, amount]);
/** And the memory of those GPUs. */
const usageRow = z.tuple([...firstUsageRow.def.items, amount.optional()]);
const usageOf = <Row extends z.ZodType>(row: Row) =>
  z.object({ firstDay: number, days: z.array(z.tuple([number, z.array(row)])) });

const commonSnapshot = {
  nextId: number,
  /** Bytes are a packed job, or the submission of one to which nothing else has happened. */
  jobs: z.array(z.union([bytes, job])),
  /** Bytes are a packed `FinishedParts`. */
  finished: z.array(z.union([bytes, z.tuple([bytes, z.array(page)])])),
  /** Jobs whose keys were given up. */
  withdrawn: numbers,
  dependents: z.array(z.tuple([number, numbers])),
  reviving: numbers,
  unsettled: numbers,
  users: z.array(
    z.tuple([text, z.object({ lastJob: number, past: z.array(z.object({ used: number })) })]),
  ),
  verdicts: z.array(z.tuple([text, inference])),
  usage: usageOf(firstUsageRow),
};

const snapshot = z.object({
  ...commonSnapshot,
  usage: usageOf(usageRow),
  hasHadApplications: flag,
  volumes: volumesFormat.optional(),
  schedules: schedules.snapshot.optional(),
  outbox: outboxSnapshot.optional(),
  secrets: secretsSnapshot.optional(),
  releasedSlots: z.array(z.tuple([text, z.object({ agent: text, at: number })])),
});

/** What version 1 is built from. A change to one of these needs a copy of it there first. */
export const unchangedSinceVersion1 = {
  ...{ commonRecords, commonSnapshot, change, job: firstJob, componentSpec },
  ...{ appType, inference, outcome, resources },
};

/** Version 1 kept applications in a second journal, so version-1.ts upgrades both as a whole. */
function needsBothJournals(): never {
  throw new StorageUnreadable("the batch journal has format 1, and was opened without its upgrade");
}

/** All that the apps journal holds after the upgrade. Its version makes a scheduler refuse it. */
export const APPS_JOURNAL_CLOSED = { version: 2 };

const NAME = "the batch journal";

/** One step's records. */
export const recordsFormat = StoredFormat.of(NAME, z.unknown()).next(
  z.object({ records: z.array(record) }),
  needsBothJournals,
);

export const snapshotFormat = StoredFormat.of(`the snapshot of ${NAME}`, z.unknown()).next(
  snapshot,
  needsBothJournals,
);

/** Those of version 1 that are no applications stay as they are, and are not read to be upgraded. */
export const packedJobFormat = StoredFormat.of(
  `a job in ${NAME}`,
  z.union([submission, firstJob]),
).next(z.union([submission, job]), (same) => same);

export type JobRecord = z.infer<typeof record>;
export type RecordOf<Type> = Extract<JobRecord, { type: Type }>;
export type ApplicationRecord = RecordOf<
  | "scaled"
  | "revised"
  | "reverted"
  | "restarted"
  | "rolloutMoved"
  | "volumesUsed"
  | "instanceChanged"
  | "inferred"
  | "concluded"
>;
export type StoredSnapshot = z.infer<typeof snapshot>;
