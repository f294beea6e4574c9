/** A Slurm job from where it is typed: its options, its submitter, and what the cluster has. */
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { basename, resolve } from "node:path";
import type { Api } from "../client/api.ts";
import { InputError } from "../job-file/errors.ts";
import { type JobFile, parseJob, toJobFile } from "../job-file/job.ts";
import type { Fields } from "../job-file/keys.ts";
import { type Header, readHeader } from "../job-file/sbatch/directives.ts";
import { readSlurmOptions, type Setting, type SlurmScript } from "../job-file/sbatch/job.ts";
import { NEED_AGENTS, NEED_STATUS, type Site } from "../job-file/sbatch/site.ts";
import type { Directives, JobCommand } from "../job-file/sbatch/table.ts";
import type { JobSpec } from "../protocol/job-spec.ts";
import { ownLimits, ownUmask } from "./own-limits.ts";

const MEMORY_OPTIONS = ["mem", "mem-per-cpu", "mem-per-gpu"];
const CPU_OPTIONS = ["cpus-per-task", "cpus-per-gpu"];

/** `connect` gives undefined where there is no cluster, and `allot run` is about to start one. */
async function siteFor(
  directives: Directives,
  connect: () => Promise<Api | undefined>,
): Promise<Site> {
  const hasAny = (names: readonly string[]): boolean => names.some((name) => directives.has(name));
  const needsAgents = hasAny(NEED_AGENTS) || directives.get("nodes")?.value.includes("-");
  const api = needsAgents || hasAny(NEED_STATUS) ? await connect() : undefined;
  const agents = [];
  for await (const agent of api && needsAgents ? api.listAgents() : []) agents.push(agent);
  const status = hasAny(NEED_STATUS) ? await api?.status() : undefined;
  const { user, admin = false, roles = [], canNotify = false } = status ?? {};
  return { agents, canNotify, mayUse: (role) => admin || role === user || roles.includes(role) };
}

export async function readAsSubmitter(
  header: Header,
  connect: () => Promise<Api | undefined>,
  more: Pick<Setting, "command" | "overrides">,
): Promise<SlurmScript> {
  const site = await siteFor(header.directives, connect);
  const submitter = { env: process.env, umask: ownUmask(), limits: ownLimits() };
  return readSlurmOptions(header, { ...more, ...submitter, site });
}

export interface SlurmRequest {
  readonly command: JobCommand;
  /** Those of the environment and the command line. They win over the script's. */
  readonly directives: Directives;
  readonly script?: { readonly bytes: Buffer; readonly label: string } | undefined;
  /** The script's arguments or, with none, the command to run. */
  readonly args: readonly string[];
}

/** For sbatch, srun and salloc. Throws one `InputError`, with a line for each refusal. */
export async function slurmJob(
  { command, directives: given, script, args }: SlurmRequest,
  api: Api,
): Promise<{ job: JobFile; notices: readonly string[]; directives: Directives }> {
  const own = readHeader(script?.bytes.toString() ?? "", script?.label ?? "");
  const directives = overridden(own.directives, given);
  const slurm = await readAsSubmitter({ ...own, directives }, async () => api, { command });
  const path = script && existsSync(script.label) && { command: resolve(script.label) };
  const origin = command === "sbatch" ? path : { "submitted-by": command, command: args[0] ?? "" };
  const value = {
    ...(script
      ? { name: basename(script.label), script: { base64: script.bytes.toString("base64") }, args }
      : { command: args }),
    ...slurm.keys,
    slurmOptions: { ...slurm.keys.slurmOptions, ...origin },
  };
  try {
    const job = parseJob(value, { cwd: process.cwd(), env: process.env });
    const whole = completeSlurmJob(job, slurm, {}, command !== "sbatch");
    return { job: toJobFile(whole), notices: slurm.notices, directives };
  } catch (error) {
    const place = error instanceof InputError && slurm.placeOf(error.path);
    throw place ? new InputError(`${place}: ${error.problem}`) : error;
  }
}

/** One way to ask for memory or CPUs takes the place of the script's other way. */
function overridden(own: Directives, given: Directives): Directives {
  const isReplaced = (name: string): boolean =>
    ([MEMORY_OPTIONS, CPU_OPTIONS].find((ways) => ways.includes(name)) ?? [name]).some((one) =>
      given.has(one),
    );
  return new Map([...[...own].filter(([name]) => !isReplaced(name)), ...given]);
}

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
