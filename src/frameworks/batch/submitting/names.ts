/** Finds the job that a user means: by its id, by its name, or as `last`. */
import { type Answer, refusal } from "../../../protocol/requests.ts";
import type { JobTable } from "../state/table.ts";
import { jobAtOrBefore, ordinalWithId } from "../state/task-ids.ts";
import { unarchive } from "../stored/archive.ts";

const MAX_LISTED_IDS = 20;

export function findJobId(table: JobTable, user: string, name: string): Answer<number> {
  if (name !== "last" && !/^\d+$/.test(name)) return findNamed(table, user, name);
  const id = name === "last" ? table.users.get(user)?.lastJob : Number(name);
  if (id === undefined) return refusal("not-found", `${user} has submitted no job yet`);
  if (table.jobs.has(id) || table.finished.has(id)) return { result: id };
  if (id === 0 || id >= table.nextId) return refusal("not-found", `there is no job ${name}`);
  const array = arrayWithTask(table, id);
  const problem = array
    ? `${id} is one task of job ${array}, and not a job`
    : `job ${id} has expired, or was lost in a restore or repair`;
  return refusal("not-found", problem);
}

function arrayWithTask(table: JobTable, id: number): number | undefined {
  const before = jobAtOrBefore(table, id) ?? 0;
  const archived = table.finished.get(before);
  const job = archived ? unarchive(archived) : table.jobs.get(before);
  const hasIt = job?.components.some(({ spec }) => ordinalWithId(spec, id) !== undefined);
  return hasIt ? before : undefined;
}

/** The user's one unended job of that name, or else their latest. */
function findNamed({ jobs, finished }: JobTable, user: string, name: string): Answer<number> {
  const idsAmong = (some: Iterable<{ id: number; user: string; name: string }>): number[] => {
    const ids: number[] = [];
    for (const job of some) if (job.name === name && job.user === user) ids.push(job.id);
    return ids.sort((a, b) => a - b);
  };
  const unended = idsAmong(jobs.values());
  if (unended.length > 1) {
    const more = unended.length > MAX_LISTED_IDS ? ", …" : "";
    const ids = unended.slice(0, MAX_LISTED_IDS).join(", ") + more;
    return refusal(
      "invalid",
      `${unended.length} unended jobs are named ${name}: give one of ${ids}`,
    );
  }
  const id = unended[0] ?? idsAmong(finished.values()).at(-1);
  if (id !== undefined) return { result: id };
  return refusal("not-found", `there is no job ${name}: ${user} has none of that name`);
}
