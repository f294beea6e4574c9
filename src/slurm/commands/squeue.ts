import type { Api } from "../../client/api.ts";
import { syntaxOf } from "../../job-file/sbatch/getopt.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { MIN_JOB_AGE_SECONDS } from "../cluster.ts";
import { complain, connect, Failure, readCommandLine } from "../invocation.ts";
import { nodesOf, partitionOf, priorityOf, qosOf, reasonOf } from "../jobs/facts.ts";
import { EVER, findRecords } from "../jobs/find.ts";
import { type JobId, readJobId, splitIds } from "../jobs/ids.ts";
import { ALL_QUEUE_FIELDS, QUEUE_FIELDS, type QueueRow } from "../jobs/queue-fields.ts";
import { hasEnded, type JobRecord, unfold } from "../jobs/records.ts";
import { ALL_STATES, type State, stateNamed, UNENDED } from "../jobs/states.ts";
import { listIn, type Options, passes, refuseDumps, show, withVariables } from "../listing.ts";
import { type Format, formatLine, readFormat, readLongFormat, sortRows } from "../text/format.ts";
import { userNamed } from "../users.ts";

export const usage = `Usage: squeue [OPTIONS]
Lists the jobs that wait or run, as Slurm's squeue does.
  Which:  -j JOBS, -u USERS, --me, -t STATES, -n NAMES, -p PARTITIONS, -A ACCOUNTS, -q QOS, -w NODES
  How:    -o FORMAT, -O FIELDS, -l, --start, -S SORT, -r (a line for each task), -h (no header),
          -i SECONDS, --noconvert`;

const SYNTAX = syntaxOf(`
  A,account|accounts= a,all r,array array-unique M,clusters|cluster= federation o,format= O,Format=
  help hide i,iterate= j,jobs? json L,licenses= local l,long me n,name= noconvert w,nodelist|nodes=
  h,noheader p,partition|partitions= P,priority q,qos= R,reservation= sibling S,sort= start t,states=
  s,steps? usage u,users|user= v,verbose V,version yaml`);

const VARIABLES = {
  SLURM_CLUSTERS: "clusters",
  SQUEUE_ACCOUNT: "account",
  SQUEUE_ARRAY: "array",
  SQUEUE_LICENSES: "licenses",
  SQUEUE_NAMES: "name",
  SQUEUE_PARTITION: "partition",
  SQUEUE_QOS: "qos",
  SQUEUE_SORT: "sort",
  SQUEUE_STATES: "states",
  SQUEUE_USERS: "users",
};

export async function run(args: readonly string[]): Promise<number> {
  const line = readCommandLine(args, SYNTAX);
  const options = withVariables(line.options, VARIABLES);
  refuseDumps(options, "allot job list");
  if (options.has("steps")) throw new Error("--steps is not supported: steps are not listed");
  // The value of -j is optional, so one that stands apart comes as an operand.
  const jobs = options.has("jobs") ? options.get("jobs") || line.operands.shift() : undefined;
  if (line.operands.length > 0) throw new Error(`Unrecognized option: ${line.operands[0]}`);
  const ids = jobs ? splitIds(jobs).map(readId) : undefined;
  const states = statesIn(options);
  const format = formatIn(options);
  for (const name of format.unknown) {
    complain("squeue: error: ", `Invalid job format specification: ${name}`);
  }
  const api = await connect();
  return show(options, async () => {
    const rows = await listRows(api, options, ids, states);
    const order = options.get("sort") ?? (options.has("start") ? "S" : "P,t,-p");
    return linesOf(sortRows(rows, order, QUEUE_FIELDS), format, options);
  });
}

function readId(text: string): JobId {
  const id = readJobId(text);
  if (id === undefined) throw new Error(`Invalid job id: ${text}`);
  return id;
}

