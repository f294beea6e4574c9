/** The `SLURM_*` variables that are known at submission. The scheduler adds the rest. */

import { WHOLE_CLUSTER } from "../../protocol/attributes.ts";
import { type ComponentSpec, taskCount } from "../../protocol/job-spec.ts";
import { SCALE } from "../../protocol/resources.ts";
import { defined } from "../component.ts";
import { threadsFor } from "../inherited.ts";
import { type Layout, sizeOf } from "./layout.ts";
import { readMiB } from "./numbers.ts";
import type { Reading } from "./reading.ts";

/** Slurm sets each of these only if its option is given. */
const ECHOED: Readonly<Record<string, string>> = {
  account: "SLURM_JOB_ACCOUNT",
  constraint: "SLURM_JOB_CONSTRAINTS",
  "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
  dependency: "SLURM_JOB_DEPENDENCY",
  distribution: "SLURM_DISTRIBUTION",
  export: "SLURM_EXPORT_ENV",
  gpus: "SLURM_GPUS",
  "gpus-per-node": "SLURM_GPUS_PER_NODE",
  "gpus-per-task": "SLURM_GPUS_PER_TASK",
  licenses: "SLURM_JOB_LICENSES",
  "ntasks-per-gpu": "SLURM_NTASKS_PER_GPU",
  "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
  qos: "SLURM_JOB_QOS",
};

/** `spec` is the job as it is once flags have had their say. */
export function variablesOf(
  reading: Reading,
  layout: Layout,
  spec: ComponentSpec,
  isArray: boolean,
): Record<string, string> {
  const nodes = spec.gang && !spec.spread ? taskCount(spec) : 1;
  const { cpus = 0, mem, gpus } = spec.resources;
  const wholeCpus = Math.ceil(cpus / SCALE);
  // Flags may have changed the size, and an option that they overrule is not echoed.
  const hasItsNodes = nodes === (layout.nodes ?? 1);
  const ranks = hasItsNodes ? layout.ranks : nodes * layout.ranksPerNode;
  const hasRanks = ["ntasks", "ntasks-per-node", "ntasks-per-gpu"].some((name) =>
    reading.has(name),
  );
  const memPer = (name: string, count: number): number | undefined => {
    const each = reading.read(name, readMiB);
    return each && each * count * SCALE === mem ? each : undefined;
  };
  const perCpu = memPer("mem-per-cpu", wholeCpus);
  const perGpu = memPer("mem-per-gpu", (gpus ?? 0) / SCALE);
  const asked = sizeOf(reading, layout);
  const isAsAsked = hasItsNodes && asked.cpus === wholeCpus && asked.gpus * SCALE === (gpus ?? 0);
  const threads = threadsFor(wholeCpus, layout.ranksPerNode);
  const variables: Record<string, string | number | undefined> = {
    SLURM_JOB_NUM_NODES: nodes,
    SLURM_NNODES: nodes,
    SLURM_NTASKS: hasRanks ? ranks : undefined,
    SLURM_NPROCS: hasRanks ? ranks : undefined,
    SLURM_TASKS_PER_NODE: shared(ranks, nodes),
    SLURM_CPUS_ON_NODE: wholeCpus,
    SLURM_JOB_CPUS_PER_NODE: shared(wholeCpus * nodes, nodes),
    SLURM_CPUS_PER_TASK: reading.has("cpus-per-task") ? threads : undefined,
    SLURM_GPUS_ON_NODE: gpus && gpus / SCALE,
    SLURM_MEM_PER_CPU: perCpu,
    SLURM_MEM_PER_GPU: perGpu,
    SLURM_MEM_PER_NODE: perCpu || perGpu ? undefined : mem && Math.ceil(mem / SCALE),
    SLURM_JOB_PARTITION: reading.text("partition")?.split(",")[0] ?? WHOLE_CLUSTER,
    SLURM_OVERCOMMIT: reading.has("overcommit") ? 1 : undefined,
    SLURM_PROCID: 0,
    SLURM_LOCALID: 0,
    SLURM_NODEID: 0,
    // The ranks that the script starts inherit it, and share the node's CPUs.
    OMP_NUM_THREADS: threads,
    ...(isArray && arrayVariables(spec)),
  };
  for (const [name, variable] of Object.entries(ECHOED)) {
    if (isAsAsked || !name.includes("gpu")) variables[variable] = reading.text(name);
  }
  return Object.fromEntries(Object.entries(defined(variables)).map(([name, n]) => [name, `${n}`]));
}

/** In Slurm's notation: 7 over 3 nodes is `3,2(x2)`. */
function shared(total: number, nodes: number): string {
  const [least, fuller] = [Math.floor(total / nodes), total % nodes];
  const run = (each: number, count: number): string =>
    count > 1 ? `${each}(x${count})` : `${each}`;
  return [...(fuller > 0 ? [run(least + 1, fuller)] : []), run(least, nodes - fuller)].join(",");
}

function arrayVariables(spec: ComponentSpec): Record<string, number | undefined> {
  const { indices } = spec;
  return {
    SLURM_ARRAY_TASK_COUNT: taskCount(spec),
    SLURM_ARRAY_TASK_MIN: indices[0]?.[0],
    SLURM_ARRAY_TASK_MAX: indices.at(-1)?.[1],
    SLURM_ARRAY_TASK_STEP: indices.length === 1 ? indices[0]?.[2] : 1,
  };
}
