/** allot's offers and resources, in Mesos's words. */
import * as z from "zod";
import type { Offer } from "../../protocol/demand.ts";
import { type Quantities, toQuantities } from "../../protocol/resources.ts";
import { can, type FrameworkInfo, type Resource } from "./messages.ts";

/** Many frameworks decline an offer with no disk. Unless an agent declares some, it is not counted. */
const NOMINAL_DISK_MB = 100_000;
/** Where Mesos agents listen. Clients need an address in an offer, but nothing answers there. */
const AGENT_PORT = 5051;
const ipSchema = z.union([z.ipv4(), z.ipv6()]);

function rangesOf(ports: readonly number[]): { begin: number; end: number }[] {
  const ranges: { begin: number; end: number }[] = [];
  for (const port of ports.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.end === port - 1) last.end = port;
    else ranges.push({ begin: port, end: port });
  }
  return ranges;
}

export function toResources(quantities: Quantities, ports: readonly number[] = []): Resource[] {
  const scalars = Object.entries(quantities).map(([name, value]) => ({
    name,
    type: "SCALAR",
    scalar: { value },
  }));
  if (ports.length === 0) return scalars;
  return [...scalars, { name: "ports", type: "RANGES", ranges: { range: rangesOf(ports) } }];
}

export function toAttributes(attributes: Readonly<Record<string, string>>): object[] {
  return Object.entries(attributes).map(([name, value]) => ({
    name,
    type: "TEXT",
    text: { value },
  }));
}

/** A demand's id is its role. */
export function toOffer(info: FrameworkInfo, offer: Offer): object {
  const allocation = can(info, "MULTI_ROLE") && { allocation_info: { role: offer.demand } };
  const unreserved = !can(info, "RESERVATION_REFINEMENT") && { role: "*" };
  const quantities = { disk: NOMINAL_DISK_MB, ...toQuantities(offer.resources) };
  const address = {
    hostname: offer.host,
    ip: ipSchema.safeParse(offer.host).success ? offer.host : "127.0.0.1",
    port: AGENT_PORT,
  };
  return {
    id: { value: offer.id },
    framework_id: info.id,
    agent_id: { value: offer.agentId },
    hostname: offer.host,
    resources: toResources(quantities, offer.ports).map((resource) => ({
      ...resource,
      ...unreserved,
      ...allocation,
    })),
    attributes: toAttributes(offer.attributes),
    url: { scheme: "http", address, path: "/" },
    ...allocation,
  };
}
