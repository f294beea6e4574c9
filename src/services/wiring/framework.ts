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

/** One scheduler of the batch framework. */
export function startFramework(
  ports: Ports,
  batch: Journal & { readonly mark: Mark },
  apps: AppsJournal,
  keyFor: KeyFor,
): RunningService {
  const scheduler = createBatch({
    instance: newInstance(),
    seed: randomBytes(32).toString("hex"),
    link: FRAMEWORK_LINK,
  });
  batch.mark.nextId = () => scheduler.state.scheduler?.table.nextId ?? 0;
  const journal = upgrading(sealing(batch, keyFor), apps);
  return serviceOf(runActor(scheduler, { ...ports, journal }), () => {});
}
