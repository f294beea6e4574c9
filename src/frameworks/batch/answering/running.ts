/** Where tasks run at this moment, so that a gateway can ask their agents what they use. */
import { APPS_ID, BATCH_ID } from "../../../protocol/address.ts";
import type { RunningPage } from "../../../protocol/live-use.ts";
import type { RequestOf } from "../../../protocol/requests.ts";
import { toQuantities } from "../../../protocol/resources.ts";
import type { Scheduler } from "../scheduler.ts";
import { indexOf } from "../state/component.ts";
import { attemptId, componentOf, hasStarted, isApplication, type Job } from "../state/job.ts";
import { isoOrNull } from "./views.ts";

export function listRunning(
  scheduler: Scheduler,
  jobs: Iterable<Job>,
  { ofUser, indices, withGpus, limit }: RequestOf<"listRunning">,
): RunningPage {
  const wanted = indices && new Set(indices);
  const page: RunningPage = { tasks: [], total: 0 };
  for (const job of jobs) {
    if ((ofUser ?? job.user) !== job.user) continue;
    const { driver } = isApplication(job) ? scheduler.supervisor : scheduler;
    for (const [attempt, live] of job.live) {
      const component = componentOf(job, live);
      const index = indexOf(component, live.ordinal);
      const resources = live.resources ?? component.spec.resources;
      if (withGpus && !resources.gpus) continue;
      if (!hasStarted(live) || wanted?.has(index) === false || ++page.total > limit) continue;
      const id = attemptId(job, attempt);
      const { id: agentId = "", name: agent = "" } = job.agents[live.agent] ?? {};
      const isReachable = driver.attempts.get(id)?.state !== "unreachable";
      const framework = isApplication(job) ? APPS_ID : BATCH_ID;
      page.tasks.push({
        ...{ job: `${job.id}`, name: job.name, user: job.user },
        ...{ component: component.spec.name, index, agent },
        state: live.phase === "running" ? "running" : "suspended",
        resources: toQuantities(resources),
        startedAt: isoOrNull(live.startedAt),
        place: isReachable ? { agentId, framework, task: id } : null,
      });
    }
  }
  return page;
}
