/** What each node has, and what is lent. */

import { OWN_CAPABILITIES, reaches } from "../protocol/capabilities.ts";
import { featureLabel } from "../protocol/demand.ts";
import { gpusOf } from "../protocol/gpus.ts";
import type { AgentInfo } from "../protocol/messages.ts";
import { add, excess, least, NONE, type Resources, subtract } from "../protocol/resources.ts";
import { logFreed } from "./freed.ts";
import { devicesOf, stockOf } from "./gpus/devices.ts";
import type { Allocator, Node } from "./state.ts";

/** What an agent and its executor have stated. Undefined for all that this release can do. */
type Stated = Partial<Record<"agent" | "executor", readonly string[] | undefined>>;

/** Its value on a node is `true`, or else which of the two is too old: `agent` or `executor`. */
export function capabilityLabel(name: string): string {
  return `allot/can/${name}`;
}

function capabilityLabels(can: Stated): Node["can"] {
  const labels = OWN_CAPABILITIES.filter((name) => reaches(name, "agent")).map((name) => {
    const old = (["agent", "executor"] as const).find(
      (peer) => reaches(name, peer) && can[peer]?.includes(name) === false,
    );
    return [capabilityLabel(name), old ?? "true"];
  });
  return Object.fromEntries(labels);
}

const ALL_CAPABILITIES = capabilityLabels({});
const NO_LANES: Node["lanes"] = [];
const NO_IMAGES: readonly string[] = [];

/** It starts unusable. */
export function addNode(state: Allocator, id: string, info: AgentInfo, can: Stated = {}): Node {
  const gpus = devicesOf(gpusOf(info));
  const stock = stockOf(info.resources, gpus);
  let ceiling = stock;
  const lanes = info.lanes
    .toSorted((a, b) => a.maxDurationMs - b.maxDurationMs)
    .map(({ maxDurationMs, resources }) => {
      ceiling = excess(ceiling, resources);
      return { maxDurationMs, ceiling, used: NONE };
    });
  const attributes = Object.assign({}, info.attributes, { name: info.name });
  const features = (info.features ?? []).map((feature) => [featureLabel(feature), "true"]);
  const node: Node = {
    id,
    name: info.name,
    host: info.host,
    attributes,
    labels: Object.assign({}, attributes, Object.fromEntries(features)),
    can: can.agent || can.executor ? capabilityLabels(can) : ALL_CAPABILITIES,
    images: NO_IMAGES,
    load: undefined,
    total: info.resources,
    gpus,
    stock,
    lanes: lanes.length > 0 ? lanes : NO_LANES,
    grants: [],
    used: NONE,
    free: stock,
    leaving: NONE,
    isUsable: false,
    problem: null,
    row: -1,
    worth: null,
  };
  state.nodes.set(id, node);
  state.total = add(state.total, node.total);
  return node;
}

/** Its grants must have been released. */
export function removeNode(state: Allocator, node: Node): void {
  setUsable(state, node, false);
  setImages(state, node, []);
  state.nodes.delete(node.id);
  state.total = subtract(state.total, node.total);
}

export function setUsable(state: Allocator, node: Node, isUsable: boolean): void {
  if (node.isUsable === isUsable) return;
  node.isUsable = isUsable;
  state.nodesVersion += 1;
  markFreed(state, node);
}

export function imageLabel(digest: string): string {
  return `allot/image/${digest}`;
}

export function setImages(state: Allocator, node: Node, digests: readonly string[]): void {
  const count = (digest: string, change: number): void => {
    const holders = (state.imageHolders.get(digest) ?? 0) + change;
    if (holders > 0) state.imageHolders.set(digest, holders);
    else state.imageHolders.delete(digest);
    if (change > 0) node.labels[imageLabel(digest)] = "true";
    else delete node.labels[imageLabel(digest)];
  };
  for (const digest of node.images) count(digest, -1);
  for (const digest of digests) count(digest, 1);
  node.images = digests;
  markFreed(state, node);
}

/** Only nodes that gained room are looked at again, so cost follows change. */
export function markFreed(state: Allocator, node: Node): void {
  state.isDirty = true;
  logFreed(state, node);
}

/** Of `room`, what the node's lanes leave to a task of this duration. */
export function outsideLanes(node: Node, room: Resources, durationMs: number): Resources {
  for (const lane of node.lanes) {
    if (durationMs > lane.maxDurationMs) room = least(room, excess(lane.ceiling, lane.used));
  }
  return room;
}

/** The most that tasks of this duration could ever have there. */
export function ceilingFor(node: Node, durationMs: number): Resources {
  return node.lanes.findLast((lane) => durationMs > lane.maxDurationMs)?.ceiling ?? node.stock;
}
