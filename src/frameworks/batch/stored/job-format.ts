/** A job with all that has happened to it, as a snapshot of the batch journal holds it. */
import * as z from "zod";
import { instanceFormat as instance, rolloutFormat } from "./application-format.ts";
import { notifyEvent } from "./outbox-format.ts";
import { bytes, flag, maybe, number, numbers, text, texts } from "./shorthands.ts";
import { appType, componentSpec, identity, resources } from "./spec-format.ts";

const status = z.enum(["pending", "launched", "succeeded", "failed", "lost", "cancelled"]);
export const outcome = z.enum(["succeeded", "failed", "cancelled", "preempted", "dropped", "lost"]);
export const gpuUsage = z.object({ busyMs: number, peakMiB: number, heldMiB: number }).partial();
export const agent = z.object({ id: text, name: text, host: text });

export const inference = z.object({
  type: z.enum(["transactional", "big-data"]).nullable(),
  calls: z.array(
    z.object({ from: text, to: text, bytes: number, exchanges: number, connections: number }),
  ),
  evidence: text,
});

const firstRow = z.tuple([
  ...([number, number, number, number, number, outcome, text.nullable(), maybe] as const),
  ...([number, maybe, number, maybe, maybe, maybe, maybe, text.nullable()] as const),
  numbers.optional(),
]);
/** An ended attempt: see `Row`. A page's bytes are a packed array of these, or of nulls. */
const row = z.tuple([...firstRow.def.items, gpuUsage.optional()]);

export const page = z.object({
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

export const job = z.object({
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

export const firstJob = job
  .omit({ application: true, isOnHold: true, isShared: true, notify: true, hasToldBegin: true })
  .extend({
    components: z.array(component.omit({ replicas: true })),
    results: job.shape.results.extend({ tail: z.array(firstRow) }),
  });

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
