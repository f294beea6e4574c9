/** `/metrics`. Each scrape asks the leader and the batch framework, so any gateway gives the same. */
import { setTimeout as sleep } from "node:timers/promises";
import { AggregatorRegistry } from "prom-client";
import type { Overview } from "../../protocol/overview.ts";
import type { Quantities } from "../../protocol/resources.ts";
import type { ApplicationHealth, JobStatistics } from "../../protocol/views.ts";
import { healthMetrics } from "../health/metrics.ts";
import type { RouteContext } from "../http/route.ts";
import { type GpuTasks, listGpuTasks } from "./live-use.ts";
import { by, counter, gauge, type Labels, type Metric, metric, type Sample } from "./metric.ts";

/** Outlasts an election, and is well within Prometheus's 10 s. */
const PATIENCE_MS = 4000;
/** Each has four series. */
const MAX_GPU_TASKS = 2000;
const AGENT_STATES = [
  "active",
  "unhealthy",
  "on-hold",
  "draining",
  "drained",
  "unreachable",
  "lost",
];

function byResource(quantities: Quantities | null, labels: Labels = {}): Sample[] {
  return Object.entries(quantities ?? {}).map(([resource, amount]) => ({
    labels: { ...labels, resource },
    value: resource === "mem" ? amount * 2 ** 20 : amount,
  }));
}

export async function scrape(context: RouteContext<unknown, unknown>): Promise<string> {
  const { cluster } = context;
  const done = new AbortController();
  const timeUp = sleep(PATIENCE_MS, undefined, { signal: done.signal }).catch(() => undefined);
  const inTime = <Value>(asked: Promise<Value>) => Promise.race([asked.catch(() => {}), timeUp]);
  const [overview, statistics, survey] = await Promise.all([
    inTime(cluster.master({ type: "overview" })),
    inTime(cluster.batch({ type: "jobStatistics" })),
    inTime(context.services.surveyor.survey()),
  ]);
  const gpuTasks =
    statistics && overview?.used.gpus
      ? await inTime(listGpuTasks(context, MAX_GPU_TASKS))
      : undefined;
  done.abort();
  const answered = { leader: overview ? 1 : 0, batch: statistics ? 1 : 0 };
  const metrics = [
    gauge("up", "Whether the service answered this gateway.", by("service", answered)),
    ...(survey ? healthMetrics(survey) : []),
    ...(overview ? [...clusterMetrics(overview), ...roleMetrics(overview)] : []),
    ...(statistics ? queueMetrics(statistics) : []),
    ...serviceMetrics(statistics?.applications ?? []),
    ...gpuMetrics(gpuTasks || { tasks: [], total: 0 }),
  ];
  return AggregatorRegistry.aggregate([metrics]).metrics();
}

function clusterMetrics(overview: Overview): Metric[] {
  const { counters } = overview;
  const agents = {
    ...Object.fromEntries(AGENT_STATES.map((state) => [state, 0])),
    ...overview.agentsByState,
  };
  return [
    gauge("leader_info", "The master that leads.", by("master", { [overview.leader]: 1 })),
    counter("elections_total", "Times that a master has taken the lead.", overview.elections),
    gauge("agents", "Agents, by state.", by("state", agents)),
    counter("agents_lost_total", "Agents given up for lost.", counters.agentsLost),
    counter(
      "messages_refused_total",
      "Messages that their receiver could not read, or was too old for.",
      counters.messagesRefused ?? 0,
    ),
    gauge("frameworks", "Frameworks, by state.", by("state", overview.frameworksByState)),
    gauge("resources", "What the agents have. Memory is in bytes.", byResource(overview.total)),
    gauge("resources_used", "What is offered or allocated.", byResource(overview.used)),
    gauge("offers_outstanding", "Offers that await an answer.", overview.offerCount),
    counter("offers_made_total", "Offers made.", counters.offersMade),
    counter(
      "offers_ended_total",
      "Offers, by how they ended.",
      by("outcome", counters.offersEnded),
    ),
    gauge("holds", "Demands for which resources are being gathered.", overview.holds.length),
    counter(
      "preemptions_total",
      "Slots told to make way, by way.",
      by("way", counters.preemptions),
    ),
  ];
}

