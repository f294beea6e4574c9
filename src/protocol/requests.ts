/** What a gateway asks of the master and the batch framework. Every request is safe to repeat. */

import * as z from "zod";
import type { Observation } from "./applications.ts";

import { type BatchResults, batchRequests, count, MAX_WAIT_MS, page } from "./batch-requests.ts";
import { extra, needs } from "./capabilities.ts";
import type { Census, Vitals } from "./census.ts";
import { demandSchema } from "./demand.ts";
import { type StoreResults, storeRequests, vouchForImage } from "./files.ts";
import { type FrameworkTask, listFrameworkTasks } from "./framework-tasks.ts";
import type { LiveUse } from "./live-use.ts";
import type { Overview } from "./overview.ts";
import { resourcesSchema } from "./resources.ts";
import { type StepResults, stepOrders, stepStreamRequests } from "./steps.ts";
import { listTenants, type Tenancy } from "./tenants.ts";
import { type TokenResults, tokenChanges, tokenReads } from "./tokens.ts";
import type * as view from "./views.ts";

export { MAX_PAGE, MAX_WAIT_MS } from "./batch-requests.ts";

/** In a change, null removes a setting and a missing key leaves it. */
const roleChangeSchema = z.object({
  weight: z.number().positive().optional(),
  /** With a weight of 1, which is how the first release removes one. */
  removesWeight: extra("role-defaults", z.boolean().optional()),
  guarantee: resourcesSchema.nullable().optional(),
  limit: resourcesSchema.nullable().optional(),
  reclaimAfterMs: count.nullable().optional(),
  /** In thousandths of a MiB. */
  defaultMem: z.int().positive().nullable().optional(),
  defaultTimeLimitMs: z.int().positive().nullable().optional(),
  maxTimeLimitMs: z.int().positive().nullable().optional(),
});
export type RoleChange = z.infer<typeof roleChangeSchema>;

export const roleSettingsSchema = z.object({
  weight: z.number().positive(),
  guarantee: resourcesSchema.optional(),
  limit: resourcesSchema.optional(),
  reclaimAfterMs: count.optional(),
  defaultMem: count.optional(),
  defaultTimeLimitMs: count.optional(),
  maxTimeLimitMs: count.optional(),
});
export type RoleSettings = z.infer<typeof roleSettingsSchema>;

/** Where roles are listed by name, the defaults stand under this. No role's name holds a space. */
export const ROLE_DEFAULTS = "every role";

/** Who asks. Without a user, an admin. */
const asker = { user: z.string().optional(), admin: z.boolean().optional() };

const masterRequests = [
  ...tokenChanges,
  ...tokenReads,
  z.object({ type: z.literal("status") }),
  z.object({ type: z.literal("overview") }),
  needs("census", z.object({ type: z.literal("census") })),
  /** In order of name; `after` is the last name of the previous page. */
  z.object({ type: z.literal("listAgents"), after: z.string().optional(), limit: page }),
  z.object({ type: z.literal("listRoles") }),
  z.object({ type: z.literal("listFrameworks") }),
  listFrameworkTasks,
  listTenants,
  z.object({ type: z.literal("setRole"), name: z.string(), change: roleChangeSchema }),
  needs("role-defaults", z.object({ type: z.literal("showRoleDefaults") })),
  needs(
    "role-defaults",
    z.object({ type: z.literal("setRoleDefaults"), change: roleChangeSchema }),
  ),
  needs("role-defaults", z.object({ type: z.literal("removeRole"), name: z.string() })),
  vouchForImage,
  z.object({
    type: z.literal("drainAgent"),
    name: z.string(),
    deadlineMs: count.optional(),
    /** A wall time. The deadline counts from then. */
    at: needs("planned-drains", count.optional()),
  }),
  z.object({ type: z.literal("resumeAgent"), name: z.string() }),
  z.object({ type: z.literal("removeAgent"), name: z.string() }),
  /** Kills its tasks. */
  z.object({ type: z.literal("removeFramework"), id: z.string() }),
  /** Names an image that is stored already. */
  z.object({
    type: z.literal("addImage"),
    name: z.string(),
    digest: z.string(),
    bytes: count,
    ...asker,
  }),
  z.object({ type: z.literal("listImages") }),
  z.object({ type: z.literal("removeImage"), name: z.string(), ...asker }),
  /** Demands that the framework has stated are explained as they stand, others as if it had. */
  z.object({
    type: z.literal("explain"),
    framework: z.string(),
    demands: z.array(demandSchema),
    advises: extra("advice", z.boolean().optional()),
  }),
] as const;

