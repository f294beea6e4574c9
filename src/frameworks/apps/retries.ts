/** `job retry` for applications, which this framework has forgotten if they have ended. */
import type { AppComponent, Assignment } from "../../protocol/assignments.ts";
import { pack, unpack } from "../../protocol/codec.ts";
import {
  type Application,
  changed,
  createApplication,
  type Instance,
  nameOf,
  type Progress,
} from "./application.ts";

interface Remains {
  readonly components: readonly AppComponent[];
  readonly progress: Progress;
  readonly instances: Instance[];
}

/** The batch framework keeps this with the job, and gives it back with a retry. */
export function remainsOf({ assignment, former, progress, instances }: Application): Uint8Array {
  const components = [...former, ...assignment.components];
  return pack({ components, progress, instances: [...instances.values()] } satisfies Remains);
}

/** A new application, or one as it was when it ended. */
export function takeOn(assignment: Assignment): Application {
  const app = createApplication(assignment);
  if (assignment.remains === undefined) return app;
  const { components, progress, instances } = unpack(assignment.remains) as Remains;
  Object.assign(app, { former: components, progress });
  for (const instance of instances) {
    app.instances.set(nameOf(instance), instance);
    changed(app, instance);
  }
  return app;
}

/** The instances that are to run again. Each retry gives them once. */
export function takeRetries(app: Application): Instance[] {
  const { assignment, progress, instances } = app;
  const fresh = assignment.retries.filter(({ revision }) => revision > progress.retriedRevision);
  if (fresh.length === 0) return [];
  progress.retriedRevision = assignment.revision;
  changed(app, "progress");
  return fresh
    .flatMap((task) => instances.get(nameOf(task)) ?? [])
    .filter(({ state }) => state === "ended");
}
