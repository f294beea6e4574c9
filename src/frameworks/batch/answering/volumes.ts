/** Answers about volumes. Their folders are the agents' to delete, so the gateway asks those. */

import type { Turn } from "../../../actors/turn.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import { isoTime } from "../../../protocol/time.ts";
import type { Volume } from "../../../protocol/volumes.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { nameOfInstance, specOfInstance } from "../state/instances.ts";
import { instancesOf } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { jobsByVolume } from "../submitting/volumes.ts";

const MAX_NAMED_INSTANCES = 100;

export function listVolumes(table: JobTable, user: string): Volume[] {
  const jobs = jobsByVolume(table, user);
  const own = [...(table.volumes.get(user) ?? [])].sort(([a], [b]) => (a < b ? -1 : 1));
  return own.map(([name, { createdAt, folders }]) => ({
    name,
    user,
    job: jobs.get(name)?.id.toString() ?? null,
    createdAt: isoTime(createdAt),
    folders: Array.from(folders, ([index, { agent }]) => ({ index, agent })).sort(
      (a, b) => a.index - b.index,
    ),
  }));
}

export function forgetVolume(
  turn: Turn,
  scheduler: Scheduler,
  { user, name }: RequestOf<"forgetVolume">,
): Answer<{ name: string }> {
  const job = jobsByVolume(scheduler.table, user).get(name);
  if (job !== undefined) return refusal("conflict", `job ${job.id} has the volume ${name}`);
  commit(scheduler, { type: "volumeRemoved", at: turn.wallMs, user, name });
  return { result: { name } };
}

/** The services that their volumes keep on an agent through a drain. */
export function listTiedInstances({ applications }: JobTable, agent: string): string[] {
  const names: string[] = [];
  for (const job of applications.values()) {
    for (const instance of instancesOf(job)) {
      if (instance.slot?.agent.name !== agent || !specOfInstance(job, instance).volumes) continue;
      if (names.push(`${nameOfInstance(job, instance)} of job ${job.id}`) === MAX_NAMED_INSTANCES)
        return names;
    }
  }
  return names;
}
