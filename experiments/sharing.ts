/** The same jobs on the same agents: as one cluster, and with each tenant kept to its own agents. */
import { Option } from "commander";
import { InputError } from "../src/job-file/errors.ts";
import { fits, SCALE } from "../src/protocol/resources.ts";
import { barChart } from "../src/simulator/charts.ts";
import { Random } from "../src/simulator/random.ts";
import { completionMsOf, IdealCluster, meanUse, sleepFor, waitMsOf } from "./support/cluster.ts";
import { type Experiment, SEED_FLAG, wholeFlag } from "./support/experiment.ts";
import { type Pod, readOpenb, type Size } from "./support/openb.ts";
import { exponentialMs, mean, range, sum } from "./support/statistics.ts";
import { figure, percent, type Table, tableOf } from "./support/table.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

const AGENT: Size = { cpus: 8, mem: 32_768, gpus: 0 };
const AGENTS_PER_TENANT = 4;
/** Of a tenant's own agents, in the resource that it runs out of first. */
const SYNTHETIC_LOAD = 0.7;
const TENANTS = [
  { name: "queries", tasks: 32, taskMs: 60_000, size: { cpus: 1, mem: 2048, gpus: 0 } },
  { name: "scans", tasks: 200, taskMs: 120_000, size: { cpus: 1, mem: 1024, gpus: 0 } },
  { name: "learning", tasks: 48, taskMs: 180_000, size: { cpus: 1, mem: 8192, gpus: 0 } },
  { name: "mpi", tasks: 16, taskMs: 600_000, size: { cpus: 1, mem: 2048, gpus: 0 }, gang: true },
];

/** Of the GPUs. The trace alone would keep about 1% of its cluster's busy. */
const OPENB_LOAD = 0.8;
/** A few pods are services that ran for months, and would outlast the experiment. */
const MAX_POD_MS = 6 * HOUR_MS;

interface Job {
  readonly tenant: string;
  readonly atMs: number;
  readonly size: Size;
  readonly tasks: number;
  readonly taskMs: number;
  readonly gang?: boolean | undefined;
}

interface Workload {
  readonly name: string;
  readonly agents: readonly { readonly tenant: string; readonly size: Size }[];
  /** In order of arrival, from 0 to `spanMs`. */
  readonly jobs: readonly Job[];
  readonly spanMs: number;
  /** Jobs that fit on none of their tenant's agents. */
  readonly leftOut: number;
}

interface Outcome {
  /** The last is `all`. */
  tenants: { name: string; jobs: number; meanWaitSeconds: number; meanJobSeconds: number }[];
  /** By resource, from 0 to 1, while jobs were arriving. */
  utilization: Record<string, number>;
}

interface Comparison {
  workload: string;
  agents: number;
  leftOut: number;
  static: Outcome;
  shared: Outcome;
}

interface Options {
  readonly seed: number;
  readonly hours: number;
  readonly traces?: string;
}

function synthetic({ seed, hours }: Options): Workload {
  const spanMs = hours * HOUR_MS;
  const jobs = TENANTS.flatMap(({ name: tenant, ...job }, stream) => {
    const random = new Random(seed, stream);
    const part = Math.max(job.size.cpus / AGENT.cpus, job.size.mem / AGENT.mem) / AGENTS_PER_TENANT;
    const meanGapMs = (part * job.tasks * job.taskMs) / SYNTHETIC_LOAD;
    const own: Job[] = [];
    for (let atMs = 0; atMs < spanMs; atMs += exponentialMs(random, meanGapMs)) {
      own.push({ ...job, tenant, atMs, taskMs: random.int(job.taskMs / 2, 1.5 * job.taskMs) });
    }
    return own;
  });
  const agents = TENANTS.flatMap(({ name: tenant }) =>
    range(AGENTS_PER_TENANT).map(() => ({ tenant, size: AGENT })),
  );
  return { name: "synthetic", agents, jobs, spanMs, leftOut: 0 };
}

/** All of the trace's days are laid over one, on a sample of its nodes. */
function openb(folder: string): Workload {
  const { nodes, pods } = readOpenb(folder);
  const all = pods.map(
    (pod): Job => ({
      tenant: tenantOf(pod),
      atMs: pod.createdMs % DAY_MS,
      size: pod.size,
      tasks: 1,
      taskMs: Math.min(pod.runMs, MAX_POD_MS),
    }),
  );
  const gpusNeeded = workOf(all, "gpus") / DAY_MS / OPENB_LOAD;
  if (gpusNeeded === 0) throw new InputError(`${folder}: no pod of the openb trace used a GPU`);
  const stride = Math.max(1, Math.floor(sum(nodes.map((node) => node.gpus)) / gpusNeeded));
  const agents = partition(
    nodes.filter((_, index) => index % stride === 0),
    all,
  );
  const jobs = all.filter((job) =>
    agents.some(({ tenant, size }) => tenant === job.tenant && fits(job.size, size)),
  );
  return { name: "openb", agents, jobs, spanMs: DAY_MS, leftOut: all.length - jobs.length };
}

/** The trace names no owners, so its classes of service stand for them. Two are rare. */
function tenantOf({ qos }: Pod): string {
  return qos === "LS" ? "latency-sensitive" : qos === "BE" ? "best-effort" : "other";
}

function workOf(jobs: readonly Job[], resource: keyof Size): number {
  return sum(jobs.map((job) => job.size[resource] * job.tasks * job.taskMs));
}

