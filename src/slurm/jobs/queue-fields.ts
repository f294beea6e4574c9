/** The fields of squeue. Those of features that allot lacks have the values that Slurm gives unused. */
import { CLUSTER_NAME } from "../cluster.ts";
import { type Field, field } from "../text/format.ts";
import { memory, shortClock, timestamp, tres } from "../text/values.ts";
import { gidOf, groupOf, uidOf } from "../users.ts";
import * as facts from "./facts.ts";
import { idOf, indexTextOf, type JobRecord, numberOf } from "./records.ts";
import { STATES } from "./states.ts";

export interface QueueRow extends JobRecord {
  readonly reason: string;
  /** Set by `--noconvert`. */
  readonly unit?: string | undefined;
}

const NULL = "(null)";
const INDICES_PER_JOB = 2 ** 24;

const option =
  (name: string, otherwise = NULL) =>
  (row: QueueRow) =>
    row.options[name] ?? otherwise;

function time(names: string, heading: string, of: (row: QueueRow) => number | undefined) {
  return field<QueueRow>(
    names,
    heading,
    (row) => timestamp(of(row), "N/A"),
    (row) => of(row) ?? Infinity,
  );
}

function duration(names: string, heading: string, of: (row: QueueRow) => number | undefined) {
  const order = (row: QueueRow): number => of(row) ?? Infinity;
  return field<QueueRow>(
    names,
    heading,
    (row) => (of(row) === undefined ? "UNLIMITED" : shortClock(order(row))),
    order,
  );
}

function timeLeft(row: QueueRow): number | undefined {
  const limit = facts.limitSecondsOf(row);
  return limit && limit - facts.elapsedOf(row);
}