function roleMetrics({ roles }: Overview): Metric[] {
  const each = (key: "weight" | "dominantShare" | "entitlement" | "waiting"): Sample[] =>
    roles.map((role) => ({ labels: { role: role.name }, value: role[key] }));
  const resources = (key: "used" | "guarantee" | "limit"): Sample[] =>
    roles.flatMap((role) => byResource(role[key], { role: role.name }));
  return [
    gauge("role_weight", "A role's weight.", each("weight")),
    gauge("role_share_ratio", "A role's dominant share.", each("dominantShare")),
    gauge("role_entitlement_ratio", "The dominant share that is its due now.", each("entitlement")),
    gauge("role_waiting_tasks", "A role's tasks that lack only resources.", each("waiting")),
    gauge("role_resources_used", "What a role is offered or allocated.", resources("used")),
    gauge("role_resources_guaranteed", "A role's guarantee.", resources("guarantee")),
    gauge("role_resources_limit", "A role's limit.", resources("limit")),
  ];
}

/** Prometheus has a label `job` of its own. */
function serviceMetrics(applications: readonly ApplicationHealth[]): Metric[] {
  const labelsOf = ({ id, name, user }: ApplicationHealth) => ({
    job_id: id,
    job_name: name,
    user,
  });
  const services = applications.flatMap((job) =>
    job.services.map((one) => ({ ...one, labels: { ...labelsOf(job), component: one.name } })),
  );
  const count = (key: "ready" | "wanted"): Sample[] =>
    services.map((one) => ({ labels: one.labels, value: one[key] }));
  const flag = (key: "isRolling" | "isStuck"): Sample[] =>
    applications.map((job) => ({ labels: labelsOf(job), value: Number(job[key]) }));
  const restarts = services.flatMap(({ labels, restarts }) =>
    Object.entries(restarts).map(([cause, value]) => ({ labels: { ...labels, cause }, value })),
  );
  return [
    gauge("service_instances_ready", "A service's instances that callers get.", count("ready")),
    gauge("service_instances_wanted", "The instances that it should have.", count("wanted")),
    counter("service_restarts_total", "Restarts of its instances, by cause.", restarts),
    gauge("update_in_progress", "Whether an application is being rolled.", flag("isRolling")),
    gauge("update_stuck", "Whether its update has failed, and is not undone.", flag("isStuck")),
  ];
}

/** What could not be measured has no series, so that it is not taken for idle. */
function gpuMetrics({ tasks, total }: GpuTasks): Metric[] {
  const each = (figure: (task: GpuTasks["tasks"][number]) => number | undefined, unit = 1) =>
    tasks.flatMap((task): Sample[] => {
      const { job, name, user, component, index, agent } = task;
      const labels = { job_id: job, job_name: name, user, component, index, agent };
      const value = figure(task);
      return value === undefined ? [] : [{ labels, value: value * unit }];
    });
  const [held, busy] = [each(({ resources }) => resources.gpus), each(({ gpu }) => gpu?.busy)];
  const heldBytes = each(({ gpu }) => gpu?.heldMiB, 2 ** 20);
  const usedBytes = each(({ gpu }) => gpu?.memMiB, 2 ** 20);
  return [
    gauge("task_gpus_held", "The GPUs that a running task holds.", held),
    gauge("task_gpus_busy", "The GPUs that it keeps busy.", busy),
    gauge("task_gpu_memory_held_bytes", "Their memory, or its share of that.", heldBytes),
    gauge("task_gpu_memory_used_bytes", "The GPU memory that it uses.", usedBytes),
    gauge("gpu_tasks_omitted", "Tasks with GPUs that have no series.", total - tasks.length),
  ];
}

function queueMetrics({
  jobs,
  tasks,
  oldestWaiting,
  attemptsEnded,
  waits,
}: JobStatistics): Metric[] {
  const part = (suffix: string, value: number, labels: Labels = {}): Sample => ({
    metricName: `allot_job_wait_seconds_${suffix}`,
    labels,
    value,
  });
  const oldest = (oldestWaiting?.ageMs ?? 0) / 1000;
  return [
    gauge("jobs", "Jobs that are kept, by state.", by("state", jobs)),
    gauge("tasks", "Tasks of jobs that have not ended, by state.", by("state", tasks)),
    gauge("oldest_pending_job_age_seconds", "How long the oldest pending job has waited.", oldest),
    counter("attempts_ended_total", "Attempts, by how they ended.", by("outcome", attemptsEnded)),
    metric("histogram", "job_wait_seconds", "From a job's submission to its first start.", [
      ...waits.buckets.map(({ seconds, count }) => part("bucket", count, { le: seconds })),
      part("bucket", waits.count, { le: "+Inf" }),
      part("sum", waits.sumSeconds),
      part("count", waits.count),
    ]),
  ];
}
