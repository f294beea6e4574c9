/** What travels on each link, in order: framework to master to agent to executor, and back. */

import * as z from "zod";
import { loadSchema } from "./applications.ts";
import { extra, needs } from "./capabilities.ts";
import { diskSchema, versionSchema } from "./census.ts";
import { demandSchema, nameSchema, offerSchema } from "./demand.ts";
import { gpuSchema } from "./gpus.ts";
import { loanSchema, outgrowthSchema } from "./loans.ts";
import { roleSettingsSchema } from "./requests.ts";
import { keyNameSchema, resourcesSchema } from "./resources.ts";
import { signalOrderSchema } from "./signals.ts";
import {
  addressesSchema,
  programSchema,
  slotSchema,
  taskIdSchema,
  taskSchema,
  updateSchema,
} from "./slot.ts";

/** The refusal that an agent must not take for a failure, or its supervisor would restart it. */
export const DISMISSAL = "this agent was removed from the cluster; start it again to rejoin";

const count = z.int().nonnegative();
const ms = z.number().nonnegative();
const tasks = z.array(taskIdSchema);

function message<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

/** On any link, either way: a message was refused, for this reason. */
const problem = message("problem", { message: z.string() });
export type Problem = z.infer<typeof problem>;

/** Slots to make on offers, with the program that they share. A slot may start empty. */
const launchSchema = z.object({
  program: programSchema,
  slots: z.array(
    z.object({
      id: taskIdSchema,
      offer: z.string(),
      resources: resourcesSchema,
      /** From its offer's, or fixed ones. */
      ports: z.array(count).optional(),
      /** Positions among its offer's `gpus`. Without them, the master chooses. */
      gpus: extra("gpus", z.array(count).optional()),
      task: taskSchema.optional(),
    }),
  ),
});
export type Launch = z.infer<typeof launchSchema>;

export const frameworkMessageSchema = z.discriminatedUnion("type", [
  message("register", {
    name: nameSchema,
    /** Without one, its tasks outlive it for ever. */
    failoverTimeoutMs: ms.optional(),
    /** Replace the active scheduler at once, rather than stand by. */
    takeOver: z.boolean().optional(),
  }),
  message("demand", { demand: demandSchema }),
  message("count", { demand: z.string(), count }),
  /** All or nothing. What the slots leave of the offers goes back. */
  message("accept", {
    launches: z.array(launchSchema),
    /** Offers that no slot names, whose resources slots on their agents may use too. */
    pooled: z.array(z.string()).optional(),
  }),
  /**
   * A demand, and the accept of its offer if the next pass makes one on that agent. Otherwise, or
   * if another message follows before that pass, the task is `missed` and the demand stays.
   */
  needs(
    "proposals",
    message("propose", {
      demand: demandSchema,
      agent: z.string(),
      program: programSchema,
      task: taskSchema,
    }),
  ),
  message("decline", { offer: z.string(), refuseMs: ms }),
  /** Forget every refusal. */
  message("revive", {}),
  message("extend", { agent: z.string(), slot: taskIdSchema, tasks: z.array(taskSchema) }),
  message("retime", { agent: z.string(), slot: taskIdSchema, timeLimitMs: ms }),
  /** Answered by `wanted` if someone more entitled waits for what the slot holds. */
  message("poll", { agent: z.string(), slot: taskIdSchema }),
  /** Closes a slot once it is empty. */
  message("release", { agent: z.string(), slot: taskIdSchema }),
  message("kill", { agent: z.string(), tasks }),
  needs("signals", message("signal", { agent: z.string(), tasks, order: signalOrderSchema })),
  /** All of a gang is quiesced, so these may save their checkpoints. */
  message("save", { agent: z.string(), tasks }),
  message("readdress", { agent: z.string(), task: taskIdSchema, addresses: addressesSchema }),
  message("acknowledge", { agent: z.string(), tasks }),
  /** The agent answers for these tasks, and for all others of this framework that it has. */
  message("reconcile", { agent: z.string(), tasks }),
  /** Let a standby take over now. */
  message("resign", {}),
  /** Kill all its tasks, and forget it. */
  message("teardown", {}),
  problem,
]);
export type FrameworkMessage = z.infer<typeof frameworkMessageSchema>;

