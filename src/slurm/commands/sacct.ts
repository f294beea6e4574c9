import type { Api } from "../../client/api.ts";
import { readTimestamp } from "../../job-file/sbatch/clock.ts";
import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { readMinutes } from "../../job-file/sbatch/numbers.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { type CommandLine, connect, Failure, readCommandLine } from "../invocation.ts";
import {
  ACCOUNTING_COLUMNS,
  type Cells,
  JOB_CELLS,
  SCRIPT_CELLS,
} from "../jobs/accounting-fields.ts";
import * as facts from "../jobs/facts.ts";
import { EVER, findRecords, isNamedBy } from "../jobs/find.ts";
import { type JobId, readJobId, splitIds } from "../jobs/ids.ts";
import { hasEnded, type JobRecord } from "../jobs/records.ts";
import { type State, stateNamed } from "../jobs/states.ts";
import { listIn, type Options, passes, refuseDumps } from "../listing.ts";
import { print } from "../text/output.ts";
import { findColumn, Report, type ReportColumn } from "../text/report.ts";
import { UNITS } from "../text/values.ts";
import { gidOf, groupOf, userNamed } from "../users.ts";

export const usage = `Usage: sacct [OPTIONS]
Lists jobs and how they ended, as Slurm's sacct does. By default, those since midnight.
  Which:  -j JOBS, -u USERS, -a (all users), -s STATES, -S FROM, -E UNTIL, --name NAMES, -A ACCOUNTS,
          -r PARTITIONS, -q QOS, -N NODES, -X (no steps)
  How:    -o FIELDS (-e lists them), -b, -l, -p or -P, --delimiter TEXT, -n (no header),
          --units K|M|G|T|P, -T (cut times to the period)`;

const SYNTAX = syntaxOf(`
  A,accounts= L,allclusters X,allocations a,allusers x,associations= B,batch-script b,brief
  M,clusters|cluster= c,completion C,constraints= delimiter= D,duplicates E,endtime= env-vars
  federation f,file= F,flags= o,format|fields= g,gid|group= h,help e,helpformat j,jobs= json local
  l,long name= I,ncpus= i,nnodes= noconvert N,nodelist= n,noheader p,parsable P,parsable2
  r,partition= q,qos= R,reason= S,starttime= s,state= K,timelimit-max= k,timelimit-min= T,truncate
  u,user|uid= units= usage use-local-uid v,verbose V,version W,wckeys= whole-hetjob? yaml`);

const UNSUPPORTED = ["associations", "batch-script", "completion", "env-vars", "file", "flags"];
/** Each use of these adds to the last. */
const LISTS = ["accounts", "gid", "jobs", "name", "partition", "qos", "state", "user", "wckeys"];

const FORMATS: Readonly<Record<string, string>> = {
  usual: "jobid,jobname,partition,account,alloccpus,state,exitcode",
  brief: "jobid,state,exitcode",
  long: `jobid,jobidraw,jobname,partition,maxvmsize,maxvmsizenode,maxvmsizetask,avevmsize,maxrss,
    maxrssnode,maxrsstask,averss,maxpages,maxpagesnode,maxpagestask,avepages,mincpu,mincpunode,
    mincputask,avecpu,ntasks,alloccpus,elapsed,state,exitcode,avecpufreq,reqcpufreqmin,reqcpufreqmax,
    reqcpufreqgov,reqmem,consumedenergy,maxdiskread,maxdiskreadnode,maxdiskreadtask,avediskread,
    maxdiskwrite,maxdiskwritenode,maxdiskwritetask,avediskwrite,reqtres,alloctres,tresusageinave,
    tresusageinmax,tresusageinmaxnode,tresusageinmaxtask,tresusageinmin,tresusageinminnode,
    tresusageinmintask,tresusageintot,tresusageoutmax,tresusageoutmaxnode,tresusageoutmaxtask,
    tresusageoutave,tresusageouttot`,
};

