/** The job that `run`, `submit` and `plan` were given: a command or a file, and flags. */
import { existsSync } from "node:fs";
import { Api } from "../client/api.ts";
import { locate } from "../client/locate.ts";
import { readEachLine } from "../job-file/each-line.ts";
import { InputError } from "../job-file/errors.ts";
import { type JobFile, MAX_JOB_BYTES, parseJob, toJobFile } from "../job-file/job.ts";
import { type Fields, readFields } from "../job-file/keys.ts";
import { type JobSource, readJobFile } from "../job-file/read.ts";
import type { SlurmScript } from "../job-file/sbatch/job.ts";
import { parseInteger } from "../job-file/units.ts";
import { MAX_TASKS_PER_JOB } from "../protocol/job-spec.ts";
import { notice } from "./display/streams.ts";
import { commandLine } from "./display/words.ts";
import { aboutFlag, type CommonFlags, readFlag } from "./flags.ts";
import type { Invocation } from "./grammar/common.ts";
import { typedJobFlags } from "./grammar/job-flags.ts";
import { refuseFlagsAfterScript } from "./script-flags.ts";
import { completeSlurmJob, readAsSubmitter } from "./slurm-job.ts";

export type JobFlags = CommonFlags & Readonly<Record<string, unknown>>;

export async function readTypedJob(
  operands: readonly string[],
  flags: JobFlags,
  invocation: Invocation,
): Promise<JobFile> {
  const { command, verbatim = [] } = invocation;
  const [first, ...rest] = operands;
  if (first === undefined && flags.image === undefined) {
    throw new InputError(`nothing to run: give a job file, or \`allot ${command} -- COMMAND\``);
  }
  const isFile = first !== undefined && operands.length > verbatim.length;
  if (isFile && first === "-" && flags.eachLine === "-") {
    throw new InputError("--each-line: stdin cannot hold both the job and its lines");
  }
  if (isFile && first !== "-" && !existsSync(first)) {
    const hint = `To run a command, put -- before it: allot ${command} -- ${commandLine(operands)}`;
    throw new InputError(`${first}: no such file\n${hint}`);
  }
  const source = isFile ? await readJobFile(first) : undefined;
  if (source?.isScript) refuseFlagsAfterScript(invocation);
  const overrides = await readOverrides(flags);
  if (source && rest.length > 0) {
    if (!source.isScript) {
      throw new InputError(`${first}: only a script that starts with #! takes arguments`);
    }
    Object.assign(overrides, readFields({ args: rest }));
  }
  const whole = source && (await withDirectives(source, overrides, flags));
  const job = check(
    whole?.value ?? { command: first === undefined ? undefined : operands },
    overrides,
    flags,
    whole,
    command === "run",
  );
  for (const line of whole?.slurm?.notices ?? []) notice(line);
  if (Buffer.byteLength(JSON.stringify(job)) > MAX_JOB_BYTES) {
    throw new InputError(`the job is over the limit of ${MAX_JOB_BYTES / 2 ** 20} MiB; split it`);
  }
  return job;
}

interface Source extends JobSource {
  readonly slurm?: SlurmScript;
}

async function withDirectives(
  source: JobSource,
  overrides: Fields,
  { url }: JobFlags,
): Promise<Source> {
  if (source.header === undefined) return source;
  const connect = () => locate({ url }).then((endpoint) => endpoint && new Api(endpoint));
  const slurm = await readAsSubmitter(source.header, connect, { overrides });
  const placeOf: Source["placeOf"] = (path) => slurm.placeOf(path) ?? source.placeOf(path);
  return { ...source, value: { ...(source.value as object), ...slurm.keys }, slurm, placeOf };
}

/** A job file alone, with no flags beside it. */
export async function readFileJob(path: string): Promise<JobFile> {
  const source = await readJobFile(path);
  return check(source.value, {}, {}, source);
}

export async function readOverrides(flags: JobFlags): Promise<Fields> {
  const overrides: Fields = {};
  for (const { flag, key, value } of typedJobFlags(flags)) {
    if (key === "entries") {
      overrides.entries = await readEachLine(String(value));
    } else if (key === "gang") {
      overrides.gang = readFlag(flag, String(value), (n) => parseInteger(n, 1, MAX_TASKS_PER_JOB));
    } else {
      // These take commas within one flag, as well as the flag repeated.
      const isList = key.startsWith("after") || key === "resources";
      try {
        Object.assign(overrides, readFields({ [key]: isList ? String(value) : value }));
      } catch (error) {
        throw error instanceof InputError ? aboutFlag(flag, error, 1) : error;
      }
    }
  }
  return overrides;
}

function check(
  value: unknown,
  overrides: Fields,
  flags: JobFlags,
  source?: Source,
  isWatched = false,
): JobFile {
  const submitter = { cwd: process.cwd(), env: process.env };
  const complaintWithoutFlags = (): string | undefined => {
    try {
      parseJob(value, submitter);
      return undefined;
    } catch (error) {
      return (error as Error).message;
    }
  };
  try {
    const job = parseJob(value, { ...submitter, overrides });
    const { slurm } = source ?? {};
    return toJobFile(slurm ? completeSlurmJob(job, slurm, overrides, isWatched) : job);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    const typed = typedJobFlags(flags).find(({ key }) => key === error.path.at(-1));
    if (typed && error.message !== complaintWithoutFlags()) {
      throw new InputError(`${typed.flag}: ${error.problem}`);
    }
    if (!source) throw error;
    const hint =
      typeof value === "string" ? "\nA script must start with a line like #!/bin/sh" : "";
    const problem = source.slurm?.placeOf(error.path) ? error.problem : error.message;
    throw new InputError(`${source.placeOf(error.path)}: ${problem}${hint}`);
  }
}
