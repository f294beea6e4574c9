import { randomBytes } from "node:crypto";
import { FRAMEWORK_LINK } from "../../actors/settings.ts";
import { createBatch } from "../../frameworks/batch/batch.ts";
import type { Mark } from "../../runtime/mark.ts";
import type { Journal } from "../../runtime/ports.ts";
import { type KeyFor, sealing } from "../../runtime/sealing.ts";
import { type Ports, runActor } from "../../runtime/shell/shell.ts";
import { newInstance } from "../state/folder.ts";
import { type AppsJournal, upgrading } from "./batch-upgrade.ts";
import { type RunningService, serviceOf } from "./running-service.ts";
import { answerRollCalls, vitalsOf } from "./vitals.ts";

/** One scheduler of the batch framework. */
export function startFramework(
  { dir, name, ...ports }: Ports & { readonly dir: string; readonly name: string },
  batch: Journal & { readonly mark: Mark },
  apps: AppsJournal,
  keyFor: KeyFor,
): RunningService {
  const instance = newInstance();
  const scheduler = createBatch({
    instance,
    seed: randomBytes(32).toString("hex"),
    link: FRAMEWORK_LINK,
  });
  batch.mark.nextId = () => scheduler.state.scheduler?.table.nextId ?? 0;
  const journal = upgrading(sealing(batch, keyFor), apps);
  const stopAnswering = answerRollCalls(ports.bus, "schedulers", () =>
    vitalsOf(dir, { name, instance, isActive: Boolean(scheduler.state.scheduler) }),
  );
  return serviceOf(runActor(scheduler, { ...ports, journal }), stopAnswering);
}