interface Query {
  readonly options: Options;
  readonly ids: readonly JobId[] | undefined;
  readonly states: readonly State[] | undefined;
  readonly nodes: ReadonlySet<string> | undefined;
  /** Wall times. The period has no end if it is up to now, whatever other machines' clocks say. */
  readonly fromMs: number;
  readonly untilMs: number;
}

export async function run(args: readonly string[]): Promise<number> {
  const line = readCommandLine(args, SYNTAX);
  const { options, uses, operands } = line;
  if (operands.length > 0) throw new Error(`Unknown arguments:\n ${operands.join(" ")}`);
  if (options.has("helpformat")) return listFields();
  refuseDumps(options, "allot job list");
  const unsupported = UNSUPPORTED.find((name) => options.has(name));
  if (unsupported) throw new Error(`--${unsupported} is not supported`);
  for (const name of LISTS.filter((one) => options.has(one))) {
    options.set(name, uses.flatMap(([used, value]) => (used === name ? value : [])).join());
  }
  const unit = options.get("units")?.toUpperCase() ?? (options.has("noconvert") ? "M" : undefined);
  if (unit !== undefined && ![...UNITS].includes(unit))
    throw new Error(`Invalid unit type '${unit}'`);
  const report = new Report(columnsIn(line), options);
  const query = queryIn(options);
  await print(linesOf(await connect(), query, report, unit));
  return 0;
}

async function listFields(): Promise<number> {
  const names = ACCOUNTING_COLUMNS.map(({ name }) => name.padEnd(19));
  await print(names.flatMap((_, at) => (at % 4 === 0 ? names.slice(at, at + 4).join(" ") : [])));
  return 0;
}

function columnsIn({ uses }: CommandLine): ReportColumn[] {
  const lists = uses.flatMap(([name, value]) =>
    name === "format" ? value : (FORMATS[name] ?? []),
  );
  const list = lists.join() || process.env.SACCT_FORMAT || (FORMATS.usual as string);
  return list
    .split(",")
    .filter((typed) => typed.trim())
    .flatMap((typed) => {
      const column = /^all(%|$)/i.test(typed)
        ? ACCOUNTING_COLUMNS
        : findColumn(ACCOUNTING_COLUMNS, typed);
      if (column === undefined) throw new Error(`Invalid field requested: "${typed}"`);
      return column;
    });
}

function fatal(problem: string): never {
  throw new Failure(`sacct: fatal: ${problem}`);
}

function queryIn(options: Options): Query {
  const now = new Date();
  const timeIn = (name: string): number | undefined => {
    const text = options.get(name);
    if (text === undefined) return undefined;
    const moment = unlessItThrows(() => readTimestamp(text, now, "past"));
    if (moment === undefined) throw new Failure(`Invalid time specification (pos=0): ${text}`);
    return moment.getTime();
  };
  const jobs = options.get("jobs");
  const ids =
    jobs === undefined
      ? undefined
      : splitIds(jobs).map((text) => readJobId(text) ?? fatal(`Bad job/step specified: ${text}`));
  const states = listIn(options, "state")?.map(
    (name) => stateNamed(name) ?? fatal(`unrecognized job state value '${name}'`),
  );
  const [start, end] = [timeIn("starttime"), timeIn("endtime")];
  const usualStart = states ? now.getTime() : new Date(now).setHours(0, 0, 0, 0);
  const fromMs = start ?? (ids ? EVER.getTime() : usualStart);
  // A time that is typed in whole seconds takes in all of its second.
  const last = end ?? (states ? start : undefined);
  const untilMs = last === undefined ? Infinity : Math.floor(last / 1000) * 1000 + 999;
  if (untilMs < fromMs) throw new Error("Start time requested is after end time");
  const nodes = options.has("nodelist")
    ? new Set(expandHosts(options.get("nodelist") ?? ""))
    : undefined;
  return { options, ids, states, nodes, fromMs, untilMs };
}

/** By default an admin sees everyone's jobs, as root does, and others their own. */
async function usersIn(api: Api, { options, ids }: Query): Promise<string[] | undefined> {
  if (options.has("allusers")) return undefined;
  if (options.has("user") || ids) return listIn(options, "user")?.map(userNamed);
  const { user, admin } = await api.status();
  return admin ? undefined : [user];
}

