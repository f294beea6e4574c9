/** Tells a gateway whether an agent has an attempt that calls for what it asks of the store. */
import { BATCH_ID } from "../../../protocol/address.ts";
import { attemptOfCheckpoint, checkpointPrefix } from "../../../protocol/checkpoints.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import { triesOf } from "../state/component.ts";
import { attemptId, componentOf, type Job, type LiveAttempt, parseId } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";

/** An attempt is in the table before its agent hears of it, so a refusal is final. */
export function vouchForUse(
  table: JobTable,
  busy: Iterable<Job>,
  { agentId, use }: RequestOf<"vouchForUse">,
): Answer<null> {
  const hasUse =
    use.type === "sent"
      ? // Those that are busy are few, but after a failover they are not yet known.
        [busy, table.jobs.values()].some((jobs) => wasSent(jobs, agentId, use))
      : (use.type === "save" ? maySave : mayRestore)(table, agentId, use.checkpoint);
  return hasUse ? { result: null } : refusal("forbidden", "no task on this agent needs it");
}

function isOn(job: Job, live: LiveAttempt, agentId: string): boolean {
  return job.agents[live.agent]?.id === agentId;
}

function runsOn(job: Job, agentId: string, test: (live: LiveAttempt) => boolean): boolean {
  for (const live of job.live.values()) if (isOn(job, live, agentId) && test(live)) return true;
  return false;
}

function wasSent(
  jobs: Iterable<Job>,
  agentId: string,
  { user, digest }: { user: string; digest: string },
): boolean {
  for (const job of jobs) {
    if (job.user !== user || job.live.size === 0) continue;
    const sends = job.components.map((own) =>
      [own, ...(own.replicas?.former ?? [])].some(({ spec }) => spec.send?.includes(digest)),
    );
    if (sends.includes(true) && runsOn(job, agentId, (live) => sends[live.component] === true))
      return true;
  }
  return false;
}

function maySave({ jobs }: JobTable, agentId: string, name: string): boolean {
  const task = attemptOfCheckpoint(name);
  const [id, attempt] = parseId(task);
  const job = jobs.get(id);
  const live = job?.live.get(attempt);
  if (job === undefined || live === undefined || !isOn(job, live, agentId)) return false;
  const { onPreempt, imageDigest } = componentOf(job, live).spec;
  const by = onPreempt === "checkpoint" ? "signal" : imageDigest && "dump";
  return Boolean(by) && name === checkpointPrefix(BATCH_ID, by, job.user) + attemptId(job, attempt);
}

function mayRestore({ jobs }: JobTable, agentId: string, name: string): boolean {
  const job = jobs.get(parseId(attemptOfCheckpoint(name))[0]);
  if (job === undefined) return false;
  const goesOnFrom = (live: LiveAttempt): boolean =>
    triesOf(componentOf(job, live), live.ordinal).checkpoint === name;
  return runsOn(job, agentId, goesOnFrom);
}
