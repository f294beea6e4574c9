/** A Slurm script as a job: a task for each node, or for each index of an array. */
import { type ComponentSpec, taskCount } from "../../protocol/job-spec.ts";
import { SCALE } from "../../protocol/resources.ts";
import { defined } from "../component.ts";
import { InputError, type KeyPath } from "../errors.ts";
import { threadsFor } from "../inherited.ts";
import type { JobFile } from "../job.ts";
import { lineAt } from "../text.ts";
import { type Header, readHeader } from "./directives.ts";
import * as values from "./values.ts";

/** The directives behind each key, for complaints about the job that they make. */
const SOURCES: Readonly<Record<string, readonly string[]>> = {
  name: ["job-name"],
  array: ["array"],
  gang: ["nodes", "ntasks"],
  cpus: ["cpus-per-task", "ntasks"],
  mem: ["mem", "mem-per-cpu", "mem-per-gpu"],
  resources: ["gres"],
  timeLimit: ["time"],
  after: ["dependency"],
  afterAny: ["dependency"],
  env: ["export"],
  cwd: ["chdir"],
  stdout: ["output"],
  stderr: ["error"],
};

/** Slurm sets each of these only if its directive is given. */
const ECHOED: Readonly<Record<string, string>> = {
  "cpus-per-gpu": "SLURM_CPUS_PER_GPU",
  "cpus-per-task": "SLURM_CPUS_PER_TASK",
  dependency: "SLURM_JOB_DEPENDENCY",
  gpus: "SLURM_GPUS",
  "gpus-per-node": "SLURM_GPUS_PER_NODE",
  "gpus-per-task": "SLURM_GPUS_PER_TASK",
  "ntasks-per-node": "SLURM_NTASKS_PER_NODE",
};

export interface SlurmScript {
  /** All but the script itself. */
  readonly keys: JobFile;
  readonly warnings: readonly string[];
  /** Like `job.sbatch:3: --time`. Undefined if no directive gave that key. */
  placeOf(path: KeyPath): string | undefined;
  /** For the job as it is once flags have had their say. */
  variablesFor(spec: ComponentSpec, isArray: boolean): Record<string, string>;
}

/** Undefined for a script that is not Slurm's. `env` is the submitter's. */
export function readSlurmScript(
  script: string,
  label: string,
  env: Readonly<Record<string, string | undefined>>,
): SlurmScript | undefined {
  const header = readHeader(script, label);
  if (!header.isMarked && !/\.(sbatch|slurm)$/i.test(label)) return undefined;
  // sbatch refuses these on any line, since a shell takes the CR for part of the last word.
  const crlfAt = script.indexOf("\r\n");
  if (crlfAt >= 0) {
    const place = `${label}:${lineAt(script, crlfAt)}`;
    throw new InputError(`${place}: has Windows line ends; convert it to LF`);
  }
  const { directives } = header;
  const layout = layoutOf(header);
  if (layout.nodes > 1 && directives.has("array")) {
    const place = directives.get("array")?.place;
    throw new InputError(`${place} is not supported on more than one node`);
  }
  const usesSrun = /^[ \t]*(\w+[ \t]+)?srun\b/m.test(script);
  const srun = `${label}: calls srun, which allot lacks; the script runs once, on its first node`;
  return {
    keys: {
      slurm: true,
      ...(directives.has("hold") && { hold: true }),
      ...resourcesOf(header, layout),
      ...settingsOf(header, env),
    },
    warnings: usesSrun ? [...header.warnings, srun] : header.warnings,
    placeOf: ([key = ""]) =>
      SOURCES[key]?.map((name) => directives.get(name)?.place).find((place) => place),
    variablesFor: (spec, isArray) => ({
      ...sizeVariables(header, layout, spec),
      ...(isArray && arrayVariables(spec)),
    }),
  };
}

