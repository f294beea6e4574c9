import { readHeader } from "../../src/job-file/sbatch/directives.ts";
import { readSlurmOptions } from "../../src/job-file/sbatch/job.ts";

/** A cluster with no agents, on which nobody has a role or gets mail. */
const BARE_SITE = { agents: [], canNotify: false, mayUse: () => false };

export const readSlurmScript = (script: string, label: string, env, setting = {}) =>
  readSlurmOptions(readHeader(script, label), { site: BARE_SITE, env, ...setting });
