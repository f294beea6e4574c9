/** What `plan` and `why` say of borrowing. */
import type { Reason } from "../../protocol/views.ts";
import { isWaiting } from "../demands.ts";
import { visitOpen } from "../fits.ts";
import { ranMs } from "../grants.ts";
import { earmark, type Pass } from "../pass.ts";
import type { Placement } from "../placement.ts";
import type { Node, QueuedDemand } from "../state.ts";
import { borrowedBy, cpusOf, mayBorrow } from "./borrowers.ts";
import { accountOf, openLedger, takeSpare } from "./ledger.ts";
import { findLoan, lends, MAX_BORROWERS, takeOpening } from "./openings.ts";
import { findsIdleCpus, isYoung } from "./settle.ts";

/** For a demand that is not yet stated: the nodes on which up to `tasks` would borrow, beside `found`. */
export function planLoans(
  pass: Pass,
  queued: QueuedDemand,
  tasks: number,
  found: readonly Placement[],
): Node[] {
  const { state, nowMs } = pass;
  if (tasks <= 0 || !mayBorrow(state, queued) || isWaiting(state, queued)) return [];
  const ledger = openLedger(pass);
  for (const grant of state.borrowers) {
    if (!isYoung(grant, nowMs)) continue;
    takeSpare(ledger, grant.share.role, grant.node, cpusOf(grant));
    accountOf(ledger, grant.node).inUse -= cpusOf(grant);
  }
  for (const { node, resources } of found)
    takeSpare(ledger, queued.share.role, node, resources.cpus ?? 0);
  const nodes: Node[] = [];
  while (nodes.length < Math.min(tasks, MAX_BORROWERS - state.borrowers.size)) {
    const opening = findLoan(ledger, queued, nodes.length === 0);
    if (opening === undefined) break;
    takeOpening(ledger, queued, opening);
    earmark(pass, { queued: null, node: opening.node, resources: opening.kept });
    nodes.push(opening.node);
  }
  return nodes;
}

export function describeLoans(tasks: number): Reason {
  const who = tasks === 1 ? "1 task" : `${tasks} tasks`;
  const message = `${who} would borrow CPUs that are held for other work, and be frozen when those are needed`;
  return { code: "borrows", message };
}

/** For a demand that a hold keeps waiting. Nothing, if it is of a kind that never borrows. */
export function whyNoLoan(pass: Pass, queued: QueuedDemand): Reason[] {
  if (!mayBorrow(pass.state, queued)) return [];
  const message = `cannot borrow the held CPUs now: ${causeOf(pass, queued)}`;
  return [{ code: "cannot-borrow", message }];
}

function causeOf(pass: Pass, queued: QueuedDemand): string {
  const { state } = pass;
  if (!visitOpen(state, queued.fit, (node) => lends(pass, node)))
    return "they are held for an application, or their agent is too old to lend or is to be drained";
  if (!findsIdleCpus(state, queued)) return "other tasks have borrowed them";
  if (state.borrowers.size >= MAX_BORROWERS) return `the cluster has ${MAX_BORROWERS} borrowers`;
  return "frozen, it would keep memory that a held job or a guarantee needs";
}

/** Those with borrowers that would be frozen, were these tasks to start. */
export function jobsFrozenBy({ nowMs }: Pass, placements: readonly Placement[]): string[] {
  return placements.flatMap(({ node, resources }) => {
    const idle = (node.free.cpus ?? 0) - (borrowedBy(node.grants).cpus ?? 0);
    let missing = (resources.cpus ?? 0) - idle;
    const running = node.grants.filter(({ borrowing, slot }) => borrowing && !slot?.suspended);
    const jobs: string[] = [];
    for (const grant of running.sort((a, b) => ranMs(b, nowMs) - ranMs(a, nowMs))) {
      if (missing > 0 && grant.slot?.job) jobs.push(grant.slot.job);
      missing -= cpusOf(grant);
    }
    return jobs;
  });
}
