/**
 * What a borrower keeps while it is frozen: its memory, and any named resource. It is never killed
 * for those, so it gets only what no hold and no guarantee will need.
 */
import { add, fits, isNone, type Resources, SCALE } from "../../protocol/resources.ts";
import { costTo, lendPastHolds, shadowOf } from "../holds.ts";
import { type Holding, roomOn } from "../pass.ts";
import { pastLimit } from "../roles.ts";
import { type Node, type Role, wantedBy } from "../state.ts";
import { type Ledger, noteKept } from "./ledger.ts";

export interface Keeper {
  readonly role: Role;
  readonly node: Node;
  /** It borrows already, so a hold that waits for borrowers to end gains by letting it go on. */
  readonly hasStarted: boolean;
}

export function mayKeep({ pass, unpromised }: Ledger, keeper: Keeper, more: Resources): boolean {
  if (isNone(more)) return true;
  const { role, node, hasStarted } = keeper;
  if (!fits(more, roomOn(pass, node, Infinity))) return false;
  for (const name in more) if ((more[name] ?? 0) > (unpromised[name] ?? Infinity)) return false;
  let used = role.used;
  for (const { queued } of pass.holdings)
    if (queued.share.role === role) used = add(used, wantedBy(queued));
  if (!isNone(pastLimit(role, more, used))) return false;
  return pass.holdings.every((holding: Holding) => {
    const cost = costTo(pass, holding, { node, resources: more, durationMs: Infinity });
    if (cost === 0) return true;
    const { surplus, awaitsBorrowers } = shadowOf(pass, holding);
    return cost <= surplus || (hasStarted && awaitsBorrowers);
  });
}

/** The most memory, up to `most` and in whole MiB, that it may keep beside `others`. */
export function memoryFor(ledger: Ledger, keeper: Keeper, others: Resources, most: number): number {
  const mayHave = (mib: number): boolean =>
    mayKeep(ledger, keeper, add(others, { mem: mib * SCALE }));
  let [low, high] = [0, Math.ceil(most / SCALE)];
  if (mayHave(high)) return high * SCALE;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (mayHave(middle)) low = middle;
    else high = middle - 1;
  }
  return low * SCALE;
}

/** Call it before the resources are booked. */
export function keep(ledger: Ledger, node: Node, more: Resources): void {
  if (isNone(more)) return;
  lendPastHolds(ledger.pass, { node, resources: more, durationMs: Infinity });
  noteKept(ledger, more);
}
