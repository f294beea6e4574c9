/** What squeue, sacct and scontrol all say of a job. */

import { resolve } from "node:path";
import { compareHosts, compressHosts } from "../../job-file/sbatch/hostlist.ts";
import { readMiB } from "../../job-file/sbatch/numbers.ts";
import { WHOLE_CLUSTER } from "../../protocol/attributes.ts";
import { unlessItThrows } from "../../protocol/errors.ts";
import { fillPattern, NO_INDEX } from "../../protocol/slurm-paths.ts";
import type { Component } from "../../protocol/views.ts";
import type { Amounts } from "../text/values.ts";
import { hasEnded, type JobRecord, numberOf, wallMsOf } from "./records.ts";

/** Slurm's priorities are unsigned, and zero is a hold. allot's usual one is zero. */
export const USUAL_PRIORITY = 1_000_000;

const firstComponent = ({ job }: JobRecord): Component => job.components[0] as Component;

export const partitionOf = ({ options }: JobRecord): string => options.partition ?? WHOLE_CLUSTER;

export const qosOf = ({ options }: JobRecord): string => options.qos ?? "normal";

export const priorityOf = ({ job }: JobRecord): number =>
  job.onHold ? 0 : Math.max(1, USUAL_PRIORITY + job.priority);

export const restartsOf = ({ main, state }: JobRecord): number =>
  Math.max(0, (main?.attempts ?? 0) - (state === "PENDING" ? 0 : 1));

export function nodesOf({ tasks, state }: JobRecord): string[] {
  const names = state === "PENDING" ? [] : tasks.flatMap(({ agent }) => agent ?? []);
  return [...new Set(names)].sort(compareHosts);
}

export const nodeListOf = (record: JobRecord): string => compressHosts(nodesOf(record));

/** Where its script runs. */
export function batchHostOf({ tasks, state }: JobRecord): string | undefined {
  return (state !== "PENDING" && tasks[0]?.agent) || undefined;
}

/** All that it asks for or holds. */
export function amountsOf(record: JobRecord): Required<Amounts> {
  const { job, listed, options } = record;
  const first = firstComponent(record);
  const nodes = nodesOf(record).length || (first.gang && !first.ranks ? first.tasks : 1);
  // Where ranks spread, some amounts are for each of them, and others for each node.
  const total = (name: string, isPerRank: boolean): number => {
    const countOf = ({ tasks, ranks }: Component): number =>
      ranks ? (isPerRank ? ranks : nodes) : listed.array ? 1 : tasks;
    const amounts = job.components.map((one) => countOf(one) * (one.resources[name] ?? 0));
    return Math.ceil(amounts.reduce((sum, amount) => sum + amount));
  };
  const cpus = total("cpus", true);
  const [mem, gpus] = [
    total("mem", "mem-per-cpu" in options),
    total("gpus", "gpus-per-task" in options),
  ];
  return { cpus, mem, gpus, nodes, billing: cpus };
}

export function ranksOf(record: JobRecord): number {
  const { ntasks, "ntasks-per-node": perNode = 1 } = record.options;
  return Number(ntasks ?? Number(perNode) * amountsOf(record).nodes);
}

export const cpusPerRankOf = ({ options }: JobRecord): number =>
  Number(options["cpus-per-task"] ?? 1);

/** In MiB, and for each CPU or node, as it was asked for. */
export function leastMemoryOf(record: JobRecord): { mib: number; per: "CPU" | "Node" } {
  const perCpu = unlessItThrows(() => readMiB(record.options["mem-per-cpu"] ?? ""));
  if (perCpu) return { mib: perCpu, per: "CPU" };
  return { mib: Math.ceil(firstComponent(record).resources.mem ?? 0), per: "Node" };
}

/** Like `gres:gpu:2`. Undefined if it asks for none. */
export function gresOf(record: JobRecord): string | undefined {
  const { gres } = record.options;
  if (gres) return gres.replace(/(^|,)(gres:)?/g, "$1gres:");
  const { gpus } = firstComponent(record).resources;
  return gpus ? `gres:gpu:${gpus}` : undefined;
}

/** Undefined if it has none. */
export function limitSecondsOf({ job }: JobRecord): number | undefined {
  const longest = Math.max(...job.components.map(({ timeLimitMs }) => timeLimitMs ?? Infinity));
  return Number.isFinite(longest) ? Math.ceil(longest / 1000) : undefined;
}

export const submitMsOf = ({ job }: JobRecord): number => Date.parse(job.submittedAt);

