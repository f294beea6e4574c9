/** When frameworks prefer the same agents and not all can have them, lots decide who does. */
import { preferenceKey } from "./demands.ts";
import { matches, tasksIn, visitOpen } from "./fits.ts";
import type { Pass } from "./pass.ts";
import type { Allocator, Fit, Node, QueuedDemand, Role, Share } from "./state.ts";

/** Tells the nodes whose next place the demand loses; undefined if there is no contest. */
export function losesLottery(
  pass: Pass,
  queued: QueuedDemand,
  preferred: Fit,
): ((node: Node) => boolean) | undefined {
  const { state, lots } = pass;
  const rivals = new Set<Share>();
  let wanted = 0;
  for (const { queue, tasks } of state.byPreference.get(preferenceKey(queued)) ?? []) {
    rivals.add(queue.share);
    wanted += tasks;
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
  const sharesOf = new Map<Role, number>();
  for (const { role } of rivals) sharesOf.set(role, (sharesOf.get(role) ?? 0) + 1);
  const tickets = rivals.map(({ role }) => role.settings.weight / (sharesOf.get(role) ?? 1));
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
