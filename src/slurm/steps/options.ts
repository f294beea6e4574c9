/** What srun's options say about a step. Those that describe a job have no say inside one. */
import { InputError, quote } from "../../job-file/errors.ts";
import { isKnownDistribution } from "../../job-file/sbatch/distribution.ts";
import { readExport } from "../../job-file/sbatch/export.ts";
import { expandHosts } from "../../job-file/sbatch/hostlist.ts";
import { readCount, readMinutes } from "../../job-file/sbatch/numbers.ts";
import { readOpenMode } from "../../job-file/sbatch/open-mode.ts";
import type { Directives } from "../../job-file/sbatch/table.ts";

export const UNSUPPORTED = [
  ...["bcast", "container", "epilog", "het-group", "multi-prog", "no-allocate", "nodefile"],
  ...["ntasks-per-gpu", "prolog", "resv-ports", "task-epilog", "task-prolog", "test-only", "x11"],
  ...["uid", "gid"],
];

/** A number, and whether it was typed. The job's variables give the rest, as defaults. */
export interface Count {
  readonly value: number;
  readonly isTyped: boolean;
}

export interface StepOptions {
  readonly nodes: (Count & { readonly most: number }) | undefined;
  readonly tasks: Count | undefined;
  readonly tasksPerNode: Count | undefined;
  readonly cpusPerTask: number | undefined;
  readonly gpus: { readonly count: number; readonly per: "task" | "node" | "step" } | undefined;
  readonly required: readonly string[];
  readonly excluded: readonly string[];
  readonly firstNode: number | undefined;
  readonly isCyclic: boolean;
  readonly overcommits: boolean;
  /** Which CPUs it keeps from other steps: all of its nodes', its tasks' own, or none. */
  readonly takes: "whole" | "exact" | "overlap" | undefined;
  readonly variables: { readonly isAll: boolean; readonly named: readonly string[] };
  readonly preservesEnv: boolean;
  readonly cwd: string | undefined;
  readonly input: string;
  readonly output: string;
  readonly error: string;
  readonly appends: boolean;
  readonly labels: boolean;
  readonly isUnbuffered: boolean;
  readonly hasTerminal: boolean;
  readonly hasPmi: boolean;
  readonly killsOnBadExit: boolean;
  readonly isQuiet: boolean;
  /** For the step; from its first rank's exit; and for its start. */
  readonly timeLimitMs: number | undefined;
  readonly waitMs: number | undefined;
  readonly immediateMs: number | undefined;
}

const isTyped = ({ place }: { place: string }): boolean => place.startsWith("-");

export function readOption<Value>(
  directives: Directives,
  name: string,
  parse: (text: string) => Value,
): Value | undefined {
  const directive = directives.get(name);
  try {
    return directive && parse(directive.value);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`${directive?.place}: ${error.problem}`);
  }
}

export function readImmediateMs(directives: Directives): number | undefined {
  return readOption(
    directives,
    "immediate",
    (text) => 1000 * Math.max(1, readCount(text || "1", 0)),
  );
}

export function readStepOptions(directives: Directives): StepOptions {
  const refused = UNSUPPORTED.flatMap((name) => directives.get(name)?.place ?? []);
  if (refused.length > 0) {
    throw new InputError(refused.map((place) => `${place} is not supported`).join("\n"));
  }
  const read = <Value>(name: string, parse: (text: string) => Value) =>
    readOption(directives, name, parse);
  const typed = (name: string): boolean => isTyped(directives.get(name) ?? { place: "" });
  const count = (name: string) =>
    read(name, (text): Count => ({ value: readCount(text), isTyped: typed(name) }));
  const text = (name: string): string | undefined => directives.get(name)?.value;
  const nodes = read("nodes", readRange);
  const isExact = directives.has("exact") || typed("exclusive");
  const takes = (["overlap", "whole"] as const).find((name) => directives.has(name));
  return {
    nodes: nodes && { ...nodes, isTyped: typed("nodes") },
    tasks: count("ntasks"),
    tasksPerNode: count("ntasks-per-node"),
    cpusPerTask: read("cpus-per-task", readCount),
    gpus: gpusOf(directives),
    required: read("nodelist", expandHosts) ?? [],
    excluded: read("exclude", expandHosts) ?? [],
    firstNode: read("relative", (text) => readCount(text, 0)),
    isCyclic: read("distribution", (text) => readIsCyclic(text, typed("distribution"))) ?? false,
    overcommits: directives.has("overcommit"),
    takes: takes ?? (isExact ? "exact" : undefined),
    variables: read("export", readExport) ?? { isAll: true, named: [] },
    preservesEnv: directives.has("preserve-env"),
    cwd: text("chdir"),
    input: text("input") ?? "all",
    output: text("output") ?? "all",
    error: text("error") ?? text("output") ?? "all",
    appends: read("open-mode", readOpenMode) ?? false,
    labels: directives.has("label"),
    isUnbuffered: directives.has("unbuffered"),
    hasTerminal: directives.has("pty"),
    hasPmi: read("mpi", readHasPmi) ?? true,
    killsOnBadExit: read("kill-on-bad-exit", (text) => readCount(text || "1", 0) > 0) ?? false,
    isQuiet: directives.has("quiet"),
    timeLimitMs: read("time", (text) => 60_000 * readMinutes(text)) || undefined,
    waitMs: read("wait", (text) => 1000 * readCount(text, 0)) || undefined,
    immediateMs: readImmediateMs(directives),
  };
}

function readRange(text: string): { value: number; most: number } {
  const [, least = text, most = least] = /^(\d+)-(\d+)$/.exec(text) ?? [];
  if (readCount(most) < readCount(least)) throw new InputError(`the range ${text} is reversed`);
  return { value: readCount(least), most: readCount(most) };
}

/** The job has chosen their type already. Its own numbers of GPUs mean all that it has. */
function gpusOf(directives: Directives): StepOptions["gpus"] {
  const countIn = (text: string): number => readCount(text.slice(text.lastIndexOf(":") + 1), 0);
  const inGres = (text: string): number | undefined => {
    if (text.toLowerCase() === "none") return 0;
    const item = text.split(",").find((one) => /^(gres:)?gpu(:|$)/.test(one));
    return item === undefined ? undefined : /:\d+$/.test(item) ? countIn(item) : 1;
  };
  const ways = [
    ["gpus-per-task", "task", countIn],
    ["gres", "node", inGres],
    ["gpus-per-node", "node", countIn],
    ["gpus", "step", countIn],
  ] as const;
  const typed = ways.filter(([name]) => isTyped(directives.get(name) ?? { place: "" }));
  for (const [name, per, parse] of [...typed, ways[0]]) {
    const count = readOption(directives, name, parse);
    if (count !== undefined) return { count, per };
  }
  return undefined;
}

/** Of one that comes from the job, sbatch has said already that it is ignored. */
function readIsCyclic(text: string, isTyped: boolean): boolean {
  if (isKnownDistribution(text) || !isTyped) return /^cyclic/i.test(text);
  throw new InputError(`${quote(text)} is not supported; block and cyclic are`);
}

function readHasPmi(text: string): boolean {
  if (text === "none" || text === "pmi2") return text !== "none";
  throw new InputError(
    `${quote(text)} is not supported; pmi2 and none are. For Open MPI, use mpirun`,
  );
}
