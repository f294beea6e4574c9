/** For `why`: the agents that have fallen silent with some of a job's tasks. */
import type { Reason } from "../../../protocol/views.ts";
import type { Scheduler } from "../scheduler.ts";
import { attemptId, isApplication, type Job } from "../state/job.ts";

/** Further ones are only counted. */
const MAX_NAMED_AGENTS = 5;

export function reasonsOfSilence(scheduler: Scheduler, job: Job): Reason[] {
  const { driver } = isApplication(job) ? scheduler.supervisor : scheduler;
  const agents = new Set<string>();
  let tasks = 0;
  for (const [attempt, live] of job.live) {
    if (driver.attempts.get(attemptId(job, attempt))?.state !== "unreachable") continue;
    tasks += 1;
    agents.add(job.agents[live.agent]?.name ?? "");
  }
  if (tasks === 0) return [];
  const names = [...agents].sort().slice(0, MAX_NAMED_AGENTS).join(", ");
  const more = agents.size > MAX_NAMED_AGENTS ? ` and ${agents.size - MAX_NAMED_AGENTS} more` : "";
  const where =
    agents.size === 1 ? `agent ${names}, which is` : `agents ${names}${more}, which are`;
  const message = `${tasks} of its tasks ${tasks === 1 ? "is" : "are"} on ${where} silent`;
  return [{ code: "agent-unreachable", message: `${message}: see \`allot agent list\`` }];
}
