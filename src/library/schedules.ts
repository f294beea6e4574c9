import type { Api } from "../client/api.ts";
import type { JobFile } from "../job-file/job.ts";
import type { Schedule, ScheduleOptions } from "../protocol/schedules.ts";

/** Each user has names of their own. With `user`, an admin acts on that user's. */
export interface Schedules {
  /** Resolves once it is stored. The job is read as `submit` reads it, and is named `name`. */
  add(name: string, options: ScheduleOptions, job: JobFile): Promise<Schedule>;
  /** Everyone's, or one user's. */
  list(options?: { user?: string | undefined }): Promise<Schedule[]>;
  /** The jobs that it has submitted go on. */
  remove(name: string, options?: { user?: string | undefined }): Promise<void>;
  /** After a restore or a repair: the one that is named, or all. Resolves with how many were on hold. */
  release(options?: { name?: string | undefined; user?: string | undefined }): Promise<number>;
}

/** @internal */
export function schedulesOf(api: Api, prepare: (job: JobFile) => JobFile): Schedules {
  return {
    add: async (name, options, job) => api.addSchedule(name, options, prepare(job)),
    async list({ user } = {}) {
      const all: Schedule[] = [];
      for await (const one of api.listSchedules(user)) all.push(one);
      return all;
    },
    remove: async (name, { user } = {}) => void (await api.removeSchedule(name, user)),
    release: async (which = {}) => (await api.releaseSchedules(which)).released,
  };
}
