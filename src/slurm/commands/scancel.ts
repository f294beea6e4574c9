import { constants } from "node:os";
import { createInterface } from "node:readline/promises";
import { printable } from "../../cli/display/streams.ts";
import type { Api } from "../../client/api.ts";
import { AllotError } from "../../client/errors.ts";
import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import type { Job } from "../../protocol/views.ts";
import { complain, connect, Failure, readCommandLine } from "../invocation.ts";
import { nodesOf, partitionOf, qosOf } from "../jobs/facts.ts";
import { findRecords, isNamedBy } from "../jobs/find.ts";
import { type JobId, readJobId, splitIds } from "../jobs/ids.ts";
import { hasEnded, idOf, type JobRecord } from "../jobs/records.ts";
import { NO_SUCH_JOB, refusalOf } from "../jobs/refusals.ts";
import { type State, stateNamed, UNENDED } from "../jobs/states.ts";
import { actOnAll, type Target, targetsOf } from "../jobs/targets.ts";
import { listIn, type Options, passes, withVariables } from "../listing.ts";
import { userNamed } from "../users.ts";

export const usage = `Usage: scancel [OPTIONS] [JOB[_INDEX]...]
Cancels jobs or signals them, as Slurm's scancel does.
  Which:   -u USER, --me, -n NAME, -t STATE, -p PARTITION, -A ACCOUNT, -q QOS, -w NODES, -i (ask)
  Signal:  -s SIGNAL goes to the steps; with -b, to the script alone; with -f, to all processes`;

const SYNTAX = syntaxOf(`
  A,account= b,batch M,clusters|cluster= ctld f,full help H,hurry i,interactive n,name|jobname= me
  w,nodelist= p,partition= q,qos= Q,quiet R,reservation= sibling= s,signal= t,state= usage u,user=
  v,verbose V,version wckey=`);

const VARIABLES = {
  SCANCEL_ACCOUNT: "account",
  SCANCEL_NAME: "name",
  SCANCEL_PARTITION: "partition",
  SCANCEL_QOS: "qos",
  SCANCEL_STATE: "state",
  SCANCEL_USER: "user",
  SCANCEL_WCKEY: "wckey",
};
const SWITCHES = ["batch", "full", "interactive", "verbose"];
const FILTERS = [...Object.values(VARIABLES), "me", "nodelist", "reservation"];

const KILL_ERROR = "scancel: error: Kill job error on job id ";

export async function run(args: readonly string[]): Promise<number> {
  const line = readCommandLine(args, SYNTAX);
  const options = withVariables(line.options, VARIABLES);
  for (const name of SWITCHES) {
    if (/^t(rue)?$/i.test(process.env[`SCANCEL_${name.toUpperCase()}`] ?? ""))
      options.set(name, "");
  }
  if (options.has("sibling")) throw new Error("--sibling is not supported: there is one cluster");
  const [signal, state] = [signalIn(options), stateIn(options)];
  const ids = line.operands.flatMap(splitIds).map(readId);
  const isFiltered = FILTERS.some((name) => options.has(name));
  if (ids.length === 0 && !isFiltered) throw new Error("No job identification provided");
  const api = await connect();
  const found = await findWanted(api, options, ids, state);
  const missing = isFiltered
    ? []
    : ids.filter((id) => !found.some((record) => isNamedBy(record, id)));
  // To cancel a job that has gone is no error.
  const isLoud = !options.has("quiet") && (signal !== undefined || options.has("verbose"));
  for (const { text } of isLoud ? missing : []) complain(KILL_ERROR, `${text}: ${NO_SUCH_JOB}`);

  const isByTask = ["state", "nodelist", "interactive"].some((name) => options.has(name));
  const isWhole = ({ id }: Job): boolean =>
    !isByTask &&
    (ids.length === 0 || ids.some(({ number, indices }) => `${number}` === id && !indices));
  const records = options.has("interactive") ? await confirm(found, signal) : found;
  const isDone = await actOnAll(targetsOf(records, isWhole), (target) =>
    act(api, target, signal, options),
  );
  return isDone && (signal === undefined || missing.length === 0) ? 0 : 1;
}

