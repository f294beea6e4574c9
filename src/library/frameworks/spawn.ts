/** Ships a user's scheduler to the cluster, where a batch job keeps it running. */
import { parse as parsePath } from "node:path";
import * as z from "zod";
import type { Api } from "../../client/api.ts";
import { parseJob, toJobFile } from "../../job-file/job.ts";
import type { SpawnSettings } from "../attached/scheduler-main.ts";
import { checked } from "../checked.ts";
import type { SpawnedFramework, SpawnOptions } from "../options.ts";
import { freshName } from "./framework.ts";
import { envSchema, parse } from "./framework-input.ts";
import { frameworkName, modulePath, optionsSchema } from "./session.ts";
import { pathOf, ship, shipExecutors } from "./ship.ts";

const FAILOVER_TIMEOUT_MS = 24 * 3_600_000;

const spawnSchema = optionsSchema.omit({ id: true }).extend({
  module: modulePath,
  name: frameworkName.optional(),
  cpus: z.union([z.number(), z.string()]).default(0.1),
  mem: z.string().optional(),
  env: envSchema,
});

export async function spawnFramework(api: Api, options: SpawnOptions): Promise<SpawnedFramework> {
  const given = parse("options", spawnSchema, options);
  const { module, role, cpus, mem, env, executors = {} } = given;
  const { name = freshName(parsePath(pathOf(module)).name, 3) } = given;
  const scripts = [...(await shipExecutors(executors))];
  const settings: SpawnSettings = {
    name,
    failoverTimeoutMs: given.failoverTimeout ?? FAILOVER_TIMEOUT_MS,
    scripts: scripts.map(([key, script]) => [key, Buffer.from(script).toString()]),
  };
  const script = Buffer.from(await ship("scheduler-main", module, settings)).toString();
  const job = { script, role, cpus, mem, env, onPreempt: "requeue" };
  const file = checked("options", () => toJobFile(parseJob(job, { env: process.env })));
  return { ...(await api.spawnFramework(name, file)), name };
}
