/** Lists of jobs, newest first. */

import { partitionPoint } from "../../../protocol/collections.ts";
import type { RequestOf } from "../../../protocol/requests.ts";
import type * as view from "../../../protocol/views.ts";
import type { Archived } from "../state/history.ts";
import { type Job, stateOf } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { showArchived } from "../stored/archive.ts";
import { showJob } from "./views.ts";

/** Jobs looked at for one page of a search, so that no answer keeps the scheduler busy. */
export const MAX_SEARCHED_JOBS = 20_000;

type Filter = Omit<RequestOf<"searchJobs">, "type">;

export function searchJobs(table: JobTable, filter: Filter, maxSearched: number): view.JobPage {
  const { ids, jobs, finished } = table;
  const { before, limit } = filter;
  const matches = matcherFor(filter);
  const page: view.Job[] = [];
  let at = before === undefined ? ids.length : partitionPoint(ids, (id) => id < Number(before));
  for (const last = Math.max(0, at - maxSearched); at > last && page.length < limit; ) {
    const id = ids[--at] as number;
    const job = jobs.get(id) ?? finished.get(id);
    if (job === undefined || !matches(job)) continue;
    page.push("state" in job ? showArchived(job) : showJob(job));
  }
  return { jobs: page, cursor: at > 0 ? `${ids[at]}` : null };
}

function matcherFor(filter: Filter): (job: Job | Archived) => boolean {
  const { ofUser, role, state, isApplication } = filter;
  const text = filter.text?.toLowerCase();
  const userText = filter.userText?.toLowerCase();
  return (job) =>
    (ofUser ?? job.user) === job.user &&
    (userText === undefined || job.user.toLowerCase().includes(userText)) &&
    (role ?? job.role) === job.role &&
    (text === undefined || job.name.toLowerCase().includes(text) || `${job.id}`.includes(text)) &&
    (!isApplication || ("state" in job ? job.isApplication : job.application !== undefined)) &&
    (state === undefined || state === ("state" in job ? job.state : stateOf(job)));
}
