/** A node that will be drained at a set time takes only tasks whose time limits end by then. */
import { formatDuration } from "../protocol/time.ts";
import type { Reason } from "../protocol/views.ts";
import { markFreed } from "./nodes.ts";
import { type Allocator, durationOf, type Node, type QueuedDemand } from "./state.ts";

/** Infinity takes a time back. */
export function setClosing(state: Allocator, node: Node, atMs: number, nowMs: number): void {
  if (atMs === (node.closing?.atMs ?? Infinity)) return;
  state.clock ??= { nowMs };
  node.closing = atMs === Infinity ? undefined : { atMs, clock: state.clock };
  state.nodesVersion += 1;
  markFreed(state, node);
}

/** The last moment at which such a task may start there. */
export function lastStartMs({ closing }: Node, durationMs: number): number {
  return closing === undefined ? Infinity : closing.atMs - durationMs;
}

/** As of the latest pass. */
export function closesTooSoon(node: Node, queued: QueuedDemand): boolean {
  const { closing } = node;
  return closing !== undefined && closing.clock.nowMs > lastStartMs(node, durationOf(queued));
}

/** Until when all of these nodes stay open to the demand. */
export function openUntilMs(state: Allocator, nodes: Iterable<Node>, queued: QueuedDemand): number {
  if (state.clock === undefined) return Infinity;
  let untilMs = Infinity;
  for (const node of nodes) untilMs = Math.min(untilMs, lastStartMs(node, durationOf(queued)));
  return untilMs;
}

/** `nodes` could run it, but for their drains. */
export function describeClosing(queued: QueuedDemand, nodes: readonly Node[]): Reason {
  const last = nodes.reduce((a, b) => (lastStartMs(b, 0) > lastStartMs(a, 0) ? b : a));
  const leftMs = lastStartMs(last, 0) - (last.closing?.clock.nowMs ?? 0);
  const left = formatDuration(Math.max(0, Math.floor(leftMs / 1000) * 1000));
  const others = nodes.length > 1 ? `, and ${nodes.length - 1} more by then` : "";
  const limitMs = durationOf(queued);
  const limit =
    limitMs === Infinity ? "it has no time limit" : `its time limit is ${formatDuration(limitMs)}`;
  return {
    code: "drain",
    message: `agent ${last.name} will be drained in ${left}${others}, and ${limit}: only a task that will end in time starts there`,
  };
}