function reasonOrNodes(row: QueueRow): string {
  const isExplained = ["PENDING", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"].includes(row.state);
  return isExplained ? `(${row.reason})` : facts.nodeListOf(row);
}

function waitStatus(row: QueueRow): number {
  const { code, signal } = facts.scriptExitOf(row);
  return code * 256 + signal;
}

const endText = (row: QueueRow): string =>
  timestamp(facts.endOf(row), facts.startOf(row) ? "NONE" : "N/A");
/** An array's tasks that wait come after those that have started. */
const idOrder = ({ job, index = INDICES_PER_JOB - 1 }: QueueRow): number =>
  Number(job.id) + index / INDICES_PER_JOB;
const perGpu = (name: string) => (row: QueueRow) =>
  row.options[name] ? `gres:gpu:${row.options[name]}` : "N/A";

export const ALL_QUEUE_FIELDS = [..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"]
  .map((letter) => `%${letter}`)
  .join("|");

export const QUEUE_FIELDS: readonly Field<QueueRow>[] = [
  field("a account", "ACCOUNT", ({ job }) => job.role),
  field("b gres tres-per-node", "TRES_PER_NODE", (row) => facts.gresOf(row) ?? "N/A"),
  field("c mincpus", "MIN_CPUS", facts.leastCpusOf),
  field("d mintmpdisk", "MIN_TMP_DISK", option("tmp", "0")),
  field("e endtime", "END_TIME", endText, (row) => facts.endOf(row) ?? Infinity),
  field("f feature", "FEATURES", option("constraint")),
  field("g groupname", "GROUP", ({ job }) => groupOf(job.user)),
  field("h oversubscribe", "OVER_SUBSCRIBE", ({ options }) =>
    "exclusive" in options ? "NO" : "OK",
  ),
  field("i jobarrayid", "JOBID", idOf, idOrder),
  field("j name", "NAME", ({ job }) => job.name),
  field("k comment", "COMMENT", option("comment")),
  duration("l timelimit", "TIME_LIMIT", facts.limitSecondsOf),
  field(
    "m minmemory",
    "MIN_MEMORY",
    (row) => memory(facts.leastMemoryOf(row).mib, row.unit),
    (row) => facts.leastMemoryOf(row).mib,
  ),
  field("n reqnodes", "REQ_NODES", option("nodelist", "")),
  field("o command", "COMMAND", (row) => facts.commandOf(row) ?? NULL),
  field(
    "p priority",
    "PRIORITY",
    (row) => (facts.priorityOf(row) / 2 ** 32).toFixed(14),
    facts.priorityOf,
  ),
  field("q qos", "QOS", facts.qosOf),
  field("r reason", "REASON", ({ reason }) => reason),
  field("s selectjobinfo", "", ""),
  field("t statecompact", "ST", ({ state }) => STATES[state]),
  field("u username", "USER", ({ job }) => job.user),
  field("v reservation", "RESERVATION", NULL),
  field("w wckey", "WCKEY", option("wckey")),
  field("x excnodes", "EXC_NODES", option("exclude", "")),
  field("y nice", "NICE", ({ job }) => 0 - job.priority),
  field("z sct", "S:C:T", "*:*:*"),
  field("A jobid", "JOBID", numberOf),
  field("B batchhost", "EXEC_HOST", (row) => facts.batchHostOf(row) ?? "n/a"),
  field("C numcpus", "CPUS", (row) => facts.amountsOf(row).cpus),
  field("D numnodes", "NODES", (row) => facts.amountsOf(row).nodes),
  field("E dependency", "DEPENDENCY", (row) => facts.dependencyOf(row) ?? NULL),
  field("F arrayjobid", "ARRAY_JOB_ID", ({ job }) => Number(job.id)),
  field("G groupid", "GROUP", ({ job }) => gidOf(job.user)),
  field("H sockets", "SOCKETS_PER_NODE", "*"),
  field("I cores", "CORES_PER_SOCKET", "*"),
  field("J threads", "THREADS_PER_CORE", "*"),
  field(
    "K arraytaskid",
    "ARRAY_TASK_ID",
    (row) => indexTextOf(row) ?? "N/A",
    ({ index = -1 }) => index,
  ),
  duration("L timeleft", "TIME_LEFT", timeLeft),
  duration("M timeused", "TIME", facts.elapsedOf),
  field("N nodelist nodes", "NODELIST", facts.nodeListOf),
  field("O contiguous", "CONTIGUOUS", "0"),
  field("P partition", "PARTITION", facts.partitionOf),
  field("Q prioritylong", "PRIORITY", facts.priorityOf),
  field("R reasonlist", "NODELIST(REASON)", reasonOrNodes),
  time("S starttime", "START_TIME", facts.startOf),
  field("T state", "STATE", ({ state }) => state),
  field("U userid", "UID", ({ job }) => uidOf(job.user)),
  time("V submittime", "SUBMIT_TIME", facts.submitMsOf),
  field("W licenses", "LICENSES", option("licenses")),
  field("X corespec", "CORE_SPEC", "N/A"),
  field("Y schednodes", "SCHEDNODES", NULL),
  field("Z workdir", "WORK_DIR", ({ listed }) => listed.cwd ?? NULL),
  time("accruetime", "ACCRUE_TIME", facts.eligibleOf),
  time("eligibletime", "ELIGIBLE_TIME", facts.eligibleOf),
  field("batchflag", "BATCH_FLAG", (row) => Number(facts.isBatch(row))),
  field("cluster", "CLUSTER", CLUSTER_NAME),
  field("cpus-per-task cpuspertask", "CPUS_PER_TASK", facts.cpusPerRankOf),
  field("cpus-per-tres", "CPUS_PER_TRES", perGpu("cpus-per-gpu")),
  field("exit_code", "EXIT_CODE", waitStatus),
  field("maxcpus", "MAX_CPUS", (row) => facts.amountsOf(row).cpus),
  field("maxnodes", "MAX_NODES", (row) => facts.amountsOf(row).nodes),
  field("mem-per-tres", "MEM_PER_TRES", perGpu("mem-per-gpu")),
  field("ntpernode", "NTASKS_PER_NODE", option("ntasks-per-node", "0")),
  field("numtasks", "TASKS", facts.ranksOf),
  field("pendingtime", "PENDING_TIME", (row) =>
    facts.elapsedOf({ ...row, startMs: facts.submitMsOf(row), endMs: row.startMs ?? row.endMs }),
  ),
  field("prefer", "PREFER", option("prefer")),
  field("requeue", "REQUEUE", ({ options }) => ("no-requeue" in options ? 0 : 1)),
  field("restartcnt", "RESTART_COUNT", facts.restartsOf),
  field("stderr", "STDERR", (row) => facts.outputOf(row, "stderr") ?? NULL),
  field("stdin", "STDIN", option("input", "/dev/null")),
  field("stdout", "STDOUT", (row) => facts.outputOf(row, "stdout") ?? NULL),
  field("tres-alloc tres", "TRES_ALLOC", (row) => tres(facts.amountsOf(row), row.unit).join()),
  field("tres-per-job", "TRES_PER_JOB", perGpu("gpus")),
  field("tres-per-task", "TRES_PER_TASK", perGpu("gpus-per-task")),
  ...unused(
    NULL,
    `admin_comment:ADMIN_COMMENT allocnodes:ALLOC_NODES burstbuffer:BURST_BUFFER
    burstbufferstate:BURST_BUFFER_STATE clusterfeature:CLUSTER_FEATURES container:CONTAINER
    mcslabel:MCSLABEL network:NETWORK system_comment:SYSTEM_COMMENT`,
  ),
  ...unused(
    "N/A",
    `deadline:DEADLINE hetjobid:HET_JOB_ID hetjobidset:HET_JOB_ID_SET
    hetjoboffset:HET_JOB_OFFSET lastschedeval:LAST_SCHED_EVAL ntpercore:NTASKS_PER_CORE
    ntpersocket:NTASKS_PER_SOCKET preempttime:PREEMPT_TIME resizetime:RESIZE_TIME tres-bind:TRES_BIND
    tres-freq:TRES_FREQ tres-per-socket:TRES_PER_SOCKET`,
  ),
  ...unused(
    "0",
    `allocsid:ALLOC_SID associd:ASSOC_ID boardspernode:BOARDS_PER_NODE derivedec:DERIVED_EC
    ntperboard:NTASKS_PER_BOARD reboot:REBOOT reqswitch:REQ_SWITCH sperboard:SOCKETS_PER_BOARD`,
  ),
  ...unused("0:00", "delayboot:DELAY_BOOT mintime:TIME_MIN wait4switch:WAIT4SWITCH"),
  ...unused(
    "NA",
    "origin:ORIGIN originraw:ORIGIN_RAW siblingsactive:ACTIVE_SIBLINGS siblingsviable:VIABLE_SIBLINGS",
  ),
  ...unused("NotSet", "profile:PROFILE"),
];

/** `list` has `name:HEADING` for each. */
function unused(text: string, list: string): Field<QueueRow>[] {
  return list.split(/\s+/).map((pair) => {
    const [name = "", heading = ""] = pair.split(":");
    return field(name, heading, text);
  });
}
