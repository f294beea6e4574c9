/** When frameworks prefer the same agents and not all can have them, lots decide who does. */
import { preferenceKey } from "./demands.ts";
import { matches, tasksIn, visitOpen } from "./fits.ts";
import type { Pass } from "./pass.ts";
import {
  type Allocator,
  type Fit,
  type Node,
  type QueuedDemand,
  type Share,
  waitingTasks,
} from "./state.ts";

/** Of each rival's shape, when adding up how many tasks want the agents. */
const MAX_ENTRIES_COUNTED = 64;

/** Tells the nodes whose next place the demand loses; undefined if there is no contest. */
export function losesLottery(
  pass: Pass,
  queued: QueuedDemand,
  preferred: Fit,
): ((node: Node) => boolean) | undefined {
  const { state, lots } = pass;
  const rivals = new Set<Share>();
  let wanted = 0;
  for (const { demands } of state.byPreference.get(preferenceKey(queued)) ?? []) {
    for (const rival of demands.slice(0, MAX_ENTRIES_COUNTED)) {
      rivals.add(rival.share);
      wanted += waitingTasks(rival);
    }
  }
  if (rivals.size < 2) return undefined;
  visitOpen(state, preferred, (node) => {
    wanted -= tasksIn(queued, node, node.free);
    return wanted <= 0;
  });
  if (wanted <= 0) return undefined;
  return (node) => {
    if (!matches(node, preferred.require)) return false;
    let winner = lots.get(node);
    if (winner === undefined || !rivals.has(winner)) {
      winner = draw(state, [...rivals]);
      lots.set(node, winner);
    }
    return winner !== queued.share;
  };
}

/** The node's place is taken, so the next one is drawn afresh. */
export function advanceLottery(pass: Pass, node: Node): void {
  pass.lots.delete(node);
}

/** A role's weight is split between its frameworks. */
function draw(state: Allocator, rivals: readonly Share[]): Share {
  const tickets = rivals.map(
    ({ role }) => role.settings.weight / rivals.filter((other) => other.role === role).length,
  );
  let pick = nextRandom(state) * tickets.reduce((sum, count) => sum + count);
  const winner = rivals.find((_, i) => {
    pick -= tickets[i] ?? 0;
    return pick < 0;
  });
  return winner ?? (rivals.at(-1) as Share);
}

/** A counter put through an integer hash, in [0, 1). */
function nextRandom(state: Allocator): number {
  state.lotteryState = (state.lotteryState + 0x9e3779b9) | 0;
  let bits = state.lotteryState;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}
