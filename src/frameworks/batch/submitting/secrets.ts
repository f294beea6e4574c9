/**
 * No task starts without its secrets. A job is admitted only if they exist, and they cannot be
 * removed until it has ended. One that comes back in another way, and lacks one, is put on hold.
 */
import type { Turn } from "../../../actors/turn.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { type Answer, refusal } from "../../../protocol/requests.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { specsInUse } from "../state/instances.ts";
import { isApplication, type Job } from "../state/job.ts";
import { type Holder, LOST_VARIABLES, missingSecret, type Secrets } from "../state/secrets.ts";

export function whyNoSecrets(
  secrets: Secrets,
  holder: Holder,
  components: readonly ComponentSpec[],
): Answer<never> | undefined {
  const name = missingSecret(secrets, holder, components);
  return name === undefined ? undefined : refusal("invalid", lackOf(holder, name));
}

function lackOf({ user, role }: Holder, name: string): string {
  if (name === LOST_VARIABLES)
    return "its variables were lost in a restore without the key: submit it anew";
  const who = role === user ? `${user} has no` : `neither ${user} nor the role ${role} has a`;
  return `${who} secret ${name}: set it with \`allot secret set ${name}\``;
}

/** All that the job may yet launch. */
export function specsOfJob(job: Job): ComponentSpec[] {
  return isApplication(job) ? specsInUse(job) : job.components.map(({ spec }) => spec);
}

export function secretProblem(secrets: Secrets, job: Job): string | undefined {
  if (!job.components.some(({ spec }) => spec.secrets !== undefined)) return undefined;
  const name = missingSecret(secrets, job, specsOfJob(job));
  return name && lackOf(job, name);
}

export function holdIfLacking({ wallMs }: Turn, scheduler: Scheduler, job: Job): void {
  if (job.isOnHold || job.reason !== null || job.endedAt !== null) return;
  if (secretProblem(scheduler.table.secrets, job) !== undefined)
    commit(scheduler, { type: "held", job: job.id, at: wallMs, isOnHold: true });
}