const waySchema = z.enum(["suspend", "checkpoint", "requeue"]);

export const toFrameworkSchema = z.discriminatedUnion("type", [
  /**
   * The term rises with each change of the active scheduler, and fences its journal. `birth`
   * changes if the master has removed the framework, and its tasks, in the meantime.
   */
  message("active", { term: count, birth: z.string() }),
  message("standby", {}),
  message("refused", { message: z.string() }),
  message("removed", {}),
  problem,
  message("roles", { roles: z.array(z.tuple([z.string(), roleSettingsSchema])) }),
  /** Digests by name; null for one that was removed. */
  message("images", { images: z.array(z.tuple([z.string(), z.string().nullable()])) }),
  /** Only to the batch framework: the users who have a token that works, of all or of `only` one. */
  extra(
    "schedules",
    message("rights", {
      only: z.string().optional(),
      users: z.array(
        z.tuple([z.string(), z.object({ admin: z.boolean(), roles: z.array(z.string()) })]),
      ),
    }),
  ),
  /** The offers for one gang always share a message. */
  message("offers", { offers: z.array(offerSchema) }),
  message("rescind", { offer: z.string() }),
  /** The proposed task has reached no agent. */
  needs("proposals", message("missed", { demand: z.string(), task: taskIdSchema })),
  /** With no agent, the master itself has refused the tasks. */
  message("updates", { agent: z.string().optional(), updates: z.array(updateSchema) }),
  /** `registered`: messages may have been lost on the way to it or from it, so reconcile. */
  message("agent", { agent: z.string(), state: z.enum(["registered", "unreachable", "lost"]) }),
  /** Only to `apps`, which moves its services itself. Each session begins with none draining. */
  extra("drains", message("draining", { agents: z.array(z.string()), isDraining: z.boolean() })),
  message("wanted", { slot: z.string() }),
  message("revoked", { slot: z.string(), way: waySchema, graceMs: ms }),
]);
export type ToFramework = z.infer<typeof toFrameworkSchema>;

/** What an agent passes on to its executor. */
const orders = [
  message("launch", {
    program: programSchema,
    slots: z.array(z.object({ slot: slotSchema, task: taskSchema.optional() })),
    /** How long a slot that starts empty waits for a task. */
    unusedMs: ms,
  }),
  message("extend", { framework: z.string(), slot: z.string(), tasks: z.array(taskSchema) }),
  /** Return the queued tasks, and close the slot after the one that runs. */
  message("recall", { slot: z.string() }),
  message("preempt", { slot: z.string(), way: waySchema }),
  /** With a loan, it goes on as a borrower. Without one, any that it had is over. */
  message("resume", { slot: z.string(), loan: extra("loans", loanSchema.optional()) }),
  message("retime", { slot: z.string(), timeLimitMs: ms }),
  message("kill", { framework: z.string(), tasks }),
  needs("signals", message("signal", { framework: z.string(), tasks, order: signalOrderSchema })),
  message("save", { framework: z.string(), tasks }),
  message("readdress", { framework: z.string(), task: taskIdSchema, addresses: addressesSchema }),
  message("acknowledge", { framework: z.string(), tasks }),
  /** An operator says that it is healthy again. */
  extra("health", message("resumed", {})),
  problem,
] as const;

export const toAgentSchema = z.discriminatedUnion("type", [
  /** `life` rises each time that the agent is declared lost. It must beat at least this often. */
  message("registered", { life: count, heartbeatMs: z.number().positive().optional() }),
  /** In a large cluster: it may stay quiet this much longer after hearing from the master. */
  message("rest", { restMs: ms }),
  message("refused", { message: z.string() }),
  /** Answers `stopping`: no launch follows. */
  message("released", {}),
  message("reconcile", { framework: z.string(), tasks }),
  message("teardown", { framework: z.string() }),
  ...orders,
]);
export type ToAgent = z.infer<typeof toAgentSchema>;

