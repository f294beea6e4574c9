/** A record of jobs to replay, from whatever format. */
import { InputError } from "../../job-file/errors.ts";

const MAX_PROCS = 100_000_000;

export interface TraceJob {
  readonly submitMs: number;
  /** How long it would run, were it not killed at its estimate. */
  readonly runMs: number;
  readonly estimateMs: number;
  readonly size: number;
  readonly user: string;
  /** How long it really waited, if the trace says. */
  readonly waitedMs?: number | undefined;
}

/** Rows that were left out, each under the first reason that applies. */
export interface Skipped {
  noSubmitTime: number;
  noRunTime: number;
  noSize: number;
  largerThanMachine: number;
}

export interface Trace {
  /** In order of submission, then of the file. */
  readonly jobs: readonly TraceJob[];
  readonly procs: number;
  readonly skipped: Skipped;
  /** Its jobs would come through Slurm's commands, and so would never borrow. */
  readonly isSlurm?: boolean | undefined;
}

interface Source {
  /** Names the file in errors. */
  readonly label: string;
  /** The machine's size as the user gives it, and as the file does. */
  readonly procs: number | undefined;
  readonly ownProcs: number | undefined;
  /** What to say if neither does. */
  readonly unknown: string;
}

export function traceOf(
  all: readonly TraceJob[],
  { label, procs, ownProcs, unknown }: Source,
): Trace {
  const skipped: Skipped = { noSubmitTime: 0, noRunTime: 0, noSize: 0, largerThanMachine: 0 };
  const rows: TraceJob[] = [];
  for (const row of all) {
    if (row.submitMs < 0) skipped.noSubmitTime++;
    else if (row.runMs <= 0) skipped.noRunTime++;
    else if (row.size <= 0) skipped.noSize++;
    else rows.push(row);
  }
  if (rows.length === 0) throw new InputError(`${label}: no row has a job that could run`);
  const machine = procs ?? ownProcs ?? Number.NaN;
  if (!Number.isInteger(machine) || machine < 1 || machine > MAX_PROCS) {
    const problem = `${label}: ${unknown}; use --procs`;
    throw new InputError(procs === undefined ? problem : `--procs must be from 1 to ${MAX_PROCS}`);
  }
  const jobs = rows.filter(({ size }) => size <= machine).sort((a, b) => a.submitMs - b.submitMs);
  skipped.largerThanMachine = rows.length - jobs.length;
  if (jobs.length === 0) throw new InputError(`${label}: no job fits on ${machine} processors`);
  return { jobs, procs: machine, skipped };
}
