/** The fields of sacct. Those that allot does not measure are empty, as in a Slurm that does not. */
import { CLUSTER_NAME } from "../cluster.ts";
import { type Cell, columnsOf } from "../text/report.ts";
import { clock, fineClock, memory, timestamp, tres } from "../text/values.ts";
import { gidOf, groupOf, uidOf } from "../users.ts";
import * as facts from "./facts.ts";
import { idOf, type JobRecord, numberOf } from "./records.ts";

/** In the order in which Slurm matches the start of a name. */
export const ACCOUNTING_COLUMNS = columnsOf(`
  Account AdminComment%15 AllocCPUS AllocNodes AllocTRES AssocID%7 AveCPU AveCPUFreq AveDiskRead%14
  AveDiskWrite%14 AvePages AveRSS AveVMSize BlockID%16 Cluster Comment%14 Constraints%19
  ConsumedEnergy%14 ConsumedEnergyRaw%17 Container%19 CPUTime CPUTimeRAW DBIndex DerivedExitCode%15
  Elapsed ElapsedRaw Eligible%19 End%19 ExitCode%8 Flags%19 GID%6 Group%9 JobID%-12 JobIDRaw%-12
  JobName Layout%9 MaxDiskRead%12 MaxDiskReadNode%15 MaxDiskReadTask%15 MaxDiskWrite%12
  MaxDiskWriteNode%16 MaxDiskWriteTask%16 MaxPages%8 MaxPagesNode%12 MaxPagesTask%14 MaxRSS
  MaxRSSNode MaxRSSTask MaxVMSize MaxVMSizeNode%14 MaxVMSizeTask%14 McsLabel%12 MinCPU MinCPUNode
  MinCPUTask NCPUS NNodes%8 NodeList%15 NTasks%8 Partition Priority QOS QOSRAW%6 Reason%22
  ReqCPUFreq ReqCPUFreqGov%13 ReqCPUFreqMax%13 ReqCPUFreqMin%13 ReqCPUS%8 ReqMem ReqNodes%8 ReqTRES
  Reservation%20 ReservationId%8 Reserved ResvCPU ResvCPURAW Start%19 State Submit%19 SubmitLine%20
  Suspended SystemComment%15 SystemCPU Timelimit TimelimitRaw TotalCPU TRESUsageInAve%14
  TRESUsageInMax%14 TRESUsageInMaxNode%18 TRESUsageInMaxTask%18 TRESUsageInMin%14
  TRESUsageInMinNode%18 TRESUsageInMinTask%18 TRESUsageInTot%14 TRESUsageOutAve%15
  TRESUsageOutMax%15 TRESUsageOutMaxNode%19 TRESUsageOutMaxTask%19 TRESUsageOutMin%15
  TRESUsageOutMinNode%19 TRESUsageOutMinTask%19 TRESUsageOutTot%15 UID%6 User%9 UserCPU WCKey WCKeyID
  WorkDir%20`);

/** `unit` is that of `--units`. */
export type Cells = Readonly<Record<string, (record: JobRecord, unit: string | undefined) => Cell>>;

const whole = (text: string): Cell => ({ whole: text });
const cpusOf = (record: JobRecord): number => facts.amountsOf(record).cpus;
const hasRun = ({ startMs }: JobRecord): boolean => startMs !== undefined;

function cpuSecondsOf({ tasks }: JobRecord): number {
  return tasks.reduce((sum, { cpuSeconds }) => sum + (cpuSeconds ?? 0), 0);
}

function waitOf(record: JobRecord): number {
  const endMs = record.startMs ?? record.endMs;
  return facts.elapsedOf({ ...record, startMs: facts.eligibleOf(record), endMs });
}

function limitOf(record: JobRecord, cellOf: (seconds: number) => Cell): Cell {
  const seconds = facts.limitSecondsOf(record);
  if (seconds !== undefined) return cellOf(seconds);
  return hasRun(record) ? "UNLIMITED" : "Partition_Limit";
}

const tresOf = (record: JobRecord, unit?: string): string =>
  tres(facts.amountsOf(record), unit).sort().join();

const SHARED: Cells = {
  Account: ({ job }) => job.role,
  Cluster: () => CLUSTER_NAME,
  Elapsed: (record) => whole(clock(facts.elapsedOf(record))),
  ElapsedRaw: facts.elapsedOf,
  End: ({ endMs }) => whole(timestamp(endMs, "Unknown")),
  // Slurm starts a job as it cancels it, but not an array's tasks.
  Start: ({ startMs, endMs, indices, state }) =>
    whole(
      timestamp(
        startMs ?? (indices ? undefined : endMs),
        state === "CANCELLED" ? "None" : "Unknown",
      ),
    ),
  Suspended: () => "00:00:00",
  TotalCPU: (record) => whole(fineClock(cpuSecondsOf(record))),
};

