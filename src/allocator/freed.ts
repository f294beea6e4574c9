/**
 * The log of nodes that gained room, in that order. Each size of task reads it once, so cost
 * follows change. It is kept in columns, as most rows are passed over without a look at the node.
 */
import { partitionPoint } from "../protocol/collections.ts";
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
  }
  if (!node.isUsable) return;
  log.written = rowsWritten(state) + 1;
  write(log, log.nodes.length, log.written, node);
  if (log.nodes.length > 2 * state.nodes.size) compact(log);
}

/** Call it whenever what is free on the node has changed. */
export function logRoom(log: FreedLog, { row, free }: Node): void {
  if (row < 0) return;
  log.cpus[row] = free.cpus ?? 0;
  log.mem[row] = free.mem ?? 0;
}

function write(log: FreedLog, row: number, number: number, node: Node): void {
  node.row = row;
  log.numbers[row] = number;
  log.nodes[row] = node;
  logRoom(log, node);
}

function compact(log: FreedLog): void {
  let rows = 0;
  log.nodes.forEach((node, row) => {
    if (node !== null) write(log, rows++, log.numbers[row] as number, node);
  });
  for (const column of [log.numbers, log.nodes, log.cpus, log.mem]) column.length = rows;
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
  const [leastCpus, leastMem] = [wanted.cpus ?? 0, wanted.mem ?? 0];
  for (
    let row = partitionPoint(numbers, (number) => number <= seen);
    row < nodes.length;
    row += 1
  ) {
    if ((cpus[row] as number) < leastCpus || (mem[row] as number) < leastMem) continue;
    if (visit(nodes[row] as Node)) return numbers[row] as number;
  }
  return log.written;
}