function readId(text: string): JobId {
  const id = readJobId(text);
  if (id === undefined) throw new Error(`Invalid job id ${text}`);
  if (id.step === undefined) return id;
  throw new Error(`${text}: a step cannot be named; signal its srun, or all steps with -s`);
}

/** Undefined if the jobs are to be cancelled, as they are by SIGKILL. */
function signalIn(options: Options): string | undefined {
  const typed = options.get("signal") ?? "KILL";
  const wanted = typed.toUpperCase().replace(/^(SIG)?/, "SIG");
  const [name] =
    Object.entries(constants.signals).find(
      ([one, number]) => one === wanted || `${number}` === typed,
    ) ?? [];
  if (name === undefined) throw new Failure(`Unknown job signal: ${typed}`);
  return name === "SIGKILL" ? undefined : name;
}

function stateIn(options: Options): State | undefined {
  const typed = options.get("state");
  const state = typed === undefined ? undefined : stateNamed(typed);
  if (typed === undefined || (state && UNENDED.includes(state))) return state;
  throw new Failure(
    `Invalid job state specified: ${typed}\nValid job states are PENDING, RUNNING, and SUSPENDED`,
  );
}

/** Filters alone take in all that the caller may cancel: for an admin, as for root, everyone's jobs. */
async function usersIn(
  api: Api,
  options: Options,
  ids: readonly JobId[],
): Promise<string[] | undefined> {
  const named = options.get("user");
  if (!options.has("me") && (named !== undefined || ids.length > 0)) {
    return named === undefined ? undefined : [userNamed(named)];
  }
  const { user, admin } = await api.status();
  return admin && !options.has("me") ? undefined : [user];
}

async function findWanted(
  api: Api,
  options: Options,
  ids: readonly JobId[],
  state: State | undefined,
): Promise<JobRecord[]> {
  const filter = { users: await usersIn(api, options, ids), names: listIn(options, "name") };
  const nodes = options.has("nodelist")
    ? new Set(expandHosts(options.get("nodelist") ?? ""))
    : undefined;
  const found: JobRecord[] = [];
  for await (const record of findRecords(api, ids.length > 0 ? ids : undefined, filter)) {
    const isWanted =
      !hasEnded(record) &&
      (state ?? record.state) === record.state &&
      passes(options, "account", record.job.role) &&
      passes(options, "partition", partitionOf(record)) &&
      passes(options, "qos", qosOf(record)) &&
      passes(options, "wckey", record.options.wckey) &&
      passes(options, "reservation", undefined) &&
      (nodes === undefined || nodesOf(record).some((name) => nodes.has(name)));
    if (isWanted) found.push(record);
  }
  return found;
}

async function confirm(records: JobRecord[], signal: string | undefined): Promise<JobRecord[]> {
  const input = createInterface({ input: process.stdin });
  const answers = input[Symbol.asyncIterator]();
  const confirmed: JobRecord[] = [];
  for (const record of records) {
    const what = `job_id=${idOf(record)} name=${record.job.name} partition=${partitionOf(record)}`;
    process.stdout.write(`${signal ? "Signal" : "Cancel"} ${printable(what)} [y/n]? `);
    if (/^y/i.test((await answers.next()).value ?? "")) confirmed.push(record);
  }
  input.close();
  return confirmed;
}

async function act(
  api: Api,
  { job, records, tasks }: Target,
  signal: string | undefined,
  options: Options,
): Promise<boolean> {
  const id = tasks?.length === 1 ? `${job.id}_${tasks[0]}` : job.id;
  if (options.has("verbose"))
    complain("scancel: ", `${signal ? `Signal ${signal} to` : "Terminating"} job ${id}`);
  try {
    if (signal === undefined) {
      await api.cancelJob(job.id, tasks);
    } else if (records.every(({ state }) => state === "PENDING")) {
      throw new AllotError("conflict", "Job is pending execution");
    } else {
      const to = options.has("full") ? "all" : options.has("batch") ? "first" : "steps";
      await api.signalJob(job.id, { signal, tasks, to });
    }
    return true;
  } catch (error) {
    complain(KILL_ERROR, `${id}: ${refusalOf(error)}`);
    return false;
  }
}