const hostRequests = [
  /**
   * To `input`. Bytes before the task's own count are skipped, and each request, even an empty one,
   * shows that the client is still there.
   */
  z.object({
    type: z.literal("writeInput"),
    framework: z.string(),
    task: z.string(),
    offset: count,
    bytes: z.instanceof(Uint8Array),
    isLast: z.boolean().optional(),
    size: z.object({ rows: count, columns: count }).optional(),
    /** How much of a terminal's output the client has shown. Without it, output is not slowed. */
    shown: extra("pacing", count.optional()),
  }),
  /** To a server beside a gateway: where it listens. */
  z.object({ type: z.literal("locate") }),
  /** To all masters or all batch schedulers, each of which answers. */
  needs("census", z.object({ type: z.literal("rollCall") })),
  /** To any gateway, from an executor whose folder does not say where they are. */
  needs("job-tokens", z.object({ type: z.literal("findGateways") })),
  /** To `monitor`, as `observe` is, but far cheaper, as it leaves out the network. */
  needs(
    "live-use",
    z.object({
      type: z.literal("measureTasks"),
      framework: z.string(),
      tasks: z.array(z.string()),
    }),
  ),
  /** To `monitor`: deletes the folders of these instances, unless a task has one. */
  needs(
    "volumes",
    z.object({
      type: z.literal("removeVolume"),
      user: z.string(),
      name: z.string(),
      indices: z.array(count),
    }),
  ),
  /** To `monitor`. Tasks that do not run there are left out of the answer. */
  z.object({ type: z.literal("observe"), framework: z.string(), tasks: z.array(z.string()) }),
  z.object({
    type: z.literal("readLog"),
    framework: z.string(),
    task: z.string(),
    stream: z.enum(["stdout", "stderr"]),
    offset: count,
    maxBytes: count,
    /** With nothing to read yet, the answer waits this long for output. */
    waitMs: count.max(MAX_WAIT_MS).optional(),
  }),
] as const;

export const requestSchema = z.discriminatedUnion("type", [
  ...batchRequests,
  ...masterRequests,
  ...hostRequests,
  ...storeRequests,
  ...stepOrders,
  ...stepStreamRequests,
]);

export type Request = z.infer<typeof requestSchema>;
export type BatchRequest = z.infer<(typeof batchRequests)[number]>;
export type MasterRequest = z.infer<(typeof masterRequests)[number]>;
export type RequestOf<Type extends Request["type"]> = Extract<Request, { type: Type }>;

const typesOf = (requests: readonly { shape: { type: { value: string } } }[]): Set<string> =>
  new Set(requests.map(({ shape }) => shape.type.value));
const BATCH_TYPES = typesOf(batchRequests);
const MASTER_TYPES = typesOf(masterRequests);

export function isBatchRequest(request: Request): request is BatchRequest {
  return BATCH_TYPES.has(request.type);
}

export function isMasterRequest(request: Request): request is MasterRequest {
  return MASTER_TYPES.has(request.type);
}

/** The answer to each request. */
export interface Results extends BatchResults, StepResults, StoreResults, TokenResults {
  status: view.MasterStatus;
  overview: Overview;
  census: Census;
  rollCall: Vitals;
  listAgents: view.Agent[];
  listRoles: view.Role[];
  listFrameworks: view.Framework[];
  listTenants: Tenancy[];
  listFrameworkTasks: FrameworkTask[];
  setRole: { role: view.Role; warnings: string[] };
  showRoleDefaults: view.RoleDefaults;
  setRoleDefaults: { defaults: view.RoleDefaults; warnings: string[] };
  removeRole: { name: string; warnings: string[] };
  /** `unknown` until the agent has registered with this leader. */
  vouchForImage: "yes" | "no" | "unknown";
  drainAgent: view.Agent;
  resumeAgent: view.Agent;
  removeAgent: { name: string };
  explain: view.Explanation[];
  readLog: view.LogChunk;
  removeFramework: { id: string };
  addImage: view.Image;
  listImages: view.Image[];
  removeImage: { name: string };
  /** How many bytes it has taken so far: fewer than were sent while it is full, or not started. */
  writeInput: { offset: number };
  observe: Observation[];
  removeVolume: { name: string };
  measureTasks: LiveUse[];
  findGateways: { urls: string[]; ca?: string | undefined };
  /** As `host:port` or, of the store, as an address on the bus. */
  locate: { authority: string };
}

export const refusalSchema = z.object({
  /**
   * `invalid`: bad input. `conflict`: not possible in the present state. `full`: a limit or the
   * disk. `unavailable`: ask again shortly.
   */
  code: z.enum(["invalid", "forbidden", "not-found", "conflict", "full", "unavailable"]),
  message: z.string(),
});
export type Refusal = z.infer<typeof refusalSchema>;

export type Answer<Result> = { result: Result } | { refusal: Refusal };

export function refusal(code: Refusal["code"], message: string): { refusal: Refusal } {
  return { refusal: { code, message } };
}
