/** How each application's services fare, for metrics. */
import type { ApplicationHealth } from "../../../protocol/views.ts";
import { readyInstances } from "../applications/addresses.ts";
import type { Scheduler } from "../scheduler.ts";

export function showServices({ table, supervisor }: Scheduler): ApplicationHealth[] {
  const { driver, notes } = supervisor;
  const wanted = [...table.applications.values()].filter(({ reason }) => reason === null);
  return wanted.map((job) => {
    const { state } = job.application.rollout ?? {};
    const services = job.components.flatMap((component, at) => {
      const { spec, replicas } = component;
      if (!spec.service || replicas.isRemoved) return [];
      return {
        name: spec.name,
        wanted: replicas.wanted,
        ready: readyInstances({ driver, job }, component).length,
        restarts: { failure: 0, planned: 0, ...notes.get(job.id)?.restarts.get(at) },
      };
    });
    return {
      ...{ id: `${job.id}`, name: job.name, user: job.user, services },
      isRolling: state === "rolling" || state === "rollingBack",
      isStuck: state === "stuck" || state === "failed",
    };
  });
}