async function* linesOf(
  api: Api,
  query: Query,
  report: Report,
  unit: string | undefined,
): AsyncGenerator<string> {
  const { options, ids, fromMs, untilMs } = query;
  const users = await usersIn(api, query);
  const filter = { users, names: listIn(options, "name"), since: new Date(Math.max(0, fromMs)) };
  const hasSteps = ids?.some(({ step }) => step !== undefined);
  yield* report.heading();
  for await (const found of findRecords(api, ids, filter)) {
    if (!isInPeriod(found, query) || !isWanted(found, query)) continue;
    const record = options.has("truncate") ? truncated(found, fromMs, untilMs) : found;
    const lineOf = (cells: Cells): string =>
      report.line(({ name }) => cells[name]?.(record, unit) ?? "");
    const asks = (step?: string): boolean =>
      !hasSteps ||
      (ids ?? []).some((id) => [undefined, step].includes(id.step) && isNamedBy(record, id));
    if (asks()) yield lineOf(JOB_CELLS);
    const hasScript = record.startMs !== undefined && facts.isBatch(record);
    if (hasScript && !options.has("allocations") && asks("batch")) yield lineOf(SCRIPT_CELLS);
  }
}

function truncated(record: JobRecord, fromMs: number, untilMs: number): JobRecord {
  const { startMs, endMs = Date.now() } = record;
  if (startMs === undefined) return record;
  const within = (ms: number): number => Math.min(Math.max(ms, fromMs), untilMs);
  return { ...record, startMs: within(startMs), endMs: within(endMs) };
}

/** With `--state`, it must have been in one of those states during the period. */
function isInPeriod(record: JobRecord, { options, ids, states, fromMs, untilMs }: Query): boolean {
  const overlaps = (from: number | undefined, to = Infinity): boolean =>
    from !== undefined && from <= untilMs && to >= fromMs;
  const { startMs, endMs } = record;
  const isKnown = ids !== undefined && !options.has("endtime");
  const eligibleMs = facts.eligibleOf(record);
  const isDue = startMs !== undefined || hasEnded(record) || (eligibleMs ?? Infinity) <= Date.now();
  if (states === undefined)
    return isKnown ? overlaps(0, endMs) : isDue && overlaps(facts.submitMsOf(record), endMs);
  return states.some((state) => {
    if (state === "PENDING") return isDue && overlaps(eligibleMs, startMs ?? endMs);
    if (state === "RUNNING") return overlaps(startMs, endMs);
    return state === record.state && overlaps(endMs ?? startMs ?? fromMs, endMs);
  });
}

function isWithin(range: string | undefined, value: number): boolean {
  const [least = 0, most = least] = range?.split("-").map(Number) ?? [0, Infinity];
  return value >= least && value <= most;
}

function isWanted(record: JobRecord, { options, nodes }: Query): boolean {
  const { job } = record;
  const amounts = facts.amountsOf(record);
  const least = options.get("timelimit-min");
  const limits = least && [least, options.get("timelimit-max") ?? least].map(readMinutes).join("-");
  const features = record.options.constraint?.split(/[&|,]/) ?? [];
  return (
    passes(options, "accounts", job.role) &&
    passes(options, "partition", facts.partitionOf(record)) &&
    passes(options, "qos", facts.qosOf(record)) &&
    passes(options, "reason", facts.reasonOf(record)) &&
    passes(options, "wckeys", record.options.wckey) &&
    (!options.has("gid") || passes(options, "gid", `${gidOf(job.user)},${groupOf(job.user)}`)) &&
    (listIn(options, "constraints") ?? []).every((feature) => features.includes(feature)) &&
    isWithin(options.get("ncpus"), amounts.cpus) &&
    isWithin(options.get("nnodes"), amounts.nodes) &&
    isWithin(limits, Math.ceil((facts.limitSecondsOf(record) ?? Infinity) / 60)) &&
    (nodes === undefined || facts.nodesOf(record).some((name) => nodes.has(name)))
  );
}
