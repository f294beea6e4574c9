/** Slots, the tasks in them, and what becomes of those. */

import * as z from "zod";
import { readySchema } from "./applications.ts";
import { extra, needs } from "./capabilities.ts";
import { fileFields } from "./files.ts";
import { limitsSchema, umaskSchema } from "./limits.ts";
import { loanSchema } from "./loans.ts";
import { type Resources, resourcesSchema } from "./resources.ts";
import { warningSchema } from "./signals.ts";
import { taskVolumeSchema } from "./volumes.ts";

const count = z.int().nonnegative();
const ms = z.number().nonnegative();
const env = z.record(z.string(), z.string());

export const taskIdSchema = z.string().min(1).max(255);

/** Names a framework's task or slot across the cluster. No framework id holds a space. */
export function keyOf(framework: string, id: string): string {
  return `${framework} ${id}`;
}

export const PREEMPTION_WAYS = ["auto", "suspend", "checkpoint", "requeue"] as const;
export type OnPreempt = (typeof PREEMPTION_WAYS)[number];
export type Way = Exclude<OnPreempt, "auto">;

/** Input from a client: as it is, or through a terminal of this size. Without it, there is none. */
export const stdinSchema = z.object({
  terminal: z.object({ rows: count, columns: count }).optional(),
});

/** Of the components that a task calls: `host:port` lists, by component and then by port name. */
export const addressesSchema = z.record(z.string(), z.record(z.string(), z.array(z.string())));
export type Addresses = z.infer<typeof addressesSchema>;

/** What the tasks of a slot have in common. */
export const programSchema = z.object({
  user: z.string(),
  /** The whole argument vector or, with `script`, the script's arguments. */
  command: z.array(z.string()),
  script: z.instanceof(Uint8Array).optional(),
  env,
  cwd: z.string().optional(),
  graceMs: ms,
  timeLimitMs: ms.optional(),
  onPreempt: z.enum(PREEMPTION_WAYS),
  stdin: stdinSchema.optional(),
  /** The digest of the image to run it in. */
  image: z.string().optional(),
  ...fileFields,
  /** It gets a Unix socket, on which it may speak as this framework's scheduler or as its worker. */
  attach: z
    .object({
      as: z.enum(["framework", "worker"]),
      framework: z.string(),
      role: z.string().optional(),
    })
    .optional(),
  /** An interactive job never takes from it. */
  service: z.boolean().optional(),
  /** The slot stays open this long whenever it is empty, unless it is released. */
  keepMs: ms.optional(),
  /** A signal for each task, so long before its time limit. */
  warn: needs("signals", warningSchema.optional()),
  umask: umaskSchema,
  limits: limitsSchema,
});
export type Program = z.infer<typeof programSchema>;

/** What sets one task apart from its program. */
export const taskSchema = z.object({
  id: taskIdSchema,
  command: z.array(z.string()).optional(),
  env: env.optional(),
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  append: z.boolean().optional(),
  /** The checkpoint to go on from. */
  checkpoint: z.string().optional(),
  /** How much of its time limit it had used when that was saved. */
  spentMs: ms.optional(),
  /** With ports as numbers. The task is reported `ready` whenever this passes. */
  ready: readySchema.optional(),
  addresses: addressesSchema.optional(),
  volumes: needs("volumes", z.array(taskVolumeSchema).optional()),
  /** It runs on when its machine is cut off: it would not be run again, or may run beside a copy. */
  mayOverlap: extra("permits", z.boolean().optional()),
});
export type TaskSpec = z.infer<typeof taskSchema>;

/** All that the master knows of a slot, so that a new leader can learn it from the agent. */
export const slotSchema = z.object({
  /** See `keyOf`. */
  key: z.string(),
  framework: z.string(),
  role: z.string(),
  demand: z.string(),
  job: z.string().optional(),
  /** The same for all the slots of a gang. */
  gang: z.string().optional(),
  interactive: z.boolean().optional(),
  onPreempt: z.enum(PREEMPTION_WAYS),
  graceMs: ms,
  resources: resourcesSchema,
  /** Positions among the agent's GPUs: see gpu-room.ts. The agent chooses if the master has not. */
  gpus: z.array(count).optional(),
  ports: z.array(count).optional(),
  image: z.string().optional(),
  service: z.boolean().optional(),
  /** It stays open when empty, and its framework may put a task in it whoever else waits. */
  isKept: z.boolean().optional(),
  /** Its agent can checkpoint it without its help. */
  canDump: z.boolean().optional(),
  timeLimitMs: ms.optional(),
  /** How long it has run, less any time suspended. */
  ranMs: ms,
  /** Its job's history when the slot was made, for the priority function. */
  queuedMs: ms.optional(),
  preemptions: count.optional(),
  preemptedMs: ms.optional(),
  suspended: z.boolean().optional(),
  /** Its task has been told to make way. */
  leaving: z.boolean().optional(),
  /** Its CPUs are only borrowed. To an older master, it is a task like any other. */
  loan: extra("loans", loanSchema.optional()),
});
export type Slot = z.infer<typeof slotSchema>;