/** In whole seconds of the clock, so that it is its end less its start as they are shown. */
export function elapsedOf({ startMs, endMs = Date.now() }: JobRecord): number {
  if (startMs === undefined) return 0;
  return Math.max(0, Math.floor(endMs / 1000) - Math.floor(startMs / 1000));
}

/** When it started or, if it waits for a time, will. */
export function startOf(record: JobRecord): number | undefined {
  return reasonOf(record) === "BeginTime" ? beginOf(record) : record.startMs;
}

const beginOf = ({ job }: JobRecord): number | undefined => wallMsOf(job.beginAt);

/** When it ended, or reaches its time limit. */
export function endOf(record: JobRecord): number | undefined {
  const [start, limit] = [startOf(record), limitSecondsOf(record)];
  return record.endMs ?? (start && limit && start + limit * 1000);
}

/** From when it could have started. Undefined while a hold or other jobs keep it back. */
export function eligibleOf(record: JobRecord): number | undefined {
  const isKept = ["JobHeldUser", "Dependency", "JobArrayTaskLimit"].includes(reasonOf(record));
  return isKept ? undefined : Math.max(submitMsOf(record), beginOf(record) ?? 0);
}

/** By the codes of `allot why`, in the order in which Slurm prefers them. */
const WAITS = [
  ["on-hold", "JobHeldUser"],
  ["dependency", "Dependency"],
  ["begin", "BeginTime"],
  ["array-limit", "JobArrayTaskLimit"],
] as const;

export function reasonOf({ state, listed, main }: JobRecord): string {
  if (state === "PENDING") {
    const [, reason = "Resources"] =
      WAITS.find(([code]) => listed.reasons.some((one) => one.code === code)) ?? [];
    return reason;
  }
  if (state === "FAILED") return main?.reason === "exit" ? "NonZeroExitCode" : "JobLaunchFailure";
  if (state === "TIMEOUT") return "TimeLimit";
  if (state === "OUT_OF_MEMORY") return "OutOfMemory";
  if (state === "NODE_FAIL") return "NodeDown";
  return listed.job.failedDependency ? "DependencyNeverSatisfied" : "None";
}

/** Like `afterok:12(unfulfilled)`. */
export function dependencyOf({ options, listed }: JobRecord): string | undefined {
  if (!listed.reasons.some(({ code }) => code === "dependency")) return undefined;
  return options.dependency?.replace(/([a-z]+)((?::[^,?:]+)*)/g, (_, kind: string, ids: string) => {
    const each = ids === "" ? [""] : (ids.match(/:[^:]+/g) ?? []);
    return each.map((id) => `${kind}${id}(unfulfilled)`).join();
  });
}

export interface Exit {
  readonly code: number;
  readonly signal: number;
}

/** Slurm's stand-in for a signal, when the kernel killed a job for its memory. */
const OUT_OF_MEMORY = 125;

/** How its script ended. */
export function scriptExitOf(record: JobRecord): Exit {
  const { exitCode = null, reason } = hasEnded(record) ? (record.main ?? {}) : {};
  if (record.state === "OUT_OF_MEMORY") return { code: 0, signal: OUT_OF_MEMORY };
  if (exitCode === null) return { code: record.state === "FAILED" ? 1 : 0, signal: 0 };
  const isSignal = exitCode > 128 && reason !== "exit";
  return isSignal ? { code: 0, signal: exitCode - 128 } : { code: exitCode, signal: 0 };
}

export const exitText = ({ code, signal }: Exit): string => `${code}:${signal}`;

export function commandOf(record: JobRecord): string | undefined {
  const words = isBatch(record) ? firstComponent(record).command : [];
  return [record.options.command ?? [], words].flat().join(" ") || undefined;
}

/** Undefined if the cluster keeps it, or it is another user's. */
export function outputOf(record: JobRecord, stream: "stdout" | "stderr"): string | undefined {
  const pattern = firstComponent(record)[stream];
  if (pattern === undefined) return undefined;
  const { job, index = NO_INDEX, listed } = record;
  const [own, host] = [`${numberOf(record)}`, batchHostOf(record)];
  const numbers = { A: job.id, a: `${index}`, j: own, J: own };
  const path = fillPattern(pattern, numbers, {
    u: job.user,
    x: job.name,
    ...(host && { N: host }),
  });
  return listed.cwd ? resolve(listed.cwd, path) : path;
}

/** Whether it has a batch step: all jobs but those of srun and salloc. */
export const isBatch = ({ options }: JobRecord): boolean => options["submitted-by"] === undefined;

export const leastCpusOf = (record: JobRecord): number =>
  Math.ceil(firstComponent(record).resources.cpus ?? 0);
