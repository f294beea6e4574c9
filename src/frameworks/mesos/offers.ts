/** A subscription's offers: its demands, its filters, and what it does with what it is offered. */
import { accept, decline, demand, setCount } from "../../actors/framework/actions.ts";
import type { Turn } from "../../actors/turn.ts";
import type { Offer } from "../../protocol/demand.ts";
import type { Launch } from "../../protocol/messages.ts";
import { add, excess, fits, NONE, type Resources } from "../../protocol/resources.ts";
import { type Filters, type Id, type MesosCall, rolesOf, type TaskInfo } from "./messages.ts";
import { toOffer } from "./resources.ts";
import { type MesosScheduler, shareOf } from "./state.ts";
import { toLaunch } from "./task-info.ts";
import { addTask, sendStatus, statusOf } from "./tasks.ts";

/** Running, or ended and not acknowledged. At this many a framework is offered nothing more. */
const MAX_TASKS = 20_000;
const PORTS_PER_OFFER = 100;
/** 0.01 CPU, as in Mesos. */
const LEAST_OFFER: Resources = { cpus: 10 };
const DEFAULT_REFUSAL_SECONDS = 5;
const MAX_REFUSAL_SECONDS = 31_536_000;
/** A filter lets a larger offer through, so a filtered agent is looked at again this often. */
const RECHECK_MS = 1000;
const LEAST_REFUSAL_MS = 100;

/** One open-ended demand for each role that wants offers. */
export function stateDemands(turn: Turn, state: MesosScheduler): void {
  const { driver, info, tasks, owner, suppressed } = state;
  const roles = rolesOf(info).filter((role) => tasks.size < MAX_TASKS && !suppressed.has(role));
  for (const id of driver.demands.keys()) if (!roles.includes(id)) setCount(driver, id, 0);
  for (const id of roles.filter((role) => !driver.demands.has(role))) {
    const wish = { resources: LEAST_OFFER, count: 1e6, openEnded: true, ports: PORTS_PER_OFFER };
    demand(turn, driver, { id, role: shareOf(id, owner), user: owner.user, ...wish });
  }
}

export function revive({ driver, suppressed, filters }: MesosScheduler, roles: string[]): void {
  for (const role of roles) suppressed.delete(role);
  for (const [key, { role }] of filters) if (roles.includes(role)) filters.delete(key);
  driver.actions.push({ type: "revive" });
}

export function presentOffers({ nowMs }: Turn, state: MesosScheduler, all: readonly Offer[]): void {
  const { driver, info, filters, events } = state;
  const offers = all.flatMap((offer) => {
    const filter = filters.get(keyOf(offer));
    const leftMs = filter && fits(offer.resources, filter.resources) ? filter.untilMs - nowMs : 0;
    if (leftMs <= 0 && driver.demands.has(offer.demand)) return toOffer(info, offer);
    decline(driver, offer.id, Math.max(LEAST_REFUSAL_MS, Math.min(leftMs, RECHECK_MS)));
    return [];
  });
  if (offers.length > 0) events.push({ type: "OFFERS", offers: { offers } });
}

export function declineOffers(
  turn: Turn,
  state: MesosScheduler,
  { offer_ids, filters }: NonNullable<MesosCall["decline"]>,
): void {
  for (const offer of outstanding(state, offer_ids)) {
    setFilter(turn, state, offer, offer.resources, filters);
    decline(state.driver, offer.id, LEAST_REFUSAL_MS);
  }
}

export function acceptOffers(
  turn: Turn,
  state: MesosScheduler,
  call: NonNullable<MesosCall["accept"]>,
): void {
  const { offer_ids, operations, filters } = call;
  const offers = outstanding(state, offer_ids);
  const ids = offers.map(({ id }) => id);
  const tasks = operations.flatMap(({ launch }) => launch?.task_infos ?? []);
  const grouped = operations.flatMap(({ launch_group }) => launch_group?.task_group.tasks ?? []);
  const [first] = offers;
  const isWhole = new Set(offers).size === offer_ids.length;
  if (first === undefined || !isWhole || offers.some((offer) => keyOf(offer) !== keyOf(first))) {
    const message =
      "The offers are no longer valid, are repeated, or are not of one agent and role";
    for (const task of [...tasks, ...grouped]) refuse(turn, state, task, "INVALID_OFFERS", message);
    for (const id of ids) decline(state.driver, id, 0);
    return;
  }
  for (const task of grouped)
    refuse(turn, state, task, "TASK_GROUP_INVALID", "allot does not support task groups");
  const { launches, left } = planLaunches(turn, state, offers, tasks);
  if (launches.length === 0) return declineOffers(turn, state, call);
  accept(state.driver, launches, ids);
  setFilter(turn, state, first, left, filters);
}

function planLaunches(
  turn: Turn,
  state: MesosScheduler,
  offers: readonly Offer[],
  tasks: readonly TaskInfo[],
): { launches: Launch[]; left: Resources } {
  const { agentId, id: offerId } = offers[0] as Offer;
  let left = offers.reduce((sum, { resources }) => add(sum, resources), NONE);
  const ports = new Set(offers.flatMap((offer) => offer.ports ?? []));
  const fixed = { agentId, offerId, ports, hasDisk: "disk" in left };
  const launches: Launch[] = [];
  for (const task of tasks) {
    const id = task.task_id.value;
    let launch = toLaunch(task, { ...fixed, resources: left }, state.owner.user);
    if (state.tasks.has(id) || state.driver.attempts.has(id))
      launch = `The task id ${id} is in use`;
    if (state.tasks.size >= MAX_TASKS)
      launch = `A framework may have ${MAX_TASKS} tasks, ended ones included until they are acknowledged`;
    if (typeof launch === "string") {
      refuse(turn, state, task, "TASK_INVALID", launch);
      continue;
    }
    for (const slot of launch.slots) {
      left = excess(left, slot.resources);
      for (const port of slot.ports ?? []) ports.delete(port);
    }
    // Any question was about an earlier task of this id.
    state.questions.delete(id);
    addTask(state, id, agentId, task.name, task.resources);
    launches.push(launch);
  }
  return { launches, left };
}

function outstanding({ driver }: MesosScheduler, ids: readonly Id[]): Offer[] {
  return ids.flatMap(({ value }) => driver.offers.get(value) ?? []);
}

function refuse(
  turn: Turn,
  state: MesosScheduler,
  { task_id, agent_id }: TaskInfo,
  reason: "INVALID_OFFERS" | "TASK_INVALID" | "TASK_GROUP_INVALID",
  message: string,
): void {
  const told = reason === "INVALID_OFFERS" ? "TASK_DROPPED" : "TASK_ERROR";
  const task = { id: task_id.value, agentId: agent_id.value };
  sendStatus(state, statusOf(turn, task, { state: told, reason: `REASON_${reason}`, message }));
}

function setFilter(
  { nowMs }: Turn,
  state: MesosScheduler,
  offer: Offer,
  resources: Resources,
  { refuse_seconds: asked = -1 }: Filters = {},
): void {
  const seconds = asked < 0 ? DEFAULT_REFUSAL_SECONDS : Math.min(asked, MAX_REFUSAL_SECONDS);
  state.filters.set(keyOf(offer), {
    role: offer.demand,
    resources,
    untilMs: nowMs + 1000 * seconds,
  });
}

function keyOf({ demand, agentId }: Offer): string {
  return `${demand} ${agentId}`;
}
