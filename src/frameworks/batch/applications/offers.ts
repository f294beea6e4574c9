/** Keeps an application's demand up to date, and puts its instances on what it is offered. */

import { accept, demand, setCount } from "../../../actors/framework/actions.ts";
import type { Layout } from "../../../protocol/applications.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Offer } from "../../../protocol/demand.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { isAcceptable } from "../placing/avoiding.ts";
import { isSameData, keptProgramOf } from "../placing/programs.ts";
import type { Instance } from "../state/application.ts";
import { specOf } from "../state/component.ts";
import { demandId, sibling } from "../state/job.ts";
import { type Setbacks, setbacksOfTask, unfitAgents } from "../state/setbacks.ts";
import { demandOf, isUniform, unplacedLayout } from "./demands.ts";
import { type Context, move } from "./instances.ts";
import { type Placement, place } from "./placement.ts";

/** After offers that were of no use: how long it asks in coarse units, or else not at all. */
const COARSE_MS = 2000;
const MISFIT_PAUSE_MS = 1000;

/** A component that could not start on some agents is placed apart, as others may start only there. */
export function nextToPlace({
  turn,
  scheduler,
  job,
}: Pick<Context, "turn" | "scheduler" | "job">): {
  layout: Layout | undefined;
  avoid?: string[];
  setbacks?: Setbacks | undefined;
} {
  const layout = unplacedLayout(job);
  for (const [at, { spec }] of job.components.entries()) {
    const setbacks = scheduler.setbacks.get(demandId(job, at));
    const avoid = unfitAgents(setbacks, turn.nowMs);
    if (layout === undefined || avoid.length === 0) continue;
    const parts = layout.parts.filter(({ component }) => component === spec.name);
    if (parts.length > 0) return { layout: { ...layout, parts }, avoid, setbacks };
  }
  return { layout };
}

export function syncDemand(context: Context): void {
  const { turn, driver, job, notes } = context;
  const id = `${job.id}`;
  const { layout, avoid } = nextToPlace(context);
  if (layout === undefined) notes.misfit = null;
  if (layout === undefined || turn.nowMs < notes.askAtMs) return setCount(driver, id, 0);
  const isCoarse = turn.nowMs < notes.coarseUntilMs;
  const next = { ...demandOf(turn, job, layout, notes.misfit, isCoarse), avoid };
  const stated = driver.demands.get(id)?.demand;
  if (!isSameData({ ...stated, ageMs: 0 }, { ...next, ageMs: 0 })) demand(turn, driver, next);
}

/** Takes what it needs of one gang's offers, or nothing. */
export function placeInstances(context: Context, offers: readonly Offer[]): void {
  const { turn, driver, job, notes } = context;
  const { layout, avoid = [], setbacks } = nextToPlace(context);
  if (layout === undefined || !offers.every((one) => isAcceptable(driver, avoid, one))) return;
  // An application has no end that a lane could count on.
  const usable = offers.filter(({ maxDurationMs }) => maxDurationMs === undefined);
  const placing = place(layout, usable);
  if ("placements" in placing) {
    openSlots(context, placing.placements);
    for (const { index, offer } of placing.placements)
      if (setbacks) setbacksOfTask(setbacks, index).isLastResort = avoid.includes(offer.agent);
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
