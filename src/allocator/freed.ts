/**
 * The log of nodes that gained room, in that order. Each size of task reads it once, so cost
 * follows change. It is kept in columns, as most rows are passed over without a look at the node.
 */
import type { Resources } from "../protocol/resources.ts";
import type { Allocator, FreedLog, Node } from "./state.ts";

export function logOf({ freed }: Allocator, node: Node): FreedLog {
  return node.gpus.length > 0 ? freed.withGpus : freed.plain;
}

export function rowsWritten({ freed }: Allocator): number {
  return Math.max(freed.plain.written, freed.withGpus.written);
}

/** Moves the node to the end, or out if it is unusable. */
export function logFreed(state: Allocator, node: Node): void {
  const log = logOf(state, node);
  if (node.row >= 0) {
    log.nodes[node.row] = null;
    log.cpus[node.row] = -1;
    log.mem[node.row] = -1;
    node.row = -1;
    log.size -= 1;
  }
  if (!node.isUsable) return;
  log.written = rowsWritten(state) + 1;
  log.size += 1;
  node.row = log.nodes.push(node) - 1;
  log.numbers.push(log.written);
  logRoom(log, node);
  if (log.nodes.length > 2 * log.size) compact(log);
}

/** Call it whenever what is free on the node has changed. */
export function logRoom(log: FreedLog, { row, free, gpus }: Node): void {
  if (row < 0) return;
  log.cpus[row] = free.cpus ?? 0;
  log.mem[row] = free.mem ?? 0;
  if (gpus.length > 0) log.gpus[row] = free.gpus ?? 0;
}

function compact(log: FreedLog): void {
  let rows = 0;
  const { nodes, numbers, cpus, mem, gpus } = log;
  const columns = gpus.length > 0 ? [numbers, cpus, mem, gpus] : [numbers, cpus, mem];
  nodes.forEach((node, row) => {
    if (node === null) return;
    for (const column of columns) column[rows] = column[row] as number;
    nodes[rows] = node;
    node.row = rows++;
  });
  for (const column of [nodes, ...columns]) column.length = rows;
}

/** Primes above the most rows that a log has, so that a sample meets no row twice. */
const STRIDES = [1_000_003, 1_299_709, 1_618_033, 2_750_159, 3_497_861, 4_256_233, 5_800_079];

/** Looks at so many rows, scattered by `seed`, and visits those that have the sums of `wanted`. */
export function sampleFreed(
  { nodes, cpus, mem, gpus }: FreedLog,
  rows: number,
  seed: number,
  wanted: Resources,
  visit: (node: Node) => boolean,
): void {
  const [leastCpus, leastMem, leastGpus] = [wanted.cpus ?? 0, wanted.mem ?? 0, wanted.gpus ?? 0];
  const stride = STRIDES[seed % STRIDES.length] as number;
  let row = Math.imul(seed, 0x9e3779b1) >>> 8;
  for (let left = Math.min(rows, nodes.length); left > 0; left--) {
    row = (row + stride) % nodes.length;
    if ((cpus[row] as number) < leastCpus || (mem[row] as number) < leastMem) continue;
    if ((gpus[row] as number) >= leastGpus && visit(nodes[row] as Node)) return;
  }
}

/** Each row has a number of its own, so it is among the last `written - seen`. */
function firstRowAfter({ numbers, written }: FreedLog, seen: number): number {
  let low = Math.max(0, numbers.length - (written - seen));
  let high = numbers.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((numbers[middle] as number) <= seen) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Visits the nodes logged after `seen` that have the CPUs and memory of `wanted`, until `visit`
 * returns true. Returns how far it has read.
 */
export function readFreed(
  log: FreedLog,
  seen: number,
  wanted: Resources,
  visit: (node: Node) => boolean,
): number {
  if (seen >= log.written) return seen;
  const { numbers, nodes, cpus, mem } = log;
  const leastCpus = wanted.cpus ?? 0;
  const leastMem = wanted.mem ?? 0;
  for (let row = firstRowAfter(log, seen); row < nodes.length; row += 1) {
    if ((cpus[row] as number) < leastCpus || (mem[row] as number) < leastMem) continue;
    if (visit(nodes[row] as Node)) return numbers[row] as number;
  }
  return log.written;
}
