/**
 * A proposal is a demand together with its accept, made in advance for one agent. The demand takes
 * its turn in the next pass like any other, so a proposal wins nothing but a round trip.
 */
import { setCount } from "../../allocator/demands.ts";
import type { Offer } from "../../protocol/demand.ts";
import type { FrameworkMessage, Of } from "../../protocol/messages.ts";
import { type Framework, type Lead, tellFramework } from "./lead.ts";

/** Its demand stays, and gets offers as usual. */
export function missProposal(lead: Lead, framework: Framework): void {
  const proposal = lead.proposals.get(framework);
  if (proposal === undefined) return;
  lead.proposals.delete(framework);
  const { demand, task } = proposal;
  tellFramework(lead, framework, { type: "missed", demand: demand.id, task: task.id });
}

/**
 * Takes the offer that was foreseen out of `groups`, the framework's offers of this pass by demand,
 * and returns its accept.
 */
export function matchProposal(
  lead: Lead,
  framework: Framework,
  groups: Offer[][],
): Of<FrameworkMessage, "accept"> | undefined {
  const proposal = lead.proposals.get(framework);
  if (proposal === undefined) return undefined;
  const { demand, agent, program, task } = proposal;
  const at = groups.findIndex(([first]) => first?.demand === demand.id);
  const [offer, another] = groups[at] ?? [];
  if (offer?.agentId !== agent || another !== undefined) return undefined;
  groups.splice(at, 1);
  lead.proposals.delete(framework);
  setCount(lead.allocator, framework.id, demand.id, demand.count - 1);
  const slot = { id: task.id, offer: offer.id, resources: demand.resources, task };
  return { type: "accept", launches: [{ program, slots: [slot] }] };
}
