/** How many ranks a step has on how many of its job's nodes, and what it asks of each node. */
import type { ClaimRequest, StepGrant } from "../../api/steps.ts";
import { MAX_RANKS_PER_TASK } from "../../protocol/step-limits.ts";
import { NO_SUCH_NODES } from "../jobs/refusals.ts";
import type { Allocation, Node } from "./allocation.ts";
import type { StepOptions } from "./options.ts";

const TOO_MANY_CPUS = "More processors requested than permitted";

/** Before it is known which nodes have room. */
export interface Shape {
  /** Of each node that it will have, in the order of `claim.wants`. */
  readonly counts: readonly number[];
  readonly claim: Omit<ClaimRequest, "patienceMs">;
  readonly warning: string | undefined;
}

export interface NodeLayout {
  readonly node: Node;
  readonly ranks: readonly number[];
  /** What its ranks may use together. */
  readonly cpus: number;
  /** Positions among the node's GPUs, if the step asks for a number of them. */
  readonly gpus: readonly number[] | undefined;
}

const sum = (numbers: readonly number[]): number => numbers.reduce((all, one) => all + one, 0);

function refusal({ variables, job }: Allocation, why: string): Error {
  return new Error(`Unable to create step for job ${variables.SLURM_JOB_ID ?? job.id}: ${why}`);
}

export function shapeOf(allocation: Allocation, options: StepOptions): Shape {
  const { pinned, free } = candidatesOf(allocation, options);
  const { count, warning } = nodeCountOf(options, pinned.length, pinned.length + free.length);
  if (count > pinned.length + free.length) {
    const has = allocation.nodes.length;
    throw count > has
      ? new Error(`Only allocated ${has} nodes asked for ${count}`)
      : refusal(allocation, NO_SUCH_NODES);
  }
  // The largest stand for whichever will have room.
  const largest = free.toSorted((a, b) => b.cpus - a.cpus).slice(0, count - pinned.length);
  const nodes = [...pinned, ...free.filter((node) => largest.includes(node))];
  const counts = countsOn(nodes, options);
  if (counts === undefined) throw refusal(allocation, TOO_MANY_CPUS);
  if (counts.some((ranks) => ranks > MAX_RANKS_PER_TASK)) {
    throw refusal(allocation, `at most ${MAX_RANKS_PER_TASK} tasks can run on one node`);
  }
  const overlaps = takesOf(allocation, options) === "overlap";
  const hasChoice = !overlaps && largest.length < free.length;
  const wants = nodes.map((node, at) => {
    const gpus = gpusOn(counts, at, options);
    if (gpus > node.gpus)
      throw refusal(allocation, "Invalid generic resource (gres) specification");
    const cpus =
      options.takes === "whole" ? node.cpus : cpusFor(counts[at] ?? 0, node, allocation, options);
    const place = hasChoice && at >= pinned.length ? undefined : node.place.place;
    return overlaps ? { place, cpus: 0, gpus: 0 } : { place, cpus, gpus };
  });
  const among = [...pinned, ...free].map(({ place: { place }, cpus, gpus }) => ({
    place,
    cpus,
    gpus,
  }));
  return { counts, claim: { wants, among }, warning };
}

/** A step inside another would wait for ever for the CPUs that the outer one has. */
function takesOf({ variables }: Allocation, { takes }: StepOptions): StepOptions["takes"] {
  return takes ?? (variables.SLURM_STEP_ID === undefined ? undefined : "overlap");
}

function candidatesOf(
  allocation: Allocation,
  { required, excluded, firstNode, nodes }: StepOptions,
) {
  const isCalled = (node: Node, name: string): boolean =>
    name === node.name || name === node.place.agent;
  const allowed = allocation.nodes
    .slice(firstNode)
    .filter((node) => !excluded.some((name) => isCalled(node, name)));
  const named = required.map((name) => allowed.find((node) => isCalled(node, name)));
  if (named.includes(undefined) || allowed.length === 0) throw refusal(allocation, NO_SUCH_NODES);
  const listed = allowed.filter((node) => named.includes(node));
  const wanted = nodes?.isTyped ? nodes.most : listed.length;
  // A list that is longer than the step is one to choose from.
  if (listed.length > wanted) return { pinned: [], free: listed };
  if (firstNode !== undefined && listed.length === 0) {
    return { pinned: [], free: allowed.slice(0, nodes?.isTyped ? nodes.most : undefined) };
  }
  const others = listed.length > 0 && listed.length === wanted ? [] : allowed;
  return { pinned: listed, free: others.filter((node) => !listed.includes(node)) };
}

