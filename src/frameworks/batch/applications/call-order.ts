/** Orders in which to pack instances, so that those that talk most end up side by side. */
import type { Layout, Part } from "../../../protocol/applications.ts";
import { ensure } from "../../../protocol/collections.ts";

/** Orders that are tried, each from another component. */
const MAX_ORDERS = 8;
/** Sums of weights that differ by less than this are equal. */
export const EPSILON = 1e-9;

export interface Item {
  readonly part: Part;
  readonly index: number;
}

/** For each component, the weight between one of its instances and one of each neighbour's. */
type Graph = ReadonlyMap<string, ReadonlyMap<string, number>>;

export function itemsOf(parts: readonly Part[]): Item[] {
  return parts.flatMap((part) => part.indices.map((index) => ({ part, index })));
}

function countsOf({ parts, placed }: Layout): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { component } of [...itemsOf(parts).map(({ part }) => part), ...placed]) {
    counts.set(component, (counts.get(component) ?? 0) + 1);
  }
  return counts;
}

/** A call's traffic is taken to spread evenly over all pairs of caller and callee. */
export function graphOf(layout: Layout): Graph {
  const counts = countsOf(layout);
  const graph = new Map<string, Map<string, number>>();
  const heaviest = Math.max(EPSILON, ...layout.calls.map(({ weight }) => weight));
  for (const { from, to, weight } of layout.calls) {
    const pairs = (counts.get(from) ?? 0) * (counts.get(to) ?? 0);
    if (pairs === 0) continue;
    const link = (one: string, other: string): void => {
      const neighbours = ensure(graph, one, () => new Map<string, number>());
      neighbours.set(other, (neighbours.get(other) ?? 0) + weight / heaviest / pairs);
    };
    link(from, to);
    if (from !== to) link(to, from);
  }
  return graph;
}

/**
 * Each order starts at one of the least connected components, which are the ends of a chain, and
 * goes on with the instance that leaves the least weight between those taken and the rest.
 */
export function callOrders(layout: Layout, graph: Graph): Item[][] {
  const counts = countsOf(layout);
  const degrees = new Map<string, number>();
  for (const [component, neighbours] of graph) {
    let degree = 0;
    for (const [other, weight] of neighbours) degree += weight * (counts.get(other) ?? 0);
    degrees.set(component, degree);
  }
  const degreeOf = ({ component }: Part): number => degrees.get(component) ?? 0;
  const starts = layout.parts.toSorted((a, b) => degreeOf(a) - degreeOf(b));
  return starts.slice(0, MAX_ORDERS).map((start) => {
    const attached = new Map<string, number>();
    const attach = (component: string): void => {
      for (const [other, weight] of graph.get(component) ?? []) {
        attached.set(other, (attached.get(other) ?? 0) + weight);
      }
    };
    for (const { component } of layout.placed) attach(component);
    const left = new Map(layout.parts.map((part) => [part, [...part.indices]]));
    const order: Item[] = [];
    for (let part: Part | undefined = start; part; part = nextPart(left, attached, degreeOf)) {
      const indices = left.get(part) as number[];
      order.push({ part, index: indices.shift() as number });
      if (indices.length === 0) left.delete(part);
      attach(part.component);
    }
    return order;
  });
}

/** One that is joined to those taken goes before one that is not. */
function nextPart(
  left: ReadonlyMap<Part, unknown>,
  attached: ReadonlyMap<string, number>,
  degreeOf: (part: Part) => number,
): Part | undefined {
  const parts = [...left.keys()];
  const joined = parts.filter(({ component }) => attached.has(component));
  const gainOf = (part: Part): number => 2 * (attached.get(part.component) ?? 0) - degreeOf(part);
  let best: Part | undefined;
  for (const part of joined.length > 0 ? joined : parts) {
    if (best === undefined || gainOf(part) > gainOf(best) + EPSILON) best = part;
  }
  return best;
}

/** The weight that stays within agents, given each agent's instances by component. */
export function weightWithin(graph: Graph, agents: Iterable<ReadonlyMap<string, number>>): number {
  let within = 0;
  for (const instances of agents) {
    for (const [component, count] of instances) {
      for (const [other, weight] of graph.get(component) ?? []) {
        within += weight * count * (instances.get(other) ?? 0);
      }
    }
  }
  return within;
}
