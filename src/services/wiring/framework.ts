import type { Actor } from "../../actors/actor.ts";
import { FRAMEWORK_LINK } from "../../actors/settings.ts";
import { type Ports, runActor } from "../../runtime/shell/shell.ts";
import type { BuiltIn } from "../settings/options.ts";
import { newInstance } from "../state/folder.ts";
import { type RunningService, serviceOf } from "./running-service.ts";

/** One scheduler of a built-in framework. Its journal has the framework's name. */
export async function startFramework(framework: BuiltIn, ports: Ports): Promise<RunningService> {
  const create =
    framework === "batch"
      ? (await import("../../frameworks/batch/batch.ts")).createBatch
      : (await import("../../frameworks/apps/apps.ts")).createApps;
  const scheduler: Actor<unknown> = create({ instance: newInstance(), link: FRAMEWORK_LINK });
  return serviceOf(runActor(scheduler, ports), () => {});
}
