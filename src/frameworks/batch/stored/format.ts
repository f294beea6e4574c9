/**
 * What the batch journal holds: records, a snapshot, and the jobs that are packed inside that.
 * Every `at` is wall time, which only labels things.
 */

import * as z from "zod";
import { SIGNAL_TARGETS, SIGNALS } from "../../../protocol/signals.ts";
import { StorageUnreadable, StoredFormat } from "../../../protocol/stored-format.ts";
import {
  applicationRecords,
  instanceFormat as instance,
  rolloutFormat,
  volumesFormat,
} from "./application-format.ts";
import { notifyEvent, outboxRecords, outboxSnapshot } from "./outbox-format.ts";
import { scheduleFormats } from "./schedule-format.ts";
import { secretRecords, secretsSnapshot } from "./secret-format.ts";

const number = z.number();
const text = z.string();
const flag = z.boolean();
const texts = z.array(text);
const numbers = z.array(number);
const bytes: z.ZodType<Uint8Array, Uint8Array> = z.instanceof(Uint8Array);
const constraints = z.record(text, texts);
const port = z.union([text, number]);
const appType = z.enum(["transactional", "big-data", "auto"]);
const status = z.enum(["pending", "launched", "succeeded", "failed", "lost", "cancelled"]);
const outcome = z.enum(["succeeded", "failed", "cancelled", "preempted", "dropped", "lost"]);
const gpuUsage = z.object({ busyMs: number, peakMiB: number, heldMiB: number }).partial();
const resources = z.record(text, number);
const agent = z.object({ id: text, name: text, host: text });
const pace = { everyMs: number.optional(), restartAfterMs: number.optional() };

const componentSpec = z.object({
  name: text,
  command: texts,
  script: z.instanceof(Uint8Array).optional(),
  resources,
  indices: z.array(z.tuple([number, number, number])),
  maxRunning: number.optional(),
  entries: texts.optional(),
  replace: text.optional(),
  gang: flag,
  maxPerAgent: number.optional(),
  require: constraints,
  prefer: constraints,
  exclude: constraints.optional(),
  gpuType: z.array(text).optional(),
  whole: z.enum(["agent", "mem"]).optional(),
  spread: z.object({ perAgent: texts }).optional(),
  timeLimitMs: number.optional(),
  retries: number,
  graceMs: number,
  warn: z
    .object({ signal: z.enum(SIGNALS), to: z.enum(SIGNAL_TARGETS), beforeMs: number })
    .optional(),
  requeue: flag.optional(),
  umask: number.optional(),
  limits: z.record(text, number.nullable()).optional(),
  onPreempt: z.enum(["auto", "suspend", "checkpoint", "requeue"]).optional(),
  after: texts,
  afterAny: texts,
  env: z.record(text, text),
  secrets: z.record(text, text).optional(),
  cwd: text.optional(),
  stdout: text.optional(),
  stderr: text.optional(),
  append: flag.optional(),
  stdin: z.object({ terminal: z.object({ rows: number, columns: number }).optional() }).optional(),
  image: text.optional(),
  imageDigest: text.optional(),
  send: texts.optional(),
  collect: texts.optional(),
  mounts: z.array(z.object({ source: text, target: text, isReadOnly: flag })).optional(),
  ports: z.record(text, number.nullable()).optional(),
  framework: text.optional(),
  slurm: flag.optional(),
  slurmOptions: z.record(text, text).optional(),
  firstTaskId: number.optional(),
  service: flag.optional(),
  calls: texts.optional(),
  ready: z
    .union([
      z.object({ tcp: port, ...pace }),
      z.object({ http: port, path: text, ...pace }),
      z.object({ command: texts, ...pace }),
    ])
    .optional(),
  update: z
    .object({
      stableForMs: number,
      readyWithinMs: number,
      withdrawForMs: number,
      rollback: flag,
      surge: flag,
    })
    .partial()
    .optional(),
  volumes: texts.optional(),
  route: z.object({ host: text, port: text }).optional(),
});

const identity = {
  ...{ id: number, user: text, key: text, submittedAt: number, bytes: number },
  origin: z
    .object({
      fingerprint: text.optional(),
      secret: text.optional(),
      ancestors: numbers.optional(),
    })
    .optional(),
};

const jobSpec = z.object({
  name: text.optional(),
  role: text,
  priority: number,
  interactive: flag.optional(),
  hold: flag.optional(),
  shared: flag.optional(),
  notify: z.array(notifyEvent).optional(),
  type: appType.optional(),
  after: texts,
  afterAny: texts,
  afterFailure: texts.optional(),
  afterEach: texts.optional(),
  afterStart: texts.optional(),
  singleton: flag.optional(),
  begin: z.union([z.object({ at: number }), z.object({ inMs: number })]).optional(),
  components: z.array(componentSpec),
});

const submission = z.object({ ...identity, spec: jobSpec });
const schedules = scheduleFormats(jobSpec);

