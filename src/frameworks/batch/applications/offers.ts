/** Keeps an application's demand up to date, and puts its instances on what it is offered. */

import { accept, decline, demand, setCount } from "../../../actors/framework/actions.ts";
import type { Layout } from "../../../protocol/applications.ts";
import { append, ensure } from "../../../protocol/collections.ts";
import type { Demand, Offer } from "../../../protocol/demand.ts";
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import type { Launch } from "../../../protocol/messages.ts";
import { isAcceptable } from "../placing/avoiding.ts";
import { keptProgramOf, packsAlike } from "../placing/programs.ts";
import type { Instance } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import { componentOf, demandId, instancesOf, isDeferred, sibling } from "../state/job.ts";
import { type Setbacks, setbacksOfTask, unfitAgents } from "../state/setbacks.ts";
import { homeOf } from "../state/volumes.ts";
import { demandOf, isUniform, layoutOf, placedOf } from "./demands.ts";
import { type Context, move } from "./instances.ts";
import { type Placement, place } from "./placement.ts";
import type { Notes } from "./supervisor.ts";

/** After offers that were of no use: how long it asks in coarse units, or else not at all. */
const COARSE_MS = 2000;
const MISFIT_PAUSE_MS = 1000;
/** An instance that has only one agent asks as if it had waited this much longer than the rest. */
const HEAD_START_MS = 5000;

type Sight = Pick<Context, "turn" | "scheduler" | "job">;

/** Instances that are placed all or nothing, by one demand. */
export interface Group {
  readonly id: string;
  readonly layout: Layout;
  /** Its only instance, if that is placed by itself. */
  readonly single: Instance | undefined;
  readonly avoid: string[] | undefined;
  readonly setbacks: Setbacks | undefined;
}

/**
 * The instances that need a place are one group. But once the application runs, neither a successor
 * nor one that waits for the agent with its volumes may keep the others waiting.
 */
export function groupsToPlace(sight: Sight): Group[] {
  const { scheduler, job } = sight;
  if (job.isOnHold || isDeferred(job)) return [];
  const unplaced = instancesOf(job).filter(({ state }) => state === "unplaced");
  const isSingle = (one: Instance): boolean =>
    one.isSuccessor || (job.startedAt !== null && !!homeOf(scheduler.table.volumes, job, one));
  if (unplaced.length === 0) return [];
  const placed = placedOf(job);
  const singles = unplaced
    .filter(isSingle)
    .map((one) => groupOf(sight, [one], one.isSuccessor ? placedOf(job, one) : placed, one));
  const rest = unplaced.filter((one) => !isSingle(one));
  return rest.length > 0 ? [groupOf(sight, rest, placed), ...singles] : singles;
}

/** A component that could not start on some agents is placed apart, as others may start only there. */
function groupOf(
  { turn, scheduler, job }: Sight,
  unplaced: Instance[],
  placed: Layout["placed"],
  single?: Instance,
): Group {
  const setbacksOf = ({ component }: Instance) => scheduler.setbacks.get(demandId(job, component));
  const apart = unplaced.find((one) => unfitAgents(setbacksOf(one), turn.nowMs).length > 0);
  const setbacks = apart && setbacksOf(apart);
  const avoid = unfitAgents(setbacks, turn.nowMs);
  const members = unplaced.filter(({ component }) => component === (apart?.component ?? component));
  const failing = single?.cause === "crashes" ? single : undefined;
  const left = failing && componentOf(job, failing).replicas.instances[failing.ordinal]?.slot;
  if (left) avoid.splice(0, avoid.length > 0 ? 1 : 0, left.agent.name);
  const own = single ? [single.component, single.ordinal, Number(single.isSuccessor)] : [];
  return {
    id: [job.id, ...own].join("."),
    layout: layoutOf(job, members, placed, (one) => homeOf(scheduler.table.volumes, job, one)),
    avoid: avoid.length > 0 ? avoid : undefined,
    ...{ single, setbacks },
  };
}

