/** The master's side of borrowers' slots. Who borrows, and when, is decided in allocator/loans. */
import { changeSlot } from "../../allocator/grants.ts";
import { demandOf, queueBorrower } from "../../allocator/loans/borrowers.ts";
import type { Grant, QueuedDemand } from "../../allocator/state.ts";
import type { Loan } from "../../protocol/loans.ts";
import type { AgentMessage, Of } from "../../protocol/messages.ts";
import { outgrownChange } from "../../statecharts/slot.ts";
import type { Turn } from "../turn.ts";
import { type Agent, type Lead, type Offer, tellAgent } from "./lead.ts";

/**
 * Time for a scheduler to state all its demands again. A borrower's age is cut by as much, as
 * theirs is by the way that they travel, and by the difference between two machines' clocks.
 */
const REJOIN_MS = 5000;

/** For the slots that are made on those of the offers that are loans. */
export function loansOn(turn: Turn, offers: Iterable<Offer>): Map<Offer, Loan> {
  const loans = [...offers].filter(({ grant }) => grant.borrowing !== null);
  return new Map(loans.map((offer) => [offer, loanOn(turn, offer.grant)]));
}

/** The new slot takes the place in the queue that its task had. */
export function keepPlace({ allocator }: Lead, { agent, grant }: Offer, key: string): void {
  const queued = grant.queued as QueuedDemand;
  queueBorrower(allocator, agent.slots.get(key) as Grant, queued.submittedMs, queued);
}

function loanOn({ nowMs, wallMs }: Turn, { queued, held }: Grant): Loan {
  const { demand, submittedMs, deadlineMs } = queued as QueuedDemand;
  const { user, order, priority } = demand;
  const submittedAt = Math.round(wallMs - (nowMs - submittedMs));
  const deferralMs = Math.max(0, deadlineMs - submittedMs);
  const allowance = demand.resources.mem ? undefined : held.mem;
  return { turn: 0, allowance, place: { submittedAt, deferralMs, user, order, priority } };
}

/**
 * A scheduler asks about its attempts once it has read its journal. Were a borrower queued before
 * that, it would find no hold in its way, and keep the CPUs that it had only borrowed.
 */
export function expectDemands(turn: Turn, lead: Lead, agent: Agent, framework: string): void {
  const { allocator } = lead;
  if (allocator.borrowers.size === 0) return;
  for (const grant of agent.slots.values()) {
    const { borrowing, slot } = grant;
    if (!borrowing || slot?.framework !== framework || demandOf(allocator, grant)) continue;
    const ageMs = Math.max(0, turn.wallMs - (slot.loan as Loan).place.submittedAt - REJOIN_MS);
    borrowing.rejoining = { atMs: turn.nowMs + REJOIN_MS, submittedMs: turn.nowMs - ageMs };
    allocator.isDirty = true;
  }
}

/** The scheduler has gone, and its demands with it. */
export function forgetDemandsExpected({ allocator }: Lead, framework: string): void {
  for (const { borrowing, share } of allocator.borrowers)
    if (borrowing && share.framework === framework) borrowing.rejoining = null;
}

export function noteOutgrown(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  report: Of<AgentMessage, "outgrown">,
): void {
  const grant = agent.slots.get(report.slot);
  const change = grant?.slot && outgrownChange(grant.slot, report);
  if (grant && change) changeSlot(lead.allocator, grant, change, turn.nowMs);
}

/** For a drain: no hold waits for the agent now, and no turn in the queue would come there. */
export function endLoans(turn: Turn, lead: Lead, agent: Agent): void {
  for (const [key, grant] of agent.slots) {
    if (grant.borrowing === null) continue;
    changeSlot(lead.allocator, grant, { loan: undefined }, turn.nowMs);
    // One that is frozen hears of it when it is resumed, as any suspended task is.
    if (!grant.slot?.suspended) tellAgent(lead, agent, { type: "resume", slot: key });
  }
}