const stopCauseSchema = z.object({
  state: z.enum(["preempted", "cancelled", "lost"]),
  reason: z.string(),
});
export type StopCause = z.infer<typeof stopCauseSchema>;

export const toExecutorSchema = z.discriminatedUnion("type", [
  /** Stop these tasks, named by `keyOf`, with a short grace and this outcome. */
  message("evict", { tasks: z.array(z.string()), doom: stopCauseSchema }),
  message("exit", {}),
  /** The agent's life, once it has evicted all attempts of earlier ones. */
  extra("permits", message("life", { life: count })),
  ...orders,
]);
export type ToExecutor = z.infer<typeof toExecutorSchema>;

const reports = [
  message("updates", { framework: z.string(), updates: z.array(updateSchema) }),
  message("closed", { slots: z.array(z.string()) }),
  /** Its task could not be dumped, and runs on. */
  message("stays", { slot: z.string() }),
  /** A borrower was frozen for its memory, in that turn of its loan. */
  extra("loans", message("outgrown", { slot: z.string(), turn: count, ...outgrowthSchema.shape })),
  /** What keeps its machine from starting tasks. Each session begins with nothing. */
  extra("health", message("health", { problem: z.string().nullable() })),
  problem,
] as const;

const laneSchema = z.object({ resources: resourcesSchema, maxDurationMs: z.number().positive() });
export type Lane = z.infer<typeof laneSchema>;

export const agentInfoSchema = z.object({
  name: nameSchema,
  host: z.string(),
  isolation: z.enum(["cgroup-v2", "cgroup-v1", "process-group"]),
  resources: resourcesSchema,
  attributes: z.record(keyNameSchema, z.string()),
  lanes: z.array(laneSchema),
  /** `dumps`: it can checkpoint a container without the program's help. */
  features: z.array(z.enum(["containers", "dumps"])).optional(),
  /** Slots name them by position. See `gpusOf`. */
  gpus: extra("gpus", z.array(gpuSchema).optional()),
});
export type AgentInfo = z.infer<typeof agentInfoSchema>;

export const agentMessageSchema = z.discriminatedUnion("type", [
  message("register", {
    info: agentInfoSchema,
    life: count,
    slots: z.array(slotSchema),
    /** Those with a task here, ended or not. */
    frameworks: z.array(z.string()),
    /** Its executor's capabilities, if they are not the agent's own. */
    executorCan: extra("capabilities", z.array(z.string()).optional()),
    /** The id of the token that it joined with. */
    token: extra("token-holds", z.string().optional()),
    version: extra("census", versionSchema.optional()),
    executorVersion: extra("census", versionSchema.optional()),
  }),
  /** Its disk while that is filling up, and null once it has room again. */
  extra("census", message("disk", { filling: diskSchema.nullable() })),
  message("stopping", {}),
  message("load", { load: loadSchema }),
  /** The digests of all that it holds. */
  message("images", { images: z.array(z.string()) }),
  ...reports,
]);
export type AgentMessage = z.infer<typeof agentMessageSchema>;

export const executorMessageSchema = z.discriminatedUnion("type", [
  message("register", {
    generation: count,
    version: extra("census", versionSchema.optional()),
    /** Those of its agent's settings that it took as it started, as one text to compare. */
    settings: extra("census", z.string().optional()),
    slots: z.array(slotSchema),
    /** Every task that it has not been told to forget. One with no update is queued. */
    tasks: z.array(
      z.object({ framework: z.string(), task: taskIdSchema, update: updateSchema.optional() }),
    ),
  }),
  ...reports,
]);
export type ExecutorMessage = z.infer<typeof executorMessageSchema>;

export type Of<Message, Type> = Extract<Message, { type: Type }>;
