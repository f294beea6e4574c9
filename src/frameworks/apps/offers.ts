/** Keeps an application's demand up to date, and puts its instances on what it is offered. */
import { accept, decline, demand, setCount } from "../../actors/framework/actions.ts";
import type { Layout } from "../../protocol/applications.ts";
import { append, ensure } from "../../protocol/collections.ts";
import type { Offer } from "../../protocol/demand.ts";
import type { ComponentSpec } from "../../protocol/job-spec.ts";
import type { Launch } from "../../protocol/messages.ts";
import { type Placement, place } from "../batch/applications/placement.ts";
import {
  type Application,
  groupsOf,
  type Instance,
  nameOf,
  nextId,
  specOf,
} from "./application.ts";
import { demandOf, isUniform, layoutOf, partOf } from "./demands.ts";
import { move } from "./instances.ts";
import { isSameData, programOf } from "./programs.ts";
import type { Work } from "./scheduler.ts";

/** After offers that were of no use: how long it asks in coarse units, or else not at all. */
const COARSE_MS = 2000;
const MISFIT_PAUSE_MS = 1000;

/** Undefined if every instance has a place. */
export function unplacedLayout(app: Application): Layout | undefined {
  const unplaced = new Map<ComponentSpec, number[]>();
  const placed: Layout["placed"][number][] = [];
  for (const instance of [...groupsOf(app).values()].flat()) {
    const { state, slot, component, index } = instance;
    if (slot !== null) placed.push({ component, agent: slot.agent });
    else if (state === "unplaced") append(unplaced, specOf(app, instance), index);
  }
  if (unplaced.size === 0) return undefined;
  const parts = Array.from(unplaced, ([spec, indices]) => partOf(spec, indices));
  return layoutOf(app.assignment, app.progress.inferred, parts, placed);
}

export function syncDemand({ turn, scheduler: { driver }, app }: Work): void {
  const id = `${app.assignment.job}`;
  const layout = unplacedLayout(app);
  if (layout === undefined) app.misfit = null;
  if (layout === undefined || turn.nowMs < app.askAtMs) return setCount(driver, id, 0);
  const isCoarse = turn.nowMs < app.coarseUntilMs;
  const next = demandOf(app.assignment, layout, { ...turn, isCoarse, misfit: app.misfit });
  const stated = driver.demands.get(id)?.demand;
  if (!isSameData({ ...stated, ageMs: 0 }, { ...next, ageMs: 0 })) demand(turn, driver, next);
}

/** Takes what it needs of one gang's offers, or nothing, and declines the rest. */
export function takeOffers(work: Work, offers: readonly Offer[]): void {
  const { turn, scheduler, app } = work;
  const layout = unplacedLayout(app);
  // An application has no end that a lane could count on.
  const usable = offers.filter(({ maxDurationMs }) => maxDurationMs === undefined);
  const placing = layout && place(layout, usable);
  if (layout !== undefined && placing !== undefined && "misfit" in placing) {
    app.misfit = placing.misfit;
    // A refusal would run out for each agent at another time, and they would never come together.
    if (turn.nowMs < app.coarseUntilMs || isUniform(layout.parts)) {
      app.askAtMs = turn.nowMs + MISFIT_PAUSE_MS;
      app.coarseUntilMs = -Infinity;
    } else {
      app.coarseUntilMs = turn.nowMs + COARSE_MS;
    }
  } else if (placing !== undefined && "placements" in placing) {
    seat(work, placing.placements);
    Object.assign(app, { misfit: null, coarseUntilMs: -Infinity });
    setCount(scheduler.driver, `${app.assignment.job}`, 0);
  }
  for (const { id } of offers) decline(scheduler.driver, id, 0);
}

function seat(work: Work, placements: readonly Placement[]): void {
  const { scheduler, app } = work;
  const placement = nextId(app);
  const freePorts = new Map<Offer, number[]>();
  const slots = new Map<ComponentSpec, Launch["slots"]>();
  for (const { part, index, offer } of placements) {
    const instance = app.instances.get(nameOf({ ...part, index })) as Instance;
    const spec = specOf(app, instance);
    const free = ensure(freePorts, offer, () => [...(offer.ports ?? [])]);
    const ports = Object.fromEntries(
      Object.entries(spec.ports ?? {}).map(([name, at]) => [name, at ?? (free.shift() as number)]),
    );
    const id = `${app.assignment.job}.${nextId(app)}`;
    const { agent, agentId, host } = offer;
    const unused = { version: instance.version, isProven: false, isPublished: false };
    instance.slot = { ...unused, id, agent, agentId, host, ports, placement };
    move(work, instance, "place");
    const { resources } = spec;
    append(slots, spec, { id, offer: offer.id, resources, ports: Object.values(ports) });
  }
  const { user } = app.assignment;
  accept(
    scheduler.driver,
    Array.from(slots, ([spec, slots]) => ({ program: programOf(user, spec), slots })),
  );
}
