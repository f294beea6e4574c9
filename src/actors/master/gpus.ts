/** Gives the slots of an accept their devices, out of those that their offers hold. */
import { gpusIn } from "../../allocator/gpus/devices.ts";
import { capabilityLabel } from "../../allocator/nodes.ts";
import { tooOldTo } from "../../protocol/capabilities.ts";
import { ensure } from "../../protocol/collections.ts";
import { fitsOn, hasShare, takeGpus, tightestGpus } from "../../protocol/gpu-room.ts";
import type { Launch } from "../../protocol/messages.ts";
import { describeAmount, type Resources } from "../../protocol/resources.ts";
import type { Update } from "../../protocol/slot.ts";
import type { Offer } from "./lead.ts";

/** Fills `chosen` by slot id, or says why it cannot. */
export function chooseGpus(
  slots: Launch["slots"],
  offers: ReadonlyMap<string, Offer>,
  bookingOf: (offer: Offer) => Resources,
  chosen: Map<string, number[]>,
): Omit<Update, "task"> | undefined {
  const wanting = slots.filter(({ resources }) => resources.gpus);
  if (wanting.length === 0) return undefined;
  const left = new Map<Offer, number[]>();
  const amountOf = (slot: Launch["slots"][number]): number => slot.resources.gpus ?? 0;
  for (const slot of wanting.sort((a, b) => amountOf(b) - amountOf(a))) {
    const offer = offers.get(slot.offer) as Offer;
    const { node } = offer.grant;
    if (hasShare(slot.resources) && node.can[capabilityLabel("gpus")] !== "true") {
      const message = `agent ${node.name} is ${tooOldTo(["gpus"])}`;
      return { state: "failed", reason: "invalid", message };
    }
    const free = ensure(left, offer, () => gpusIn(node, bookingOf(offer)));
    const amount = amountOf(slot);
    const positions = slot.gpus ?? tightestGpus(free, amount);
    if (positions === undefined || !fitsOn(free, amount, positions)) {
      const message = `task ${slot.id} asks for ${describeAmount("gpus", amount)}, for which the devices of its offer have no room`;
      return { state: "failed", reason: "exceeds-offer", message };
    }
    takeGpus(free, amount, positions);
    chosen.set(slot.id, positions);
  }
  return undefined;
}
