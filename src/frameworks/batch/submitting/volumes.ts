/** Who may have a volume: one job at a time, with all of an instance's folders on one agent. */
import { type ComponentSpec, taskCount } from "../../../protocol/job-spec.ts";
import { type Answer, refusal } from "../../../protocol/requests.ts";
import type { AppJob, Job } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { folderOf, volumesOfJob } from "../state/volumes.ts";

const MAX_VOLUMES_OF_USER = 1000;

/** By the name of the volume, the user's unended jobs that have one. */
export function jobsByVolume({ applications }: JobTable, user: string): Map<string, AppJob> {
  const jobs = new Map<string, AppJob>();
  for (const job of applications.values()) {
    if (job.user !== user) continue;
    for (const name of volumesOfJob(job))
      if (job.reason === null || !jobs.has(name)) jobs.set(name, job);
  }
  return jobs;
}

/** `replaced` is the job of which these are to be the components. */
export function whyNoVolumes(
  table: JobTable,
  user: string,
  components: readonly ComponentSpec[],
  replaced?: Job,
): Answer<never> | undefined {
  const names = components.flatMap(({ volumes = [] }) => volumes);
  if (names.length === 0) return undefined;
  const jobs = jobsByVolume(table, user);
  for (const name of names) {
    const job = jobs.get(name);
    // One that is being cancelled will do, as an agent lends a folder to one task at a time.
    if (job === undefined || job.id === replaced?.id || job.reason !== null) continue;
    return refusal(
      "conflict",
      `job ${job.id} has the volume ${name}: update or cancel that job, or choose another name`,
    );
  }
  const all = new Set([...names, ...jobs.keys(), ...(table.volumes.get(user)?.keys() ?? [])]);
  if (all.size > MAX_VOLUMES_OF_USER)
    return refusal(
      "full",
      `a user may have ${MAX_VOLUMES_OF_USER} volumes: see \`allot volume list\``,
    );
  for (const spec of components) {
    const problem = findScattered(table, user, spec, taskCount(spec));
    if (problem !== undefined) return refusal("conflict", problem);
  }
  return undefined;
}

export function findScattered(
  { volumes }: JobTable,
  user: string,
  { name, volumes: names = [] }: ComponentSpec,
  count: number,
): string | undefined {
  for (let index = 0; names.length > 1 && index < count; index++) {
    const agents = new Set(
      names.flatMap((one) => folderOf(volumes, user, one, index)?.agent ?? []),
    );
    if (agents.size > 1)
      return `${name}[${index}] can run nowhere, as its volumes are on ${[...agents].join(" and ")}`;
  }
  return undefined;
}
