/**
 * A step is a command inside running tasks. Its client drives it, and the executor of each task
 * keeps that task's part of it, so no master or scheduler has a say. See docs/architecture.md.
 */
import * as z from "zod";
import { type Address, address } from "./address.ts";
import { count, MAX_WAIT_MS } from "./batch-requests.ts";
import { needs } from "./capabilities.ts";
import type { TaskRef } from "./process.ts";
import { stdinSchema, taskIdSchema } from "./slot.ts";
import {
  MAX_GPUS_PER_TASK,
  MAX_PATIENCE_MS,
  MAX_RANKS_PER_TASK,
  MAX_TASKS_PER_STEP,
} from "./step-limits.ts";

/** Where an agent's executor takes orders for steps. */
export function stepOrdersOf(agentId: string): Address {
  return address("input", agentId, "steps");
}

/** Where its host serves their output and input, which no actor sees. */
export function stepStreamsOf(agentId: string): Address {
  return address("input", agentId, "step-streams");
}

export interface StepRef extends TaskRef {
  /** Chosen by its client, and never used twice. */
  readonly step: string;
}

export const stepIdSchema = z.string().regex(/^[\w-]{1,64}$/);
const env = z.record(z.string(), z.string());

/** One process of a step. */
export const rankSchema = z.object({
  rank: count,
  /** Wins over the step's. */
  env: env.optional(),
  /** Positions among its task's GPUs. Without them, it sees all of those. */
  gpus: z.array(count).optional(),
  /** Without it, it reads nothing. */
  stdin: stdinSchema.optional(),
  /** Files on the agent, in place of the client. */
  stdout: z.string().optional(),
  stderr: z.string().optional(),
});
export type Rank = z.infer<typeof rankSchema>;

/** What a step runs in one task. */
export const partSchema = z.object({
  command: z.array(z.string()).min(1),
  /** Wins over the task's. */
  env: env.optional(),
  /** Of the task's variables, it gets only allot's own. */
  clearsEnv: z.boolean().optional(),
  /** Without one, the task's. */
  cwd: z.string().optional(),
  /** Add to the ranks' files, rather than empty them first. */
  append: z.boolean().optional(),
  /** Each rank gets a socket to the client, as descriptor 3. */
  socket: z.boolean().optional(),
  /** What its ranks leave running is killed once the last of them has exited. */
  killsLeftovers: z.boolean().optional(),
  ranks: z.array(rankSchema).min(1).max(MAX_RANKS_PER_TASK),
});
export type Part = z.infer<typeof partSchema>;

/** CPUs in thousandths, and whole GPUs. */
const share = { cpus: count, gpus: count.max(MAX_GPUS_PER_TASK) };

/** Shares of a gang's tasks, each of another task, to be had all together. */
export const claimSchema = z.object({
  /** One that names no task takes the first of `among` that has room. */
  wants: z.array(z.object({ ...share, task: taskIdSchema.optional() })).max(MAX_TASKS_PER_STEP),
  /** With all that each task has. */
  among: z.array(z.object({ ...share, task: taskIdSchema })).max(MAX_TASKS_PER_STEP),
});
export type Claim = z.infer<typeof claimSchema>;

export interface Grant {
  readonly task: string;
  readonly cpus: number;
  /** Positions among the task's GPUs. */
  readonly gpus: number[];
}

export const STEP_STREAMS = ["stdout", "stderr", "socket"] as const;
export type StepStream = (typeof STEP_STREAMS)[number];

export type StepEvent =
  | { type: "output"; rank: number; stream: StepStream; bytes: Uint8Array }
  /** Follows all of the rank's output. */
  | { type: "exit"; rank: number; reason: string; exitCode: number | null; message: string | null };

function request<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  const about = { framework: z.string(), task: taskIdSchema, step: stepIdSchema };
  return needs("steps", z.object({ type: z.literal(type), ...about, ...shape }));
}

const patienceMs = count.max(MAX_PATIENCE_MS);
const waitMs = count.max(MAX_WAIT_MS).optional();

/** Each also shows that the client is still there. */
export const stepOrders = [
  /** To the first task of a gang, whose executor keeps count for all of them. */
  request("claimStep", { claim: claimSchema, patienceMs, waitMs }),
  request("startStep", { part: partSchema, patienceMs }),
  request("keepStep", {}),
  /** `serial` rises with each signal, so that none is sent twice. */
  request("signalStep", { signal: z.string(), serial: count }),
  /** SIGTERM, and later SIGKILL. Its output can still be read. */
  request("stopStep", {}),
  /** Kills what is left, gives back its shares, and drops its output. */
  request("closeStep", {}),
] as const;
export type StepOrder = z.infer<(typeof stepOrders)[number]>;

export const stepStreamRequests = [
  /** Events from number `cursor` on. Those before it are dropped, which makes room for more. */
  request("readStep", { cursor: count, waitMs }),
  /** As `writeInput`. */
  request("writeStep", {
    rank: count,
    stream: z.enum(["stdin", "socket"]),
    offset: count,
    bytes: z.instanceof(Uint8Array),
    isLast: z.boolean().optional(),
    size: z.object({ rows: count, columns: count }).optional(),
  }),
] as const;

export const STEP_STATES = [
  ...["new", "waiting", "granted", "running"],
  ...["terminating", "killing", "ended", "closed"],
] as const;

export interface StepStatus {
  /** `new`: its task does not run just now, so ask again. */
  state: (typeof STEP_STATES)[number];
  /** With `new`: all that its task has, which a job's other tasks need not have too. */
  has?: { cpus: number; gpus: number } | undefined;
  /** Of a claim: its place among the gang's, from 0, and a grant for each want once all fit. */
  number?: number | undefined;
  grants?: Grant[] | undefined;
}

export interface StepResults extends Record<StepOrder["type"], StepStatus> {
  readStep: { events: StepEvent[]; cursor: number };
  writeStep: { offset: number };
}

const ORDER_TYPES: ReadonlySet<string> = new Set(stepOrders.map(({ shape }) => shape.type.value));

export function isStepOrder(request: { type: string }): request is StepOrder {
  return ORDER_TYPES.has(request.type);
}