function nodeCountOf({ nodes, tasks, tasksPerNode }: StepOptions, pinned: number, all: number) {
  const filled =
    tasks?.isTyped && tasksPerNode?.isTyped ? Math.ceil(tasks.value / tasksPerNode.value) : all;
  const wanted = nodes?.isTyped
    ? Math.max(nodes.value, Math.min(nodes.most, all))
    : Math.min(filled, all);
  if (!tasks?.isTyped || tasks.value >= wanted)
    return { count: Math.max(wanted, pinned), warning: undefined };
  if (tasks.value < pinned) {
    throw new Error(
      `Required nodelist includes more nodes than permitted by max-node count (${pinned} > ${tasks.value})`,
    );
  }
  const words = `can't run ${tasks.value} processes on ${wanted} nodes, setting nnodes to ${tasks.value}`;
  const isSurprise = nodes?.isTyped && tasks.value < nodes.value;
  return { count: tasks.value, warning: isSurprise ? `Warning: ${words}` : undefined };
}

/** Undefined if the ranks do not fit. */
function countsOn(nodes: readonly Node[], options: StepOptions): number[] | undefined {
  const { tasks, tasksPerNode, cpusPerTask = 1, overcommits } = options;
  const room = nodes.map(({ cpus }) => (overcommits ? Infinity : Math.floor(cpus / cpusPerTask)));
  const fits = (counts: number[]): boolean => counts.every((count, at) => count <= (room[at] ?? 0));
  const planned = nodes.map((node) => node.tasks);
  if (!tasks?.isTyped) {
    const each = tasksPerNode?.isTyped ? tasksPerNode.value : tasks || tasksPerNode ? undefined : 1;
    const counts = each === undefined ? planned : nodes.map(() => each);
    return fits(counts) ? counts : undefined;
  }
  const most = tasksPerNode?.isTyped ? tasksPerNode.value : Infinity;
  if (sum(planned) === tasks.value && most === Infinity && fits(planned)) return planned;
  // As evenly as the nodes allow.
  const counts = nodes.map(() => 0);
  for (let left = tasks.value, before = -1; left > 0 && left !== before; ) {
    before = left;
    for (const [at, count] of counts.entries()) {
      if (left === 0 || count >= Math.min(most, room[at] ?? 0, MAX_RANKS_PER_TASK + 1)) continue;
      counts[at] = count + 1;
      left -= 1;
    }
  }
  return sum(counts) === tasks.value && !counts.includes(0) ? counts : undefined;
}

function cpusFor(
  ranks: number,
  node: Node,
  { variables }: Allocation,
  options: StepOptions,
): number {
  const each = options.cpusPerTask ?? (Number(variables.SLURM_CPUS_PER_TASK) || 1);
  return Math.min(node.cpus, ranks * each);
}

function gpusOn(counts: readonly number[], at: number, { gpus }: StepOptions): number {
  if (gpus === undefined) return 0;
  if (gpus.per !== "step") return gpus.count * (gpus.per === "task" ? (counts[at] ?? 0) : 1);
  return Math.floor(gpus.count / counts.length) + (at < gpus.count % counts.length ? 1 : 0);
}

/** Numbers the ranks on the nodes that were granted, in the job's order of nodes. */
export function layoutOf(
  allocation: Allocation,
  options: StepOptions,
  { counts }: Shape,
  grants: readonly StepGrant[],
): NodeLayout[] {
  const overlaps = takesOf(allocation, options) === "overlap";
  const isExact = options.takes === "exact" || (options.cpusPerTask && options.takes !== "whole");
  const wantOn = new Map(grants.map(({ place }, at) => [place, at]));
  const layout = allocation.nodes.flatMap((node) => {
    const at = wantOn.get(node.place.place);
    if (at === undefined) return [];
    const count = counts[at] ?? 0;
    const firstGpus = Array.from(
      { length: gpusOn(counts, at, options) },
      (_, position) => position,
    );
    const gpus = options.gpus && (overlaps ? firstGpus : grants[at]?.gpus);
    const cpus = isExact ? cpusFor(count, node, allocation, options) : node.cpus;
    return { node, count, ranks: [] as number[], cpus, gpus };
  });
  for (let rank = 0, total = sum(counts); rank < total; ) {
    for (const { count, ranks } of layout) {
      const turn = options.isCyclic ? Math.min(ranks.length + 1, count) : count;
      while (ranks.length < turn) ranks.push(rank++);
    }
  }
  return layout;
}
