/** Checks what a scheduler asks for, and puts it in the protocol's terms. Throws AllotError. */

import * as z from "zod";
import { AllotError } from "../../client/errors.ts";
import { type Identity, refuseRole } from "../../frameworks/library/access.ts";
import { ID_RULE, isTaskId } from "../../frameworks/library/ids.ts";
import type { Planned } from "../../frameworks/library/tasks.ts";
import { packValue } from "../../frameworks/library/values.ts";
import { InputError } from "../../job-file/errors.ts";
import { readGpuType } from "../../job-file/gpu-type.ts";
import { readBy } from "../../job-file/read-by.ts";
import {
  parseAmount,
  parseDuration,
  parsePositiveDuration,
  parseResourceName,
} from "../../job-file/units.ts";
import { type Demand, nameSchema } from "../../protocol/demand.ts";
import { isNone, keyNameSchema, type Resources } from "../../protocol/resources.ts";
import type { Program } from "../../protocol/slot.ts";

const DEFAULT_GRACE_MS = 10_000;

/** What launches and demands take from their framework. */
export interface Context {
  readonly identity: Identity;
  readonly role: string;
  readonly env: Readonly<Record<string, string>>;
  /** The script of each custom executor, by its key. */
  readonly scripts: ReadonlyMap<string, Uint8Array<ArrayBuffer>>;
}

export function parse<Value>(what: string, schema: z.ZodType<Value>, value: unknown): Value {
  const { data, error } = schema.safeParse(value);
  if (error === undefined) return data;
  const [issue] = error.issues;
  throw new AllotError("invalid", `${[what, ...(issue?.path ?? [])].join(".")}: ${issue?.message}`);
}

const words = z.union([z.string(), z.number()], "is not a number or a string");
export const duration = words.transform(readBy((text) => parseDuration(`${text}`)));
const timeLimit = words.transform(readBy((text) => parsePositiveDuration(`${text}`))).optional();

export const resources = z.record(z.string(), words).transform(
  readBy((given): Resources => {
    const amounts: Record<string, number> = {};
    for (const [key, value] of Object.entries(given)) {
      const name = parseResourceName(key);
      const isMib = name === "mem" && typeof value === "number";
      const amount = parseAmount(name, `${value}${isMib ? "M" : ""}`);
      if (amount > 0) amounts[name] = amount;
    }
    if (isNone(amounts)) throw new InputError("must not be empty");
    return amounts;
  }),
);

const values = z.union([z.string().transform((one) => [one]), z.array(z.string()).min(1)]);
export const attributes = z.record(keyNameSchema, values).optional();
export const gpuType = values.transform(readBy(readGpuType)).optional();
const id = z.custom<string>(isTaskId, `must be a string of ${ID_RULE}`);

const demandSchema = z.strictObject({
  id,
  resources,
  gpuType,
  count: z.int().nonnegative(),
  role: nameSchema.optional(),
  priority: z.int().optional(),
  timeLimit,
  lanes: z.boolean().optional(),
  require: attributes,
  prefer: attributes,
  gang: z.boolean().optional(),
  maxPerAgent: z.int().positive().optional(),
  ports: z.int().nonnegative().max(1000).optional(),
});

export function readDemand(context: Context, given: unknown): Demand {
  const { timeLimit, lanes, role = context.role, ...rest } = parse("demand", demandSchema, given);
  if (rest.gpuType && !rest.resources.gpus)
    throw new AllotError("invalid", "demand.gpuType: needs gpus among the resources");
  const problem = refuseRole(context.identity, role);
  if (problem !== undefined) throw new AllotError("unauthorized", problem);
  const takesLanes = (timeLimit === undefined && lanes !== false) || undefined;
  return { ...rest, role, user: context.identity.user, durationMs: timeLimit, takesLanes };
}

const base = { id, resources, ports: z.array(z.int().positive()).optional(), timeLimit };
export const envSchema = z.record(z.string(), z.string()).optional();
const ofProcess = {
  ...base,
  env: envSchema,
  cwd: z.string().startsWith("/", "must be an absolute path").optional(),
  stdout: z.string().min(1).optional(),
  stderr: z.string().min(1).optional(),
  grace: duration.optional(),
  onPreempt: z.enum(["auto", "suspend", "requeue"]).optional(),
};
const commandSchema = z.strictObject({
  ...ofProcess,
  command: z.union(
    [z.string().transform((line) => ["sh", "-c", line]), z.array(z.string()).min(1)],
    "must be a string or a list of them, unless the task has `executor` or `on`",
  ),
});
const executorSchema = z.strictObject({ ...ofProcess, executor: z.string() });
const innerSchema = z.strictObject({ ...base, on: id, data: z.unknown().optional() });

export function packed(what: string, value: unknown): Uint8Array {
  try {
    return packValue(value);
  } catch (error) {
    throw new AllotError("invalid", `${what} cannot be sent: ${(error as Error).message}`);
  }
}

/** Tasks that are read with one `programs` share those that are equal, scripts above all. */
export function readLaunch(
  context: Context,
  programs: Map<string, Program>,
  offer: string,
  given: unknown,
): Planned {
  const { user, framework } = context.identity;
  const attach = { as: "worker", framework } as const;
  const has = (key: string): boolean => typeof given === "object" && given !== null && key in given;
  if (has("on")) {
    const { id, on, resources, ports, timeLimit, data } = parse("task", innerSchema, given);
    // With nothing to run, the agent holds its resources and starts no process.
    const held = { command: [], env: {}, graceMs: 0, onPreempt: "requeue" as const, attach };
    const program = { ...held, user, timeLimitMs: timeLimit };
    const task = { id, on, isExecutor: false, offer, resources, ports };
    return { ...task, program, spec: {}, data: packed("task.data", data) };
  }
  const task = has("executor")
    ? { ...parse("task", executorSchema, given), command: undefined }
    : { ...parse("task", commandSchema, given), executor: undefined };
  const { id, resources, ports, executor, command, env, stdout, stderr, cwd } = task;
  const isExecutor = executor !== undefined;
  const script = isExecutor ? context.scripts.get(executor) : undefined;
  if (isExecutor && script === undefined) {
    throw new AllotError("invalid", `task.executor: the option executors has no ${executor}`);
  }
  const { grace = DEFAULT_GRACE_MS, onPreempt = isExecutor ? "requeue" : "auto" } = task;
  const settings = { cwd, graceMs: grace, timeLimitMs: task.timeLimit, onPreempt };
  const key = JSON.stringify([executor, settings]);
  const program = programs.get(key) ?? {
    ...settings,
    ...(isExecutor && { script, attach }),
    user,
    command: [],
    env: { ...context.env },
  };
  programs.set(key, program);
  const spec = { command, env, stdout, stderr };
  return { id, on: null, isExecutor, offer, resources, ports, program, spec, data: null };
}
