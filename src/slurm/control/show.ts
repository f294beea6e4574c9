/** What `scontrol show` prints of jobs, nodes and partitions. Each is a list of lines. */
import { compressHosts } from "../../job-file/sbatch/hostlist.ts";
import { CLUSTER_NAME, MIN_JOB_AGE_SECONDS } from "../cluster.ts";
import { SLURM_VERSION } from "../invocation.ts";
import * as facts from "../jobs/facts.ts";
import { indexTextOf, type JobRecord, numberOf } from "../jobs/records.ts";
import {
  featuresOf,
  gresOf,
  loadOf,
  type Node,
  type Partition,
  reasonOf,
  wholeStateOf,
} from "../nodes/nodes.ts";
import { clock, memory, timestamp, tres } from "../text/values.ts";
import { gidOf, groupOf, uidOf } from "../users.ts";

const NULL = "(null)";

const limit = (seconds: number | undefined, otherwise: string): string =>
  seconds === undefined ? otherwise : clock(seconds);

function jobHeading(record: JobRecord): string {
  const { job, listed } = record;
  const index = indexTextOf(record);
  const throttle = listed.array?.maxRunning ? ` ArrayTaskThrottle=${listed.array.maxRunning}` : "";
  const array = index === undefined ? "" : ` ArrayJobId=${job.id} ArrayTaskId=${index}${throttle}`;
  return `JobId=${numberOf(record)}${array} JobName=${job.name}`;
}

function jobTimes(record: JobRecord): string[] {
  const time = (ms: number | undefined): string => timestamp(ms, "Unknown");
  const [submitted, eligible] = [facts.submitMsOf(record), time(facts.eligibleOf(record))];
  return [
    `RunTime=${clock(facts.elapsedOf(record))} TimeLimit=${limit(facts.limitSecondsOf(record), "UNLIMITED")} TimeMin=N/A`,
    `SubmitTime=${time(submitted)} EligibleTime=${eligible}`,
    `AccrueTime=${eligible}`,
    `StartTime=${time(facts.startOf(record))} EndTime=${time(facts.endOf(record))} Deadline=N/A`,
    `SuspendTime=None SecsPreSuspend=0 LastSchedEval=${time(record.startMs ?? submitted)} Scheduler=Main`,
  ];
}

function jobResources(record: JobRecord): string[] {
  const { options } = record;
  const amounts = facts.amountsOf(record);
  const { mib, per } = facts.leastMemoryOf(record);
  const host = facts.batchHostOf(record);
  return [
    `Partition=${facts.partitionOf(record)} AllocNode:Sid=${NULL}:0`,
    `ReqNodeList=${options.nodelist ?? NULL} ExcNodeList=${options.exclude ?? NULL}`,
    `NodeList=${facts.nodeListOf(record)}`,
    ...(host ? [`BatchHost=${host}`] : []),
    `NumNodes=${amounts.nodes} NumCPUs=${amounts.cpus} NumTasks=${facts.ranksOf(record)} CPUs/Task=${facts.cpusPerRankOf(record)} ReqB:S:C:T=0:0:*:*`,
    `TRES=${tres(amounts)}`,
    `Socks/Node=* NtasksPerN:B:S:C=${options["ntasks-per-node"] ?? 0}:0:*:* CoreSpec=*`,
    `MinCPUsNode=${facts.leastCpusOf(record)} MinMemory${per}=${memory(mib)} MinTmpDiskNode=0`,
    `Features=${options.constraint ?? NULL} DelayBoot=00:00:00`,
    `OverSubscribe=${"exclusive" in options ? "NO" : "OK"} Contiguous=0 Licenses=${options.licenses ?? NULL} Network=${NULL}`,
  ];
}

