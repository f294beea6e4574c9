/** What sbatch adds to a job from where it is typed: default files, and the submitter's variables. */
import { hostname } from "node:os";
import type { Fields } from "../job-file/keys.ts";
import type { SlurmScript } from "../job-file/sbatch/job.ts";
import type { JobSpec } from "../protocol/job-spec.ts";

/** `isWatched`: output that no directive sends to a file is shown, as `run` does for any job. */
export function completeSlurmJob(
  job: JobSpec,
  script: SlurmScript,
  overrides: Fields,
  isWatched: boolean,
): JobSpec {
  const isArray = Boolean(
    overrides.array ?? overrides.entries ?? (!overrides.gang && script.keys.array),
  );
  const components = job.components.map((spec) => {
    const file = isArray ? "slurm-%A_%a.out" : "slurm-%j.out";
    const stdout = spec.stdout ?? (isWatched ? undefined : file);
    const env = {
      ...script.variablesFor(spec, isArray),
      SLURM_SUBMIT_DIR: process.cwd(),
      SLURM_SUBMIT_HOST: hostname(),
      ...spec.env,
    };
    return { ...spec, env, stdout, stderr: spec.stderr ?? stdout };
  });
  return { ...job, components };
}