function statesIn(options: Options): readonly State[] {
  const typed = listIn(options, "states");
  if (typed === undefined) return options.has("start") ? ["PENDING"] : UNENDED;
  return typed.flatMap((name) => {
    const state = name.toLowerCase() === "all" ? ALL_STATES : stateNamed(name);
    if (state) return state;
    throw new Error(
      `Invalid job state specified: ${name}\nValid job states include: ${ALL_STATES}`,
    );
  });
}

function formatIn(options: Options): Format<QueueRow> {
  const short = (text: string) => readFormat(text, QUEUE_FIELDS, ALL_QUEUE_FIELDS);
  const long = (text: string) => readLongFormat(text, QUEUE_FIELDS, ALL_QUEUE_FIELDS);
  const { SQUEUE_FORMAT, SQUEUE_FORMAT2 } = process.env;
  const [letters, names] = [options.get("format"), options.get("Format")];
  if (letters !== undefined) return short(letters);
  if (names !== undefined) return long(names);
  if (options.has("start")) return short("%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R");
  if (options.has("long")) return short("%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R");
  if (!SQUEUE_FORMAT && SQUEUE_FORMAT2) return long(SQUEUE_FORMAT2);
  return short(SQUEUE_FORMAT || "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R");
}

async function listRows(
  api: Api,
  options: Options,
  ids: readonly JobId[] | undefined,
  states: readonly State[],
): Promise<QueueRow[]> {
  const users = options.has("me")
    ? [(await api.status()).user]
    : listIn(options, "users")?.map(userNamed);
  const lately = ids ? EVER : new Date(Date.now() - MIN_JOB_AGE_SECONDS * 1000);
  const since = states.every((state) => UNENDED.includes(state)) ? undefined : lately;
  const nodes = options.has("nodelist")
    ? new Set(expandHosts(options.get("nodelist") ?? ""))
    : undefined;
  const records: JobRecord[] = [];
  for await (const record of findRecords(api, ids, {
    users,
    names: listIn(options, "name"),
    since,
  })) {
    const isOld = hasEnded(record) && (record.endMs ?? Infinity) < lately.getTime();
    if (!isOld && states.includes(record.state) && isWanted(record, options, nodes))
      records.push(record);
  }
  if (ids?.length === 1 && records.length === 0) await checkExists(api, ids[0] as JobId);
  return withReasons(records, options.has("noconvert") ? "M" : undefined);
}

async function checkExists(api: Api, { number }: JobId): Promise<void> {
  for await (const _ of api.listQueue({ jobs: [`${number}`] })) return;
  throw new Failure("slurm_load_jobs error: Invalid job id specified");
}

function isWanted(record: JobRecord, options: Options, nodes: Set<string> | undefined): boolean {
  return (
    passes(options, "account", record.job.role) &&
    passes(options, "partition", partitionOf(record)) &&
    passes(options, "qos", qosOf(record)) &&
    passes(options, "licenses", record.options.licenses?.replace(/:\d+/g, "")) &&
    passes(options, "reservation", undefined) &&
    (nodes === undefined || nodesOf(record).some((name) => nodes.has(name)))
  );
}

/** Of those that wait only for room in a partition, Slurm blames priority for all but the first. */
function withReasons(records: JobRecord[], unit: string | undefined): QueueRow[] {
  const headed = new Set<string>();
  return records
    .sort((a, b) => priorityOf(b) - priorityOf(a))
    .map((record) => {
      const reason = reasonOf(record);
      const isBehind =
        reason === "Resources" && headed.size === headed.add(partitionOf(record)).size;
      return { ...record, unit, reason: isBehind ? "Priority" : reason };
    });
}

function* linesOf(rows: QueueRow[], format: Format<QueueRow>, options: Options): Generator<string> {
  if (!options.has("noheader")) yield formatLine(format);
  const isUnfolded = options.has("array") || options.has("array-unique");
  for (const row of rows) {
    for (const one of isUnfolded ? unfold(row) : [row])
      yield formatLine(format, { ...row, ...one });
  }
}
