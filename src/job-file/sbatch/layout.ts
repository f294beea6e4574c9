/** How many nodes a job has, and what it needs on each. */

import { meets } from "../../protocol/attributes.ts";
import { typeName } from "../../protocol/gpu-room.ts";
import type { Constraints } from "../../protocol/job-spec.ts";
import { InputError } from "../errors.ts";
import type { JobFile } from "../job.ts";
import { readCount, readMiB, readNodes } from "./numbers.ts";
import type { Reading } from "./reading.ts";
import { readNodeNames, type Site } from "./site.ts";
import * as values from "./values.ts";

export interface Layout {
  /** Slurm's tasks, which allot calls ranks. They only size the allocation. */
  readonly ranks: number;
  /** Undefined if the ranks spread over as many as it takes. */
  readonly nodes: number | undefined;
  /** On the fullest node; 1 if they spread, as resources are then those of one rank. */
  readonly ranksPerNode: number;
}

/** Of a range of nodes, so many counts are tried. */
const MAX_RANGE = 256;

/** With any of these, what a node needs does not follow from its ranks alone. */
const FIXES_NODES = [
  ...["nodes", "ntasks-per-node", "array", "overcommit", "mincpus"],
  ...["cpus-per-gpu", "ntasks-per-gpu", "gpus-per-socket"],
];

function countOf(reading: Reading, name: string): number | undefined {
  return reading.read(name, readCount);
}

/** From the least nodes to the most, where `--nodes` gives a range. */
export function layoutsOf(reading: Reading, maySpread: boolean): Layout[] {
  const listed = reading.read("nodelist", readNodeNames)?.length || undefined;
  const range = reading.read("nodes", readNodes);
  const most = countOf(reading, "ntasks-per-node");
  const ranks = countOf(reading, "ntasks") ?? ranksForGpus(reading, range?.least ?? listed ?? 1);
  const gpus = reading.read("gpus", values.readGpus)?.count ?? 0;
  const isFree = maySpread && !listed && !FIXES_NODES.some((name) => reading.has(name));
  if (isFree && ranks !== undefined && ranks > 1 && gpus % ranks === 0)
    return [{ ranks, nodes: undefined, ranksPerNode: 1 }];
  const on = (asked: number): Layout => {
    if (ranks === undefined)
      return { nodes: asked, ranks: asked * (most ?? 1), ranksPerNode: most ?? 1 };
    const nodes = Math.max(Math.min(asked, ranks), Math.ceil(ranks / (most ?? ranks)));
    return { nodes, ranks, ranksPerNode: Math.ceil(ranks / nodes) };
  };
  const least = range?.least ?? listed ?? 1;
  const choices = Math.min(range?.most ?? least, ranks ?? least, least + MAX_RANGE) - least + 1;
  const layouts = Array.from({ length: Math.max(1, choices) }, (_, more) => on(least + more));
  const nodes = layouts[0]?.nodes ?? 1;
  if (listed !== undefined && nodes > listed)
    reading.refuse("nodelist", `must name all ${nodes} nodes: naming only some is not supported`);
  if (nodes > 1 && reading.has("array"))
    reading.refuse("array", "is not supported on more than one node");
  if (nodes > 1 && reading.has("no-kill") && !/^(off|no)$/i.test(reading.text("no-kill") ?? ""))
    reading.refuse("no-kill", "is not supported: a job ends when one of its nodes is lost");
  return reading.has("array") ? layouts.slice(0, 1) : layouts;
}

function ranksForGpus(reading: Reading, nodes: number): number | undefined {
  const each = countOf(reading, "ntasks-per-gpu");
  if (each === undefined) return undefined;
  const gpus = gpusOnNode(reading, { nodes, ranks: nodes, ranksPerNode: 1 }) * nodes;
  if (gpus === 0) reading.refuse("ntasks-per-gpu", "needs --ntasks or a number of GPUs");
  return each * gpus || undefined;
}

function gpusOnNode(reading: Reading, { nodes, ranks, ranksPerNode }: Layout): number {
  const count = (name: string): number => reading.read(name, values.readGpus)?.count ?? 0;
  const sharers = reading.has("ntasks") ? countOf(reading, "ntasks-per-gpu") : undefined;
  const sockets = reading.has("gpus-per-socket") ? countOf(reading, "sockets-per-node") : 0;
  if (sockets === undefined) reading.refuse("gpus-per-socket", "needs --sockets-per-node");
  return Math.max(
    reading.read("gres", values.readGres)?.gpus?.count ?? 0,
    Math.ceil(count("gpus") / (nodes ?? ranks)),
    count("gpus-per-node"),
    count("gpus-per-socket") * (sockets ?? 0),
    count("gpus-per-task") * ranksPerNode,
    sharers ? Math.ceil(ranksPerNode / sharers) : 0,
  );
}

