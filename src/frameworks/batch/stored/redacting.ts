/** Takes out of a table all that only the holder of the cluster's key may read, for a backup. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Job } from "../state/job.ts";
import { LOST_VARIABLES } from "../state/secrets.ts";
import type { JobTable } from "../state/table.ts";
import { archive, unarchive } from "./archive.ts";

/** Every job from a shell has these, and they are no secret. */
const OPEN_VARIABLES = ["PATH", "LANG"];

export function redact(table: JobTable): void {
  table.secrets.all.clear();
  table.packed.clear();
  for (const job of table.jobs.values()) redactJob(job);
  for (const [id, archived] of table.finished) {
    const job = unarchive(archived);
    redactJob(job);
    table.finished.set(id, archive(job, archived.state));
  }
  for (const { spec } of table.schedules.all.values())
    spec.components = spec.components.map(redacted);
}

function redactJob(job: Job): void {
  // Its tasks' tokens derive from the secret, and the fingerprint would confirm a guess.
  Object.assign(job, { origin: job.origin && { ancestors: job.origin.ancestors } });
  const holders = [
    ...job.components,
    ...job.components.flatMap(({ replicas }) => replicas?.former ?? []),
    ...(job.application?.earlier.flatMap(({ components }) => components) ?? []),
  ];
  for (const holder of holders) Object.assign(holder, { spec: redacted(holder.spec) });
}

/** One that loses a variable needs a secret that nobody can set, and so never runs without it. */
function redacted(spec: ComponentSpec): ComponentSpec {
  const all = Object.entries(spec.env);
  const open = all.filter(([name]) => OPEN_VARIABLES.includes(name));
  if (open.length === all.length) return spec;
  const { export: _, ...slurmOptions } = spec.slurmOptions ?? {};
  return {
    ...spec,
    env: Object.fromEntries(open),
    secrets: { LOST: LOST_VARIABLES },
    ...(spec.slurmOptions && { slurmOptions }),
  };
}

/** The unended jobs and the schedules that cannot run as they were restored. */
export function countRedacted({ jobs, schedules }: JobTable): { jobs: number; schedules: number } {
  const isLost = ({ secrets }: ComponentSpec): boolean => secrets?.LOST === LOST_VARIABLES;
  return {
    jobs: [...jobs.values()].filter((job) => job.components.some(({ spec }) => isLost(spec)))
      .length,
    schedules: [...schedules.all.values()].filter(({ spec }) => spec.components.some(isLost))
      .length,
  };
}