const inference = z.object({
  type: z.enum(["transactional", "big-data"]).nullable(),
  calls: z.array(
    z.object({ from: text, to: text, bytes: number, exchanges: number, connections: number }),
  ),
  evidence: text,
});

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

const maybe = number.nullable();

const firstRow = z.tuple([
  ...([number, number, number, number, number, outcome, text.nullable(), maybe] as const),
  ...([number, maybe, number, maybe, maybe, maybe, maybe, text.nullable()] as const),
  numbers.optional(),
]);
/** An ended attempt: see `Row`. A page's bytes are a packed array of these, or of nulls. */
const row = z.tuple([...firstRow.def.items, gpuUsage.optional()]);

const page = z.object({
  first: number,
  rows: number,
  low: number,
  high: number,
  bytes,
  serial: maybe,
});

const tries = z.object({
  attempts: number,
  failures: number,
  preemptions: number,
  checkpoint: text.optional(),
  spentMs: number.optional(),
  order: z.enum(["cancel", "requeue"]).optional(),
});

const component = z.object({
  spec: componentSpec,
  size: number,
  /** The status of each task, as its position in `status`. */
  fates: bytes,
  rest: status,
  cursor: number,
  counts: z.record(status, number),
  tries: z.array(z.tuple([number, tries])),
  reason: text.nullable(),
  gangEnds: z.array(
    z.object({
      ordinal: number,
      outcome,
      hasRun: flag,
      suspensions: number,
      checkpoint: text.optional(),
      ranMs: number,
    }),
  ),
  round: z
    .object({
      state: z.enum(["running", "quiescing", "saving", "committed", "aborted"]),
      members: number,
      quiesced: number,
      saved: number,
    })
    .nullable(),
  hasDumps: flag,
  displaced: number,
  displacedAt: number,
  preemptions: number,
  preemptedMs: number,
  isRetimed: flag,
  most: z
    .object({
      ranMs: number,
      cpus: number.optional(),
      peakMiB: number.optional(),
      exceededMiB: number.optional(),
      exceededMs: number.optional(),
    })
    .optional(),
  replicas: z
    .object({
      wanted: number,
      isRemoved: flag,
      version: number,
      former: z.array(z.object({ version: number, spec: componentSpec })),
      instances: z.array(instance),
      successor: instance.extend({ ordinal: number }).nullable(),
    })
    .optional(),
});

const liveAttempt = z.object({
  component: number,
  ordinal: number,
  agent: number,
  ports: numbers.optional(),
  resources: resources.optional(),
});

const job = z.object({
  ...identity,
  name: text,
  role: text,
  isInteractive: flag,
  isOnHold: flag.optional(),
  isShared: flag.optional(),
  notify: z.array(notifyEvent).optional(),
  hasToldBegin: flag.optional(),
  priority: number,
  startedAt: maybe,
  endedAt: maybe,
  reason: text.nullable(),
  after: numbers,
  afterAny: numbers,
  conditions: z
    .array(z.object({ job: number, until: z.enum(["failure", "each", "start"]), isLost: flag }))
    .optional(),
  awaitsNamesakes: flag.optional(),
  beginAt: number.optional(),
  components: z.array(component),
  attempts: number,
  live: z.array(z.tuple([number, liveAttempt])),
  /** A finished job's pages are kept beside it, so that they can be thinned. */
  results: z.object({ pages: z.array(page).optional(), tail: z.array(row) }),
  agents: z.array(agent),
  retryKeys: texts,
  application: z
    .object({
      type: appType,
      verdictKey: text.nullable(),
      version: number,
      label: number,
      earlier: z.array(
        z.object({
          label: number,
          type: appType,
          bytes: number,
          components: z.array(z.object({ spec: componentSpec, count: number })),
        }),
      ),
      isTentative: flag,
      rollout: rolloutFormat.nullable(),
      inferred: inference.nullable(),
      hasEnded: flag,
    })
    .optional(),
});

const firstJob = job
  .omit({ application: true, isOnHold: true, isShared: true, notify: true, hasToldBegin: true })
  .extend({
    components: z.array(component.omit({ replicas: true })),
    results: job.shape.results.extend({ tail: z.array(firstRow) }),
  });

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
export type StoredSubmission = z.infer<typeof submission>;
export type StoredJob = z.infer<typeof job>;
export type StoredComponent = z.infer<typeof component>;
export type StoredInstance = z.infer<typeof instance>;

/**
 * A restart reads only the heading. The view is the public JSON of `job show`, so that a list need
 * not unpack the job.
 */
export type FinishedParts = [
  heading: [
    id: number,
    user: string,
    key: string,
    reason: string | null,
    name: string,
    role: string,
    state: "succeeded" | "failed" | "cancelled",
    isApplication: boolean,
  ],
  view: Uint8Array,
  job: Uint8Array,
];
