/** How much of the queue is taken, in all and by each user, and how much may be. */
import type { Job } from "./job.ts";

/** Jobs that have not ended, the applications among them, and the size of their specs. */
export interface Load {
  jobs: number;
  apps: number;
  bytes: number;
}

const MIB = 2 ** 20;
const MAX_IN_ALL: Load = { jobs: 500_000, apps: 10_000, bytes: 512 * MIB };
export const MAX_PER_USER: Load = { jobs: 125_000, apps: 2500, bytes: 128 * MIB };

export interface Loads {
  readonly all: Load;
  readonly byUser: Map<string, Load>;
}

const noLoad = (): Load => ({ jobs: 0, apps: 0, bytes: 0 });

export function emptyLoads(): Loads {
  return { all: noLoad(), byUser: new Map() };
}

export function loadOf({ application, bytes }: Job): Load {
  return { jobs: 1, apps: application === undefined ? 0 : 1, bytes };
}

export function addLoad({ all, byUser }: Loads, job: Job, sign: 1 | -1): void {
  const { jobs, apps, bytes } = loadOf(job);
  const own = byUser.get(job.user) ?? noLoad();
  for (const load of [all, own]) {
    load.jobs += sign * jobs;
    load.apps += sign * apps;
    load.bytes += sign * bytes;
  }
  if (own.jobs === 0) byUser.delete(job.user);
  else byUser.set(job.user, own);
}

/** Why the user may not add this much, if so. */
export function whyFull({ all, byUser }: Loads, user: string, more: Load): string | undefined {
  const own = limitPassed(byUser.get(user) ?? noLoad(), more, MAX_PER_USER);
  if (own !== undefined)
    return `one user may have at most ${own} that have not ended: wait, cancel some, or use arrays`;
  const whole = limitPassed(all, more, MAX_IN_ALL);
  return whole && `the queue is at its limit of ${whole}: wait, or use arrays`;
}

function limitPassed(load: Load, more: Load, max: Load): string | undefined {
  const passes = (key: keyof Load): boolean => more[key] > 0 && load[key] + more[key] > max[key];
  if (passes("jobs")) return `${max.jobs} jobs`;
  if (passes("apps")) return `${max.apps} applications`;
  return passes("bytes") ? `${max.bytes / MIB} MiB of jobs` : undefined;
}
