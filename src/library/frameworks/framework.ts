/** A user's framework, in this process. */
import { randomBytes } from "node:crypto";
import type { Endpoint } from "../../client/locate.ts";
import type { FrameworkCallbacks } from "../../frameworks/library/types.ts";
import type { FrameworkOptions } from "../options.ts";
import { parse } from "./framework-input.ts";
import { attachToGateway } from "./gateway-bus.ts";
import { type RunningScheduler, runScheduler, type SchedulerPlan } from "./run-scheduler.ts";
import { checkCallbacks, DEFAULT_FAILOVER_TIMEOUT_MS, optionsSchema } from "./session.ts";
import { shipExecutors } from "./ship.ts";

export async function startFramework(
  endpoint: Endpoint,
  options: FrameworkOptions,
  callbacks: FrameworkCallbacks,
): Promise<RunningScheduler> {
  const { name, role, id, failoverTimeout, executors } = parse("options", optionsSchema, options);
  checkCallbacks(callbacks);
  const scripts = await shipExecutors(executors ?? {});
  const failoverTimeoutMs = failoverTimeout ?? DEFAULT_FAILOVER_TIMEOUT_MS;
  return attachScheduler(endpoint, id, { name, role, failoverTimeoutMs, scripts, callbacks });
}

/** With no id, it is a framework of its own. */
export async function attachScheduler(
  endpoint: Endpoint,
  id: string | undefined,
  plan: SchedulerPlan,
): Promise<RunningScheduler> {
  const instance = randomBytes(8).toString("hex");
  const framework = id ?? freshName(plan.name, 6);
  const attachment = await attachToGateway(endpoint, { framework, instance, role: plan.role });
  return runScheduler(attachment, plan);
}

export function freshName(stem: string, randomByteCount: number): string {
  const safe = stem.replace(/[^\w.-]+/g, "-").slice(0, 60);
  return `${safe}-${randomBytes(randomByteCount).toString("hex")}`;
}