function read<Value>(
  { directives }: Header,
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

interface Layout {
  readonly nodes: number;
  /** Slurm's tasks, which only size the allocation. */
  readonly tasks: number;
  readonly tasksPerNode: number;
}

function layoutOf(header: Header): Layout {
  const tasks = read(header, "ntasks", values.readCount);
  const most = read(header, "ntasks-per-node", values.readCount);
  const least = read(header, "nodes", values.readNodes) ?? 1;
  if (tasks === undefined) {
    return { nodes: least, tasks: least * (most ?? 1), tasksPerNode: most ?? 1 };
  }
  const nodes = Math.max(Math.min(least, tasks), Math.ceil(tasks / (most ?? tasks)));
  return { nodes, tasks, tasksPerNode: Math.ceil(tasks / nodes) };
}

function refuseTogether({ directives }: Header, names: readonly string[]): void {
  const [first, second] = names.filter((name) => directives.has(name));
  if (second) throw new InputError(`${directives.get(second)?.place} cannot go with --${first}`);
}

function resourcesOf(header: Header, { nodes, tasksPerNode }: Layout): JobFile {
  refuseTogether(header, ["mem", "mem-per-cpu", "mem-per-gpu"]);
  refuseTogether(header, ["cpus-per-task", "cpus-per-gpu"]);
  const number = (name: string, parse: (text: string) => number): number =>
    read(header, name, parse) ?? 0;
  const gres = read(header, "gres", values.readGres) ?? new Map<string, number>();
  const gpus = Math.max(
    gres.get("gpu") ?? 0,
    Math.ceil(number("gpus", values.readGpus) / nodes),
    number("gpus-per-node", values.readGpus),
    number("gpus-per-task", values.readGpus) * tasksPerNode,
  );
  const cpus = Math.max(
    tasksPerNode * (number("cpus-per-task", values.readCount) || 1),
    gpus * number("cpus-per-gpu", values.readCount),
  );
  const mem =
    number("mem", values.readMiB) +
    cpus * number("mem-per-cpu", values.readMiB) +
    gpus * number("mem-per-gpu", values.readMiB);
  const others = [...gres].filter(([name, count]) => name !== "gpu" && count > 0);
  return {
    cpus,
    ...(mem > 0 && { mem: `${mem}M` }),
    ...(gpus > 0 && { gpus }),
    ...(others.length > 0 && { resources: Object.fromEntries(others) }),
    ...(nodes > 1 && { gang: nodes, maxPerAgent: 1 }),
  };
}

function settingsOf(header: Header, env: Readonly<Record<string, string | undefined>>): JobFile {
  const text = (name: string): string | undefined => header.directives.get(name)?.value;
  const minutes = read(header, "time", values.readMinutes);
  const { isAll = true, named = [] } = read(header, "export", values.readExport) ?? {};
  read(header, "open-mode", values.readOpenMode);
  return defined({
    name: text("job-name"),
    priority: read(header, "nice", values.readNice),
    array: text("array"),
    timeLimit: minutes ? `${minutes}m` : undefined,
    ...read(header, "dependency", values.readDependency),
    envAll: isAll,
    // sbatch passes over a name that is not set.
    env: named.filter((item) => item.includes("=") || Object.hasOwn(env, item)),
    cwd: text("chdir")?.replace(/^sandbox$/, "./sandbox"),
    stdout: text("output"),
    stderr: text("error"),
  });
}

function sizeVariables(
  header: Header,
  layout: Layout,
  spec: ComponentSpec,
): Record<string, string> {
  const { directives } = header;
  const nodes = spec.gang ? taskCount(spec) : 1;
  const { cpus = 0, mem, gpus } = spec.resources;
  const wholeCpus = Math.ceil(cpus / SCALE);
  // Flags may have changed the size, and a directive that they overrule is not echoed.
  const tasks = nodes === layout.nodes ? layout.tasks : nodes * layout.tasksPerNode;
  const hasTasks = directives.has("ntasks") || directives.has("ntasks-per-node");
  const memPer = (name: string, count: number): number | undefined => {
    const each = read(header, name, values.readMiB);
    return each && each * count * SCALE === mem ? each : undefined;
  };
  const perCpu = memPer("mem-per-cpu", wholeCpus);
  const perGpu = memPer("mem-per-gpu", (gpus ?? 0) / SCALE);
  const asked = resourcesOf(header, layout);
  const isAsAsked =
    nodes === layout.nodes && asked.cpus === wholeCpus && asked.gpus === (gpus && gpus / SCALE);
  const threads = threadsFor(wholeCpus, layout.tasksPerNode);
  const variables: Record<string, string | number | undefined> = {
    SLURM_JOB_NUM_NODES: nodes,
    SLURM_NNODES: nodes,
    SLURM_NTASKS: hasTasks ? tasks : undefined,
    SLURM_NPROCS: hasTasks ? tasks : undefined,
    SLURM_TASKS_PER_NODE: spread(tasks, nodes),
    SLURM_CPUS_ON_NODE: wholeCpus,
    SLURM_JOB_CPUS_PER_NODE: spread(wholeCpus * nodes, nodes),
    SLURM_GPUS_ON_NODE: gpus && gpus / SCALE,
    SLURM_MEM_PER_CPU: perCpu,
    SLURM_MEM_PER_GPU: perGpu,
    SLURM_MEM_PER_NODE: perCpu || perGpu ? undefined : mem && Math.ceil(mem / SCALE),
    SLURM_PROCID: 0,
    SLURM_LOCALID: 0,
    SLURM_NODEID: 0,
    // The ranks that the script starts inherit it, and share the node's CPUs.
    OMP_NUM_THREADS: threads,
  };
  for (const [name, variable] of Object.entries(ECHOED)) {
    if (isAsAsked || !name.includes("gpu")) variables[variable] = directives.get(name)?.value;
  }
  if (directives.has("cpus-per-task")) variables.SLURM_CPUS_PER_TASK = threads;
  return Object.fromEntries(Object.entries(defined(variables)).map(([name, n]) => [name, `${n}`]));
}

/** In Slurm's notation: 7 over 3 nodes is `3,2(x2)`. */
function spread(total: number, nodes: number): string {
  const [least, fuller] = [Math.floor(total / nodes), total % nodes];
  const run = (each: number, count: number): string =>
    count > 1 ? `${each}(x${count})` : `${each}`;
  return [...(fuller > 0 ? [run(least + 1, fuller)] : []), run(least, nodes - fuller)].join(",");
}

function arrayVariables(spec: ComponentSpec): Record<string, string> {
  const { indices } = spec;
  return {
    SLURM_ARRAY_TASK_COUNT: `${taskCount(spec)}`,
    SLURM_ARRAY_TASK_MIN: `${indices[0]?.[0]}`,
    SLURM_ARRAY_TASK_MAX: `${indices.at(-1)?.[1]}`,
    SLURM_ARRAY_TASK_STEP: `${indices.length === 1 ? indices[0]?.[2] : 1}`,
  };
}