export function jobLines(record: JobRecord, isDetailed: boolean): string[] {
  const { job, options, state, listed } = record;
  const { user } = job;
  const gres = facts.gresOf(record);
  const files = [
    `StdErr=${facts.outputOf(record, "stderr") ?? NULL}`,
    `StdIn=${options.input ?? "/dev/null"}`,
    `StdOut=${facts.outputOf(record, "stdout") ?? NULL}`,
  ];
  return [
    jobHeading(record),
    `UserId=${user}(${uidOf(user)}) GroupId=${groupOf(user)}(${gidOf(user)}) MCS_label=N/A`,
    `Priority=${facts.priorityOf(record)} Nice=${0 - job.priority} Account=${job.role} QOS=${facts.qosOf(record)}`,
    `JobState=${state} Reason=${facts.reasonOf(record)} Dependency=${facts.dependencyOf(record) ?? NULL}`,
    `Requeue=${"no-requeue" in options ? 0 : 1} Restarts=${facts.restartsOf(record)} BatchFlag=${Number(facts.isBatch(record))} Reboot=0 ExitCode=${facts.exitText(facts.scriptExitOf(record))}`,
    ...(isDetailed ? ["DerivedExitCode=0:0"] : []),
    ...jobTimes(record),
    ...jobResources(record),
    `Command=${facts.commandOf(record) ?? NULL}`,
    `WorkDir=${listed.cwd ?? NULL}`,
    ...(options.comment ? [`Comment=${options.comment} `] : []),
    ...(facts.isBatch(record) ? files : []),
    "Power=",
    ...(gres ? [`TresPerNode=${gres}`] : []),
    "",
  ];
}

export function nodeLines(node: Node, partitions: readonly string[]): string[] {
  const { name, agent, total, used } = node;
  const [load, reason] = [loadOf(node), reasonOf(node)];
  return [
    `NodeName=${name} CoresPerSocket=1 `,
    `CPUAlloc=${used.cpus} CPUEfctv=${total.cpus} CPUTot=${total.cpus} CPULoad=${load?.cpus.toFixed(2) ?? "N/A"}`,
    `AvailableFeatures=${featuresOf(node)}`,
    `ActiveFeatures=${featuresOf(node)}`,
    `Gres=${gresOf(node)}`,
    `NodeAddr=${agent.host} NodeHostName=${name} Version=${SLURM_VERSION}`,
    `RealMemory=${total.mem} AllocMem=${used.mem} FreeMem=${load?.freeMem ?? "N/A"} Sockets=${total.cpus} Boards=1`,
    `State=${wholeStateOf(node).toUpperCase()} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A`,
    `Partitions=${partitions} `,
    `CfgTRES=${tres({ ...total, billing: total.cpus })}`,
    `AllocTRES=${tres(used)}`,
    ...(reason ? [`Reason=${reason}`] : []),
  ];
}

export function partitionLines({
  name,
  isDefault,
  nodes,
  maxSeconds,
  defaultSeconds,
}: Partition): string[] {
  const sum = (of: "cpus" | "mem" | "gpus"): number =>
    nodes.reduce((all, { total }) => all + total[of], 0);
  const cpus = sum("cpus");
  return [
    `PartitionName=${name}`,
    "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
    `AllocNodes=ALL Default=${isDefault ? "YES" : "NO"} QoS=N/A`,
    `DefaultTime=${limit(defaultSeconds, "NONE")} DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO`,
    `MaxNodes=UNLIMITED MaxTime=${limit(maxSeconds, "UNLIMITED")} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED`,
    `Nodes=${compressHosts(nodes.map((node) => node.name))}`,
    "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
    "OverTimeLimit=NONE PreemptMode=REQUEUE",
    `State=UP TotalCPUs=${cpus} TotalNodes=${nodes.length} SelectTypeParameters=NONE`,
    `JobDefaults=${NULL}`,
    "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED",
    `TRES=${tres({ cpus, mem: sum("mem"), gpus: sum("gpus"), nodes: nodes.length, billing: cpus })}`,
  ];
}

/** Those of Slurm's settings that tools read, with the values that describe allot. */
export function configLines(host: string, maxTasks: number): string[] {
  const settings = {
    AccountingStorageEnforce: "none",
    AccountingStorageType: "accounting_storage/slurmdbd",
    ClusterName: CLUSTER_NAME,
    GresTypes: "gpu",
    JobRequeue: 1,
    MaxArraySize: maxTasks,
    MinJobAge: `${MIN_JOB_AGE_SECONDS} sec`,
    MpiDefault: "pmi2",
    PreemptMode: "REQUEUE",
    PrivateData: "none",
    SchedulerType: "sched/backfill",
    SelectType: "select/cons_tres",
    SelectTypeParameters: "CR_CPU_MEMORY",
    "SlurmctldHost[0]": host,
    SLURM_VERSION,
  };
  return [
    `Configuration data as of ${timestamp(Date.now(), "")}`,
    ...Object.entries(settings).map(([name, value]) => `${name.padEnd(23)} = ${value}`),
  ];
}