/** With hindsight: each node, largest first, goes to the tenant with the most work for its size. */
function partition(nodes: readonly Size[], jobs: readonly Job[]): Workload["agents"] {
  const tenants = [...new Set(jobs.map((job) => job.tenant))].map((name) => {
    const own = jobs.filter((job) => job.tenant === name);
    return {
      name,
      work: { gpus: workOf(own, "gpus"), cpus: workOf(own, "cpus") },
      gpus: 0,
      cpus: 0,
    };
  });
  return nodes
    .toSorted((a, b) => b.gpus - a.gpus || b.cpus - a.cpus)
    .map((size) => {
      const scarce = size.gpus > 0 ? "gpus" : "cpus";
      const load = (tenant: (typeof tenants)[number]): number =>
        tenant.work[scarce] / (tenant[scarce] + size[scarce] / 2);
      const neediest = tenants.reduce((most, tenant) =>
        load(tenant) > load(most) ? tenant : most,
      );
      neediest.gpus += size.gpus;
      neediest.cpus += size.cpus;
      return { tenant: neediest.name, size };
    });
}

function play({ agents, jobs, spanMs }: Workload, isShared: boolean): Outcome {
  const cluster = new IdealCluster({
    agents: agents.map(({ tenant, size }) => ({ resources: size, attributes: { tenant } })),
  });
  const names = [...new Set(jobs.map((job) => job.tenant))];
  // A tenant is entitled to as much of the shared cluster as it would have owned.
  for (const name of names) {
    cluster.setWeight(name, agents.filter(({ tenant }) => tenant === name).length);
  }
  const fromMs = cluster.nowMs;
  const submitted = jobs.map(({ tenant, atMs, size, tasks, taskMs, gang = false }) =>
    cluster.submitIn(atMs, {
      role: tenant,
      command: sleepFor(taskMs),
      count: tasks,
      gang,
      cpus: size.cpus,
      ...(size.mem > 0 && { mem: `${size.mem}M` }),
      ...(size.gpus > 0 && { gpus: size.gpus }),
      ...(!isShared && { require: { tenant } }),
    }),
  );
  cluster.finish(submitted);
  const tenants = [...names, "all"].map((name) => {
    const own = submitted.filter((_, index) => name === "all" || jobs[index]?.tenant === name);
    return {
      name,
      jobs: own.length,
      meanWaitSeconds: mean(own.map(waitMsOf)) / 1000,
      meanJobSeconds: mean(own.map(completionMsOf)) / 1000,
    };
  });
  const utilization: Record<string, number> = {};
  for (const resource of ["cpus", "mem", "gpus"] as const) {
    const total = SCALE * sum(agents.map(({ size }) => size[resource]));
    if (total === 0) continue;
    utilization[resource] = meanUse(cluster.runs, resource, fromMs, fromMs + spanMs) / total;
  }
  return { tenants, utilization };
}

function run(options: Options): { comparisons: Comparison[] } {
  const workloads = [synthetic(options)];
  if (options.traces !== undefined) workloads.push(openb(options.traces));
  const comparisons = workloads.map((workload) => ({
    workload: workload.name,
    agents: workload.agents.length,
    leftOut: workload.leftOut,
    static: play(workload, false),
    shared: play(workload, true),
  }));
  return { comparisons };
}

function tenantRows(comparisons: readonly Comparison[]) {
  return comparisons.flatMap(({ workload, static: apart, shared }) =>
    apart.tenants.map((alone, at) => ({ workload, alone, together: shared.tenants[at] ?? alone })),
  );
}

function tables({ comparisons }: { comparisons: Comparison[] }): Table[] {
  const use = (resource: string) => (row: Comparison) =>
    [row.static, row.shared]
      .flatMap(({ utilization }) => utilization[resource] ?? [])
      .map((part) => percent(part))
      .join(" → ");
  return [
    tableOf(tenantRows(comparisons), {
      Workload: (row) => row.workload,
      Tenant: (row) => row.alone.name,
      Jobs: (row) => figure(row.alone.jobs),
      "Wait, static": (row) => figure(row.alone.meanWaitSeconds),
      "Wait, shared": (row) => figure(row.together.meanWaitSeconds),
      "Job time, static": (row) => figure(row.alone.meanJobSeconds),
      "Job time, shared": (row) => figure(row.together.meanJobSeconds),
      "Speed-up": (row) => figure(row.alone.meanJobSeconds / row.together.meanJobSeconds, 2),
    }),
    tableOf(comparisons, {
      Workload: (row) => row.workload,
      Agents: (row) => figure(row.agents),
      "Jobs left out": (row) => figure(row.leftOut),
      "CPUs used, static → shared": use("cpus"),
      Memory: use("mem"),
      GPUs: use("gpus"),
    }),
  ];
}

export const sharing: Experiment<Options, { comparisons: Comparison[] }> = {
  name: "sharing",
  about: "one shared cluster against static partitions",
  flags: [
    SEED_FLAG,
    wholeFlag("--hours <n>", "for which synthetic jobs arrive", 24),
    new Option("--traces <dir>", "a folder with the openb trace, to compare on that too"),
  ],
  run,
  tables,
  plot({ comparisons }) {
    const rows = tenantRows(comparisons).filter((row) => row.alone.name !== "all");
    return barChart({
      title: "Mean time from submission to end",
      xLabel: "tenant",
      yLabel: "minutes",
      categories: rows.map((row) => row.alone.name),
      bars: [
        { name: "Static", values: rows.map((row) => row.alone.meanJobSeconds / 60) },
        { name: "Shared", values: rows.map((row) => row.together.meanJobSeconds / 60) },
      ],
    });
  },
};