export const JOB_CELLS: Cells = {
  ...SHARED,
  AllocCPUS: cpusOf,
  AllocNodes: (record) => facts.nodesOf(record).length,
  AllocTRES: (record, unit) => (hasRun(record) ? tresOf(record, unit) : ""),
  Comment: ({ options }) => options.comment ?? "",
  Constraints: ({ options }) => options.constraint ?? "",
  CPUTime: (record) => whole(clock(facts.elapsedOf(record) * cpusOf(record))),
  CPUTimeRAW: (record) => facts.elapsedOf(record) * cpusOf(record),
  DerivedExitCode: () => "0:0",
  Eligible: (record) => whole(timestamp(facts.eligibleOf(record), "Unknown")),
  ExitCode: (record) =>
    ["CANCELLED", "TIMEOUT"].includes(record.state)
      ? "0:0"
      : facts.exitText(facts.scriptExitOf(record)),
  GID: ({ job }) => gidOf(job.user),
  Group: ({ job }) => groupOf(job.user),
  JobID: idOf,
  JobIDRaw: (record) => `${numberOf(record)}`,
  JobName: ({ job }) => job.name,
  NCPUS: cpusOf,
  NNodes: (record) => facts.amountsOf(record).nodes,
  NodeList: (record) => facts.nodeListOf(record) || "None assigned",
  Partition: facts.partitionOf,
  Priority: facts.priorityOf,
  QOS: facts.qosOf,
  Reason: (record) => (record.state === "PENDING" ? facts.reasonOf(record) : "None"),
  ReqCPUS: cpusOf,
  ReqMem: (record, unit) => memory(facts.amountsOf(record).mem, unit),
  ReqNodes: (record) => facts.amountsOf(record).nodes,
  ReqTRES: tresOf,
  Reserved: (record) => whole(clock(waitOf(record))),
  ResvCPU: (record) => whole(clock(waitOf(record) * cpusOf(record))),
  ResvCPURAW: (record) => waitOf(record) * cpusOf(record),
  State: ({ state }) => (state === "COMPLETING" ? "CANCELLED" : state),
  Submit: (record) => whole(timestamp(facts.submitMsOf(record), "")),
  Timelimit: (record) => limitOf(record, (seconds) => whole(clock(seconds))),
  TimelimitRaw: (record) => limitOf(record, (seconds) => Math.ceil(seconds / 60)),
  UID: ({ job }) => uidOf(job.user),
  User: ({ job }) => job.user,
  WCKey: ({ options }) => options.wckey ?? "",
  WorkDir: ({ listed }) => listed.cwd ?? "",
};

/** What its first node has. */
function scriptAmountsOf(record: JobRecord) {
  const { cpus, mem, gpus, nodes } = facts.amountsOf(record);
  const part = (amount: number): number => Math.ceil(amount / nodes);
  return { cpus: part(cpus), mem: part(mem), gpus: part(gpus), nodes: 1 };
}

const scriptCpusOf = (record: JobRecord): number => scriptAmountsOf(record).cpus;

function peakOf({ tasks }: JobRecord, unit = "K"): string {
  const peaks = tasks.flatMap(({ peakMem }) => peakMem ?? []);
  return peaks.length === 0 ? "" : memory(Math.round(Math.max(...peaks) * 1024) / 1024, unit);
}

function scriptStateOf(record: JobRecord): string {
  const isKilled = record.state === "FAILED" && facts.scriptExitOf(record).signal > 0;
  if (record.state === "COMPLETING") return "RUNNING";
  return isKilled || ["TIMEOUT", "NODE_FAIL"].includes(record.state) ? "CANCELLED" : record.state;
}

/** Of the step `batch`, which here counts what all of a job's processes used. */
export const SCRIPT_CELLS: Cells = {
  ...SHARED,
  AllocCPUS: scriptCpusOf,
  AllocNodes: () => 1,
  AllocTRES: (record, unit) => tres(scriptAmountsOf(record), unit).sort().join(),
  AveCPU: (record) => whole(clock(cpuSecondsOf(record))),
  AveRSS: peakOf,
  CPUTime: (record) => whole(clock(facts.elapsedOf(record) * scriptCpusOf(record))),
  CPUTimeRAW: (record) => facts.elapsedOf(record) * scriptCpusOf(record),
  Eligible: ({ startMs }) => whole(timestamp(startMs, "")),
  ExitCode: (record) => facts.exitText(facts.scriptExitOf(record)),
  JobID: (record) => `${idOf(record)}.batch`,
  JobIDRaw: (record) => `${numberOf(record)}.batch`,
  JobName: () => "batch",
  MaxRSS: peakOf,
  NCPUS: scriptCpusOf,
  NNodes: () => 1,
  NodeList: (record) => facts.batchHostOf(record) ?? "",
  NTasks: () => 1,
  ReqCPUS: scriptCpusOf,
  ReqNodes: () => 1,
  State: scriptStateOf,
  Submit: ({ startMs }) => whole(timestamp(startMs, "")),
};
