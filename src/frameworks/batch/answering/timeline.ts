/** The latest attempts of one job, or of all, as spans of time. */

import { spansOf } from "../../../protocol/slot.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import type { Job } from "../state/job.ts";
import { endedRuns, liveRuns, type RecentRun, type Run } from "../state/runs.ts";
import { isoOrNull } from "./views.ts";

type Owner = Pick<Job, "id" | "name" | "user" | "role">;

export function timelineOfJob(job: Job, limit: number): view.Timeline {
  const ended = endedRuns(job, limit + 1).map((run): [Owner, Run] => [job, run]);
  return timelineOf([job], ended, limit);
}

/** `busy` has every job with a task that runs. */
export function timelineOfAll(
  busy: Iterable<Job>,
  recent: readonly RecentRun[],
  limit: number,
  agent?: string,
): view.Timeline {
  const here = agent === undefined ? recent : recent.filter(({ run }) => run.agent === agent);
  const ended = here.slice(-limit - 1).map((one): [Owner, Run] => [one, one.run]);
  return timelineOf(busy, ended, limit, agent);
}

/** Where there are too many of both, those that run and those that ended get half each. */
function timelineOf(
  busy: Iterable<Job>,
  ended: [Owner, Run][],
  limit: number,
  agent?: string,
): view.Timeline {
  const running: [Owner, Run][] = [];
  for (const job of busy) {
    for (const run of liveRuns(job)) {
      if (agent !== undefined && run.agent !== agent) continue;
      if (running.push([job, run]) > limit) break;
    }
    if (running.length > limit) break;
  }
  const shown = running.slice(0, Math.max(Math.ceil(limit / 2), limit - ended.length));
  const all = [...ended.slice(Math.max(0, ended.length + shown.length - limit)), ...shown];
  all.sort(([, a], [, b]) => a.startedAt - b.startedAt);
  return { spans: all.map(showSpan), isPartial: running.length + ended.length > limit };
}

function showSpan([{ id, name, user, role }, run]: [Owner, Run]): view.Span {
  const { component, index, attempt, agent, startedAt, pauses, end } = run;
  return {
    ...{ job: `${id}`, name, user, role, component, index, attempt, agent },
    startedAt: isoTime(startedAt),
    endedAt: isoOrNull(end?.at),
    end: (end?.outcome ?? null) as view.Span["end"],
    reason: end?.reason ?? null,
    pauses: spansOf(pauses).map(([from, to]) => [isoTime(from), isoOrNull(to ?? end?.at)]),
  };
}
