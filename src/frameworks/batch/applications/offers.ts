/** Keeps an application's demand up to date, and puts its instances on what it is offered. */

import { accept, demand, setCount } from "../../../actors/framework/actions.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { isSameData, keptProgramOf } from "../placing/programs.ts";
import type { Instance } from "../state/application.ts";
import { specOf } from "../state/component.ts";
import { sibling } from "../state/job.ts";
import { demandOf, isUniform, unplacedLayout } from "./demands.ts";
import { type Context, move } from "./instances.ts";
import { type Placement, place } from "./placement.ts";

/** After offers that were of no use: how long it asks in coarse units, or else not at all. */
const COARSE_MS = 2000;
const MISFIT_PAUSE_MS = 1000;

export function syncDemand({ turn, driver, job, notes }: Context): void {
  const id = `${job.id}`;
  const layout = unplacedLayout(job);
  if (layout === undefined) notes.misfit = null;
  if (layout === undefined || turn.nowMs < notes.askAtMs) return setCount(driver, id, 0);
  const next = demandOf(turn, job, layout, notes.misfit, turn.nowMs < notes.coarseUntilMs);
  const stated = driver.demands.get(id)?.demand;
  if (!isSameData({ ...stated, ageMs: 0 }, { ...next, ageMs: 0 })) demand(turn, driver, next);
}

/** Takes what it needs of one gang's offers, or nothing. */
export function placeInstances(context: Context, offers: readonly Offer[]): void {
  const { turn, driver, job, notes } = context;
  const layout = unplacedLayout(job);
  if (layout === undefined) return;
  // An application has no end that a lane could count on.
  const usable = offers.filter(({ maxDurationMs }) => maxDurationMs === undefined);
  const placing = place(layout, usable);
  if ("placements" in placing) {
    openSlots(context, placing.placements);
    Object.assign(notes, { misfit: null, coarseUntilMs: -Infinity });
    return setCount(driver, `${job.id}`, 0);
  }
  notes.misfit = placing.misfit;
  // A refusal would run out for each agent at another time, and they would never come together.
  if (turn.nowMs < notes.coarseUntilMs || isUniform(layout.parts)) {
    notes.askAtMs = turn.nowMs + MISFIT_PAUSE_MS;
    notes.coarseUntilMs = -Infinity;
  } else {
    notes.coarseUntilMs = turn.nowMs + COARSE_MS;
  }
}

function openSlots(context: Context, placements: readonly Placement[]): void {
  const { driver, job } = context;
  const placement = job.attempts + 1;
  const freePorts = new Map<Offer, number[]>();
  const slots = new Map<ComponentSpec, Launch["slots"]>();
  for (const [rank, { part, index, offer }] of placements.entries()) {
    const component = sibling(job, part.component);
    const instance = component.replicas.instances[index] as Instance;
    const spec = specOf(component, index);
    const free = ensure(freePorts, offer, () => [...(offer.ports ?? [])]);
    const ports = Object.fromEntries(
      Object.entries(spec.ports ?? {}).map(([name, at]) => [name, at ?? (free.shift() as number)]),
    );
    const id = `${job.id}.${placement}.${rank}`;
    const agent = { id: offer.agentId, name: offer.agent, host: offer.host };
    const unused = { version: instance.version, isProven: false, isPublished: false };
    move(context, instance, "place", { slot: { ...unused, id, agent, ports, placement } });
    const { resources } = spec;
    append(slots, spec, { id, offer: offer.id, resources, ports: Object.values(ports) });
  }
  accept(
    driver,
    Array.from(slots, ([spec, slots]) => ({ program: keptProgramOf(job.user, spec), slots })),
  );
}
