/** Where a task that a hold keeps waiting could borrow. Passes and `plan` both ask here. */
import { add, type Resources, SCALE } from "../../protocol/resources.ts";
import { keptWhileSuspended } from "../../protocol/slot.ts";
import { visitOpen } from "../fits.ts";
import { mayWait } from "../locality.ts";
import { capabilityLabel } from "../nodes.ts";
import type { Pass } from "../pass.ts";
import { placeOn } from "../placement.ts";
import type { Node, QueuedDemand } from "../state.ts";
import { keep, mayKeep, memoryFor } from "./keeping.ts";
import { accountOf, hasSpare, type Ledger, takeSpare } from "./ledger.ts";

/** In the cluster. Each is looked at in every pass. */
export const MAX_BORROWERS = 1024;
/** A node's borrowers, frozen or not, want at most this many times its CPUs. */
const MAX_TIMES_BORROWED = 4;
/** For a borrower that reserved no memory: what it is first allowed, and the least worth starting on. */
const FIRST_ALLOWANCE = 128 * SCALE;
const LEAST_ALLOWANCE = 64 * SCALE;

const LENDS = capabilityLabel("loans");

export interface LoanOpening {
  readonly node: Node;
  /** All that it would keep while frozen. */
  readonly kept: Resources;
}

/** CPUs that no borrower runs on come first. */
export function findLoan(
  ledger: Ledger,
  queued: QueuedDemand,
  mayFreezeOthers: boolean,
): LoanOpening | undefined {
  const { pass } = ledger;
  const cpus = queued.demand.resources.cpus ?? 0;
  const unheld = { ...pass, holdings: [] };
  let found: LoanOpening | undefined;
  const visit = (node: Node): boolean => {
    if (!lends(pass, node) || !hasSpare(ledger, queued.share.role, node, cpus)) return false;
    const { spare, inUse, wanted } = accountOf(ledger, node);
    const isIdle = spare - inUse >= cpus;
    if (!isIdle && (found !== undefined || !mayFreezeOthers)) return false;
    if (wanted + cpus > MAX_TIMES_BORROWED * (node.total.cpus ?? 0)) return false;
    if (typeof placeOn(unheld, queued, node, 1) === "string") return false;
    const kept = keptOn(ledger, queued, node);
    if (kept !== undefined) found = { node, kept };
    return kept !== undefined && isIdle;
  };
  // A loan ties it to its node, so it takes none where it would rather not be.
  visitOpen(pass.state, (mayWait(pass, queued) && queued.preferred) || queued.fit, visit);
  return found;
}

/** A frozen borrower cannot move, so none starts where it might never be thawed. */
export function lends({ holdings }: Pass, node: Node): boolean {
  if (node.can[LENDS] !== "true" || node.closing !== undefined) return false;
  // Such a hold is an application's, whose services may never end.
  return !holdings.some(({ queued, sites }) => queued.demand.choice && sites.has(node));
}

function keptOn(
  ledger: Ledger,
  { demand, share }: QueuedDemand,
  node: Node,
): Resources | undefined {
  const keeper = { role: share.role, node, hasStarted: false };
  const reserved = keptWhileSuspended(demand.resources);
  if (reserved.mem || !node.total.mem)
    return mayKeep(ledger, keeper, reserved) ? reserved : undefined;
  if (!mayKeep(ledger, keeper, add(reserved, { mem: LEAST_ALLOWANCE }))) return undefined;
  return add(reserved, { mem: memoryFor(ledger, keeper, reserved, FIRST_ALLOWANCE) });
}

export function takeOpening(ledger: Ledger, queued: QueuedDemand, opening: LoanOpening): void {
  const cpus = queued.demand.resources.cpus ?? 0;
  takeSpare(ledger, queued.share.role, opening.node, cpus);
  accountOf(ledger, opening.node).wanted += cpus;
  keep(ledger, opening.node, opening.kept);
}
