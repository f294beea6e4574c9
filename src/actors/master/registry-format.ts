/** The registry, as it is stored: changes to the rows of its tables. */
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";

const [number, text] = [z.number(), z.string()];
const resources = z.record(text, number);

const gpu = z.object({ model: text, memoryMiB: number, uuid: text, problem: text }).partial();

const agent = z.object({
  info: z.object({
    name: text,
    host: text,
    isolation: z.enum(["cgroup-v2", "cgroup-v1", "process-group"]),
    resources,
    attributes: z.record(text, text),
    lanes: z.array(z.object({ resources, maxDurationMs: number })),
    features: z.array(z.enum(["containers", "dumps"])).optional(),
    gpus: z.array(gpu).optional(),
  }),
  /** Rises when it is declared lost. An agent that comes back with an older one ends its tasks. */
  life: number,
  isLost: z.boolean(),
  /** The deadline starts again under each new leader. */
  drain: z.object({ deadlineMs: number.optional() }).nullable(),
  /** A drain that has yet to begin, at a wall time. */
  plannedDrain: z.object({ at: number, deadlineMs: number.optional() }).optional(),
  /** Its executor freezes tasks when it is cut off, so the leader waits for that. */
  isGuarded: z.boolean().optional(),
  /** It gets no right to the store of blobs. Only the first release's executors need one. */
  isConfined: z.boolean().optional(),
  /** The panels in which it is a voter, and the executor that was chosen. */
  seats: z
    .array(z.object({ panel: number, size: number, tickMs: number, executor: text }))
    .optional(),
});

const framework = z.object({
  name: text,
  birth: text,
  term: number,
  /** The address of that term's scheduler, or null once it has resigned. */
  active: text.nullable(),
  failoverTimeoutMs: number.optional(),
});

const role = z.object({
  weight: number,
  /** Without this, a weight of 1 is none, and the default applies. */
  hasOwnWeight: z.boolean().optional(),
  guarantee: resources.optional(),
  limit: resources.optional(),
  reclaimAfterMs: number.optional(),
  defaultMem: number.optional(),
  defaultTimeLimitMs: number.optional(),
  maxTimeLimitMs: number.optional(),
});

/** `user` may replace or remove it, besides admins. */
const image = z.object({ digest: text, bytes: number, addedAt: number, user: text.optional() });

const token = z.object({
  hash: text,
  /** Null for an agent's. */
  user: text.nullable(),
  roles: z.array(text).readonly(),
  admin: z.boolean(),
  createdAt: number,
  createdBy: text,
  /** Of an owner's: the master in whose folder it is. */
  master: text.optional(),
  isRevoked: z.boolean().optional(),
  isOnHold: z.boolean().optional(),
});

/** Stands in for the token `parent`, until a wall time that means the same to the next leader. */
const pass = z.object({ hash: text, parent: text, expiresAt: number });

const audited = z.object({
  id: number,
  at: number,
  user: text.nullable(),
  token: text.nullable(),
  from: text,
  action: text,
  target: text.nullable(),
  details: text.nullable(),
  outcome: z.enum(["done", "failed", "refused", "unknown"]),
  message: text.nullable(),
});

/** A null value removes the key. */
function changeTo<Table extends string, Row extends z.ZodType>(table: Table, row: Row) {
  return z.object({ table: z.literal(table), key: text, value: row.nullable() });
}

const changeV1 = z.discriminatedUnion("table", [
  changeTo("tokens", token),
  changeTo("signInCodes", pass),
  changeTo("sessions", pass),
  // The audit log's two parts, oldest first.
  changeTo("actions", audited),
  changeTo("refusals", audited),
  changeTo("counters", number),
  changeTo("roles", role),
  changeTo("images", image),
  changeTo("agents", agent),
  changeTo("frameworks", framework),
  // Agent processes that an operator has removed, by address.
  changeTo("dismissed", z.literal(true)),
]);

export const registryRecordFormat = StoredFormat.of("the registry", changeV1);
export const registrySnapshotFormat = StoredFormat.of(
  "the registry",
  z.object({ changes: z.array(changeV1) }),
);
