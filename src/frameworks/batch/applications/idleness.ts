/** How idle an offered agent is, and whether an instance fits in what is left of its offer. */

import type { Layout, Load, Part } from "../../../protocol/applications.ts";
import { meets } from "../../../protocol/attributes.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import { isModelOf, takeGpus, tightestGpus } from "../../../protocol/gpu-room.ts";
import { fits, type Resources, subtract } from "../../../protocol/resources.ts";

/** Traffic that counts as a full link: a gigabit a second. */
const FULL_LINK_BYTES_PER_SECOND = 125e6;
/** Parts are whole millionths, so that equal agents tie exactly. */
const WHOLE = 1e6;
/** Measurements count in steps of a tenth, so that jitter decides nothing. */
const STEPS = 10;

/** An offer, while instances are being put on it. */
export interface Site {
  readonly offer: Offer;
  readonly measured: number;
  free: Resources;
  /** By position. Undefined from an older master, which lends only whole GPUs of any model. */
  readonly gpus: number[] | undefined;
  ports: number;
  /** Shared by the agents of one host. */
  readonly takenPorts: Set<number>;
  /** The application's instances there, old and new, by component. */
  readonly instances: Map<string, number>;
}

export function sitesOf(offers: readonly Offer[], placed: Layout["placed"]): Site[] {
  const loads = new Map<string, Load[]>();
  const taken = new Map<string, Set<number>>();
  for (const { host, load, takenPorts = [] } of offers) {
    if (load !== undefined) append(loads, host, load);
    for (const port of takenPorts) ensure(taken, host, () => new Set()).add(port);
  }
  const sites = offers.map((offer) => ({
    offer,
    measured: measuredUse(loads.get(offer.host) ?? []),
    free: offer.resources,
    gpus: offer.gpus?.map(({ free }) => free),
    ports: offer.ports?.length ?? 0,
    takenPorts: ensure(taken, offer.host, () => new Set()),
    instances: new Map<string, number>(),
  }));
  const byName = new Map(sites.map((site) => [site.offer.agent, site.instances]));
  for (const { component, agent } of placed) {
    const instances = byName.get(agent);
    instances?.set(component, (instances.get(component) ?? 0) + 1);
  }
  return sites;
}

/** Agents on one host measure the same machine at different moments, so they share their mean. */
function measuredUse(loads: readonly Load[]): number {
  const part = (of: (load: Load) => number): number => {
    const mean = loads.reduce((sum, load) => sum + of(load), 0) / Math.max(1, loads.length);
    return Math.round(Math.min(1, mean) * STEPS) * (WHOLE / STEPS);
  };
  return (
    part(({ cpus }) => cpus) +
    part(({ mem }) => mem) +
    part(({ networkBytesPerSecond }) => networkBytesPerSecond / FULL_LINK_BYTES_PER_SECOND)
  );
}

/** The sum of five parts: CPUs and memory allocated, and CPUs, memory and network measured. */
function busyness({ offer, free, measured }: Site): number {
  const allocated = (name: string): number => {
    const total = (offer.total ?? offer.resources)[name] ?? 0;
    return total === 0 ? 0 : Math.round((WHOLE * (total - (free[name] ?? 0))) / total);
  };
  return allocated("cpus") + allocated("mem") + measured;
}

function matches({ offer: { attributes } }: Site, constraints: Part["require"]): boolean {
  return Object.entries(constraints).every(([name, values]) => meets(attributes[name], values));
}

/** The devices that the instance would take, or undefined if they have no room. */
function gpusFor({ offer, gpus }: Site, { resources, gpuType }: Part): number[] | undefined {
  if (!resources.gpus || gpus === undefined) return [];
  return tightestGpus(
    gpus.map((free, at) => (isModelOf(offer.gpus?.[at]?.model, gpuType) ? free : 0)),
    resources.gpus,
  );
}

export function hasRoom(site: Site, part: Part): boolean {
  return (
    fits(part.resources, site.free) &&
    part.ports <= site.ports &&
    !part.fixedPorts.some((port) => site.takenPorts.has(port)) &&
    (site.instances.get(part.component) ?? 0) < (part.maxPerAgent ?? Infinity) &&
    matches(site, part.require) &&
    gpusFor(site, part) !== undefined
  );
}

/** Returns its devices, if it has any. */
export function occupy(site: Site, part: Part): number[] | undefined {
  const gpus = gpusFor(site, part) ?? [];
  takeGpus(site.gpus ?? [], part.resources.gpus ?? 0, gpus);
  site.free = subtract(site.free, part.resources);
  site.ports -= part.ports;
  for (const port of part.fixedPorts) site.takenPorts.add(port);
  site.instances.set(part.component, (site.instances.get(part.component) ?? 0) + 1);
  return gpus.length > 0 ? gpus : undefined;
}

/**
 * The most idle of those with room, and of those that the instance prefers if any has. Ties go to
 * one with the image, then to more free CPUs, then to the first name.
 */
export function mostIdle(sites: Iterable<Site>, part: Part): Site | undefined {
  const compare = (a: Site, b: Site): number =>
    Number(matches(b, part.prefer)) - Number(matches(a, part.prefer)) ||
    busyness(a) - busyness(b) ||
    Number(b.offer.hasImage === true) - Number(a.offer.hasImage === true) ||
    (b.free.cpus ?? 0) - (a.free.cpus ?? 0) ||
    (a.offer.agent < b.offer.agent ? -1 : 1);
  let best: Site | undefined;
  for (const site of sites) {
    if (hasRoom(site, part) && (best === undefined || compare(site, best) < 0)) best = site;
  }
  return best;
}
