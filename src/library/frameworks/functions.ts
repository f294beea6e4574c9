/** A function pool in this process, on a real clock. */
import * as z from "zod";
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import type { Endpoint } from "../../client/locate.ts";
import { call, map } from "../../frameworks/functions/callers.ts";
import { Pool, WORKER_MODULE } from "../../frameworks/functions/pool.ts";
import type { FunctionPool } from "../../frameworks/functions/types.ts";
import { nameSchema } from "../../protocol/demand.ts";
import { toQuantities } from "../../protocol/resources.ts";
import type { FunctionsOptions } from "../options.ts";
import { attachScheduler } from "./framework.ts";
import { attributes, envSchema, gpuType, parse, resources } from "./framework-input.ts";
import { deferred, type RunningScheduler } from "./run-scheduler.ts";
import { DEFAULT_FAILOVER_TIMEOUT_MS, modulePath } from "./session.ts";
import { ship } from "./ship.ts";

const MAX_WORKERS = 10_000;

const optionsSchema = z.strictObject({
  module: modulePath,
  workers: z.int().positive().max(MAX_WORKERS).default(1),
  cpus: z.number().positive().default(1),
  mem: z.string().default("0"),
  gpus: z.number().default(0),
  gpuType,
  role: nameSchema.optional(),
  require: attributes,
  env: envSchema,
  retries: z.int().nonnegative().default(0),
});
const mapSchema = z.strictObject({ signal: z.instanceof(AbortSignal).optional() });

export async function startPool(
  endpoint: Endpoint,
  api: Api,
  options: FunctionsOptions,
): Promise<RunningScheduler & { pool: FunctionPool }> {
  const { module, role, cpus, mem, gpus, ...rest } = parse("options", optionsSchema, options);
  if (rest.gpuType && !gpus) throw new AllotError("invalid", "options.gpuType: needs gpus too");
  const wanted = toQuantities(parse("options", resources, { cpus, mem, gpus }));
  const scripts = new Map([[WORKER_MODULE, await ship("functions-main", module)]]);
  const worker = {
    cpus,
    mem: options.mem,
    gpus: options.gpus,
    gpuType: rest.gpuType,
    role,
    require: options.require,
  };
  const opened = deferred();
  const pool = new Pool({
    ...rest,
    require: rest.require,
    gpuType: rest.gpuType,
    env: rest.env,
    resources: wanted,
    wake: () => running.wake(),
    later: (delayMs, act) => void setTimeout(act, delayMs).unref(),
    error: (code, message) => new AllotError(code, message),
    hasRoom: () => hasRoom(api, worker),
    opened: (error) => (error === undefined ? opened.resolve() : opened.reject(error)),
  });
  const running = await attachScheduler(endpoint, undefined, {
    name: "functions",
    role,
    failoverTimeoutMs: DEFAULT_FAILOVER_TIMEOUT_MS,
    scripts,
    callbacks: pool.callbacks,
    stepping: () => pool.dispatch(),
  });
  const { driver } = running;
  const closed = (): void => pool.fail(new AllotError("unreachable", "the pool was closed"));
  driver.closed.then(closed, (error) => pool.fail(error));
  return {
    ...running,
    ready: opened.promise,
    pool: {
      call: <Result>(name: string, ...args: unknown[]) => call(pool, name, args) as Promise<Result>,
      map<Result>(name: string, items: Iterable<unknown> | AsyncIterable<unknown>, given = {}) {
        const { signal } = parse("options", mapSchema, given);
        if (!(Symbol.iterator in Object(items) || Symbol.asyncIterator in Object(items))) {
          throw new AllotError("invalid", "map takes a function's name and an iterable");
        }
        return map(pool, name, items, signal) as AsyncIterable<Result>;
      },
      get workers() {
        return pool.readyWorkers.length;
      },
      close() {
        closed();
        return driver.stop();
      },
    },
  };
}

/** A busy cluster is worth waiting for; one that could never hold a worker is not. */
async function hasRoom(api: Api, worker: object): Promise<boolean> {
  const { impossible, reasons, startsNow } = await api.plan({ ...worker, command: ["true"] });
  if (!impossible) return startsNow;
  const why = reasons.map(({ message }) => message).join("; ");
  throw new AllotError("invalid", `a worker cannot run on the cluster as it is: ${why}`);
}