/** Any of the options that count GPUs may name it. */
function gpuTypeOf(reading: Reading): string | undefined {
  let type = reading.read("gres", values.readGres)?.gpus?.type;
  for (const name of ["gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task"]) {
    const own = reading.read(name, values.readGpus)?.type;
    if (own && type && typeName(own) !== typeName(type))
      reading.refuse(name, `names another type of GPU than ${type}`);
    type ??= own;
  }
  return type;
}

export interface Size {
  readonly cpus: number;
  /** In MiB; 0 if it asks for none, or for all. */
  readonly mem: number;
  readonly gpus: number;
  readonly others: Readonly<Record<string, number>>;
}

/** Of one node, or of one rank if they spread. */
export function sizeOf(reading: Reading, layout: Layout): Size {
  reading.refuseTogether("mem", "mem-per-cpu", "mem-per-gpu");
  reading.refuseTogether("cpus-per-task", "cpus-per-gpu");
  const mib = (name: string): number => reading.read(name, readMiB) ?? 0;
  const gpus = gpusOnNode(reading, layout);
  const sharers = reading.has("overcommit") ? 1 : layout.ranksPerNode;
  const cpus = Math.max(
    sharers * (countOf(reading, "cpus-per-task") ?? 1),
    gpus * (countOf(reading, "cpus-per-gpu") ?? 0),
    countOf(reading, "mincpus") ?? 0,
  );
  const mem = mib("mem") + cpus * mib("mem-per-cpu") + gpus * mib("mem-per-gpu");
  const others = {
    ...reading.read("gres", values.readGres)?.others,
    ...reading.read("licenses", values.readLicenses),
  };
  return { cpus, mem, gpus, others };
}

/** The first that enough agents could hold. If none, the job waits for agents to hold the first. */
export function chooseLayout(
  reading: Reading,
  layouts: readonly Layout[],
  { agents }: Site,
  { require, exclude }: Record<"require" | "exclude", Constraints>,
): Layout {
  const isHeld = (layout: Layout): boolean => {
    const { others, ...size } = sizeOf(reading, layout);
    const needs = Object.entries({ ...size, ...others });
    const able = agents.filter(
      ({ attributes, total }) =>
        Object.entries(require).every(([name, some]) => meets(attributes[name], some)) &&
        !Object.entries(exclude).some(([name, some]) => meets(attributes[name], some)) &&
        needs.every(([name, amount]) => (total[name] ?? 0) >= amount),
    );
    return able.length >= (layout.nodes ?? 1);
  };
  return (layouts.length > 1 ? layouts.find(isHeld) : undefined) ?? (layouts[0] as Layout);
}

export function resourceKeysOf(reading: Reading, layout: Layout): JobFile {
  const { cpus, mem, gpus, others } = sizeOf(reading, layout);
  const { nodes, ranks } = layout;
  const isAllMem = ["mem", "mem-per-cpu"].some((name) => reading.read(name, readMiB) === 0);
  const exclusive = reading.read("exclusive", (kind) => {
    if (["", "user", "mcs", "topo"].includes(kind.toLowerCase())) return true;
    throw new InputError("takes user, mcs or no value");
  });
  const gpuType = gpuTypeOf(reading);
  const areGpusOfRank = ["gpus", "gpus-per-task"].some((name) => reading.has(name));
  const isMemOfRank = reading.has("mem-per-cpu") || (reading.has("mem-per-gpu") && areGpusOfRank);
  const perAgent = [
    ...Object.keys(others),
    ...(gpus > 0 && !areGpusOfRank ? ["gpus"] : []),
    ...(mem > 0 && !isMemOfRank ? ["mem"] : []),
  ];
  return {
    cpus,
    ...(isAllMem ? { mem: "all" } : mem > 0 && { mem: `${mem}M` }),
    ...(gpus > 0 && { gpus }),
    ...(gpus > 0 && gpuType && { gpuType }),
    ...(Object.keys(others).length > 0 && { resources: others }),
    ...(exclusive && { exclusive }),
    ...(nodes === undefined && { gang: ranks, spread: { perAgent } }),
    ...(nodes !== undefined && nodes > 1 && { gang: nodes, maxPerAgent: 1 }),
  };
}
