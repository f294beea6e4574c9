/** The latest attempts of one job, or of all, as spans of time. */
import type { Stint } from "../../../protocol/assignments.ts";
import { spansOf } from "../../../protocol/slot.ts";
import { isoTime } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { iso } from "../../tasks.ts";
import type { Job } from "../state/job.ts";
import { endedStints, runningStints } from "../state/runs.ts";

/** Ended attempts that the whole cluster's timeline remembers, at least. */
const RECENT_ATTEMPTS = 2000;

type Owner = Pick<Job, "id" | "name" | "user" | "role">;

/** It names its job, and does not hold it, so that a finished job's memory is freed. */
export interface Recent extends Owner {
  readonly stint: Stint;
}

export function addRecent(recent: Recent[], { id, name, user, role }: Job, stint: Stint): void {
  if (recent.push({ id, name, user, role, stint }) === 2 * RECENT_ATTEMPTS)
    recent.splice(0, RECENT_ATTEMPTS);
}

export function timelineOfJob(job: Job, limit: number): view.Timeline {
  const ended = endedStints(job, limit + 1).map((stint): [Owner, Stint] => [job, stint]);
  return timelineOf([job], ended, limit);
}

/** `busy` has every job with a task that runs. */
export function timelineOfAll(
  busy: Iterable<Job>,
  recent: readonly Recent[],
  limit: number,
  agent?: string,
): view.Timeline {
  const here = agent === undefined ? recent : recent.filter(({ stint }) => stint.agent === agent);
  const ended = here.slice(-limit - 1).map((one): [Owner, Stint] => [one, one.stint]);
  return timelineOf(busy, ended, limit, agent);
}

/** Where there are too many of both, those that run and those that ended get half each. */
function timelineOf(
  busy: Iterable<Job>,
  ended: [Owner, Stint][],
  limit: number,
  agent?: string,
): view.Timeline {
  const running: [Owner, Stint][] = [];
  for (const job of busy) {
    for (const stint of runningStints(job)) {
      if (agent !== undefined && stint.agent !== agent) continue;
      if (running.push([job, stint]) > limit) break;
    }
    if (running.length > limit) break;
  }
  const shown = running.slice(0, Math.max(Math.ceil(limit / 2), limit - ended.length));
  const all = [...ended.slice(Math.max(0, ended.length + shown.length - limit)), ...shown];
  all.sort(([, a], [, b]) => a.startedAt - b.startedAt);
  return { spans: all.map(showSpan), isPartial: running.length + ended.length > limit };
}

function showSpan([{ id, name, user, role }, stint]: [Owner, Stint]): view.Span {
  const { component, index, attempt, agent, startedAt, pauses, end } = stint;
  return {
    ...{ job: `${id}`, name, user, role, component, index, attempt, agent },
    startedAt: isoTime(startedAt),
    endedAt: iso(end?.at),
    end: (end?.outcome ?? null) as view.Span["end"],
    reason: end?.reason ?? null,
    pauses: spansOf(pauses).map(([from, to]) => [isoTime(from), iso(to ?? end?.at)]),
  };
}