/** A frozen task gives up its CPUs, and keeps its memory and devices. */
export function keptWhileSuspended({ cpus: _, ...kept }: Resources): Resources {
  return kept;
}

export function heldBy(slot: Slot): Resources {
  return slot.suspended ? keptWhileSuspended(slot.resources) : slot.resources;
}

/** `ready`: running, and past its readiness check. `quiesced`: frozen until told to `save`. */
const LIVE_STATES = ["running", "ready", "suspended", "quiesced"] as const;
export type LiveState = (typeof LIVE_STATES)[number];

/**
 * `preempted`: stopped for the cluster's sake, and may run again. `dropped`: never started, and
 * never will. `lost`: it may have run, and nobody knows how it ended.
 */
const OUTCOMES = ["succeeded", "failed", "cancelled", "preempted", "dropped", "lost"] as const;
export type Outcome = (typeof OUTCOMES)[number];

const MAX_PAUSES = 32;

/** What an attempt used of its GPUs. Whatever could not be measured is missing. */
const gpuUsageSchema = z.object({
  /** The time for which it kept a device busy, summed over its devices. */
  busyMs: ms.optional(),
  peakMiB: count.optional(),
  /** The memory of its devices, or its share of that. */
  heldMiB: count.optional(),
});
export type GpuUsage = z.infer<typeof gpuUsageSchema>;

export const updateSchema = z.object({
  task: taskIdSchema,
  state: z.enum([...LIVE_STATES, ...OUTCOMES]),
  reason: z.string().optional(),
  message: z.string().optional(),
  exitCode: z.int().optional(),
  /** By the agent's wall clock, for people to read. No start time: it never started. */
  startedAt: z.number().optional(),
  endedAt: z.number().optional(),
  ranMs: ms.optional(),
  suspensions: count.optional(),
  /** When it was suspended and resumed, in turn, by the same clock. See `withPause`. */
  pauses: z
    .array(z.number())
    .max(2 * MAX_PAUSES)
    .optional(),
  /** With `preempted`: the name under which its checkpoint is stored, whole. */
  checkpoint: z.string().optional(),
  stdoutBytes: count.optional(),
  stderrBytes: count.optional(),
  cpuMs: ms.optional(),
  peakMemBytes: ms.optional(),
  gpu: extra("gpus", gpuUsageSchema.optional()),
  /** The master adds it for a user's framework. */
  place: extra(
    "framework-tasks",
    z.object({ agent: z.string(), host: z.string(), ports: z.array(count) }).optional(),
  ),
});
export type Update = z.infer<typeof updateSchema>;
export type Ending = Update & { state: Outcome };

/** For a framework's own tasks, in the states of `task list`. */
export const PUBLIC_STATES = {
  running: "running",
  ready: "running",
  suspended: "suspended",
  quiesced: "suspended",
  succeeded: "succeeded",
  failed: "failed",
  cancelled: "cancelled",
  preempted: "lost",
  dropped: "lost",
  lost: "lost",
} as const satisfies Record<Update["state"], string>;

export function isEnding(update: Update): update is Ending {
  return !LIVE_STATES.includes(update.state as LiveState);
}

export type Pauses = Update["pauses"];

/** Notes a change, if this is one. Past the limit the oldest two become one, as long as both. */
export function withPause(pauses: Pauses, isSuspended: boolean, wallMs: number): Pauses {
  if (isSuspended === ((pauses?.length ?? 0) % 2 === 1)) return pauses;
  const all = [...(pauses ?? []), wallMs];
  if (all.length <= 2 * MAX_PAUSES) return all;
  const [from = 0, to = 0, next = 0, ...rest] = all;
  return [next - (to - from), ...rest];
}

/** The last has no end if the task was never resumed. */
export function spansOf(pauses: Pauses = []): [from: number, to: number | undefined][] {
  return pauses.flatMap((from, at) => (at % 2 === 0 ? [[from, pauses[at + 1]]] : []));
}

export function hostAndPort(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** The variable for a port's or a component's name: `my-db` gives `MY_DB`. */
export function toVariable(name: string): string {
  return name.toUpperCase().replace(/[^A-Z0-9]/g, "_");
}