export function demandOfGroup(
  { turn, job }: Sight,
  { id, layout, single, avoid }: Group,
  misfit: Notes["misfit"],
  isCoarse = false,
): Demand {
  if (single === undefined) return { ...demandOf(turn, job, layout, misfit, isCoarse), avoid };
  const { ageMs = 0, ...own } = demandOf(turn, job, layout, null);
  const headStartMs = single.isSuccessor ? 0 : HEAD_START_MS;
  // The master would count only the slots of this demand, so placement alone sees to `maxPerAgent`.
  return { ...own, id, avoid, ageMs: ageMs + headStartMs, maxPerAgent: undefined };
}

export function syncDemands(context: Context): void {
  const { turn, driver, notes } = context;
  const groups = groupsToPlace(context);
  if (groups.every(({ single }) => single)) notes.misfit = null;
  const isCoarse = turn.nowMs < notes.coarseUntilMs;
  const next = (turn.nowMs < notes.askAtMs ? [] : groups).map((group) =>
    demandOfGroup(context, group, notes.misfit, isCoarse),
  );
  const ids = new Set(next.map(({ id }) => id));
  for (const id of notes.demands) if (!ids.has(id)) setCount(driver, id, 0);
  notes.demands = [...ids];
  for (const one of next) {
    const stated = driver.demands.get(one.id)?.demand;
    if (!packsAlike({ ...stated, ageMs: 0 }, { ...one, ageMs: 0 })) demand(turn, driver, one);
  }
}

/** Takes what it needs of one demand's offers, or nothing. */
export function placeInstances(context: Context, id: string, offers: readonly Offer[]): void {
  const { turn, driver, notes } = context;
  const group = groupsToPlace(context).find((one) => one.id === id);
  if (group === undefined) return;
  const { layout, single, avoid = [], setbacks } = group;
  if (single?.cause === "crashes" && offers.some(({ agent }) => avoid.includes(agent))) {
    // There is no other agent, so it stays where it is.
    return move(context, single, "stop");
  }
  if (!offers.every((one) => isAcceptable(driver, avoid, one))) return;
  // An application has no end that a lane could count on.
  const usable = offers.filter(({ maxDurationMs }) => maxDurationMs === undefined);
  const placing = place(layout, usable);
  if ("placements" in placing) {
    openSlots(context, placing.placements, single);
    for (const { index, offer } of placing.placements)
      if (setbacks) setbacksOfTask(setbacks, index).isLastResort = avoid.includes(offer.agent);
    if (!single) Object.assign(notes, { misfit: null, coarseUntilMs: -Infinity });
    return setCount(driver, id, 0);
  }
  if (single) {
    for (const offer of offers) decline(driver, offer.id, MISFIT_PAUSE_MS);
    return;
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

function openSlots(context: Context, placements: readonly Placement[], single?: Instance): void {
  const { driver, job } = context;
  const placement = job.attempts + 1;
  const freePorts = new Map<Offer, number[]>();
  const slots = new Map<ComponentSpec, Launch["slots"]>();
  for (const [rank, { part, index, offer, gpus }] of placements.entries()) {
    const component = sibling(job, part.component);
    const instance = single ?? (component.replicas.instances[index] as Instance);
    const spec = specOfInstance(job, instance);
    const free = ensure(freePorts, offer, () => [...(offer.ports ?? [])]);
    const ports = Object.fromEntries(
      Object.entries(spec.ports ?? {}).map(([name, at]) => [name, at ?? (free.shift() as number)]),
    );
    const id = `${job.id}.${placement}.${rank}`;
    const agent = { id: offer.agentId, name: offer.agent, host: offer.host };
    const unused = { version: instance.version, isProven: false };
    move(context, instance, "place", { slot: { ...unused, id, agent, ports, placement } });
    const { resources } = spec;
    append(slots, spec, { id, offer: offer.id, resources, gpus, ports: Object.values(ports) });
  }
  accept(
    driver,
    Array.from(slots, ([spec, slots]) => ({ program: keptProgramOf(job.user, spec), slots })),
  );
}
