/** What to remove so that users' data fits a budget. */
import { append } from "../../protocol/collections.ts";

export interface Holding {
  readonly user: string | number;
  readonly bytes: number;
}

/**
 * Takes from whoever has most at each step, until `excessBytes` are gone. A user's holdings go in
 * the order given, and `totals` also counts those that may not go.
 */
export function takeFromLargest<Each extends Holding>(
  holdings: readonly Each[],
  totals: ReadonlyMap<Holding["user"], number>,
  excessBytes: number,
): Each[] {
  const byUser = new Map<Holding["user"], Each[]>();
  for (const holding of holdings) append(byUser, holding.user, holding);
  // Each is ranked by what its user still has when its turn comes.
  const ranked = [...byUser].flatMap(([user, own]) => {
    let left = totals.get(user) ?? 0;
    return own.map((holding) => {
      left -= holding.bytes;
      return { holding, has: left + holding.bytes };
    });
  });
  const taken: Each[] = [];
  for (const { holding } of ranked.sort((a, b) => b.has - a.has)) {
    if (excessBytes <= 0) break;
    excessBytes -= holding.bytes;
    taken.push(holding);
  }
  return taken;
}

export function totalsOf(holdings: readonly Holding[]): Map<Holding["user"], number> {
  const totals = new Map<Holding["user"], number>();
  for (const { user, bytes } of holdings) totals.set(user, (totals.get(user) ?? 0) + bytes);
  return totals;
}
