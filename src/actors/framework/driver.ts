/**
 * The driver that every scheduler plugs into, built in or not. It keeps the link to the master,
 * states demands again after a failover, reconciles, and acknowledges. In each step, its owner
 * (usually skeleton.ts) lets it `receive` each frame, then calls `checkLink` and `flush`.
 */

import { type Address, kindOf, LEADER } from "../../protocol/address.ts";
import { NOT_READY } from "../../protocol/applications.ts";
import { append, ensure } from "../../protocol/collections.ts";
import type { Demand, Offer } from "../../protocol/demand.ts";
import type { Frame } from "../../protocol/frame.ts";
import {
  type FrameworkMessage,
  type Of,
  type ToFramework,
  toFrameworkSchema,
} from "../../protocol/messages.ts";
import { ROLE_DEFAULTS, type RoleSettings } from "../../protocol/requests.ts";
import type { SignalOrder } from "../../protocol/signals.ts";
import { type Addresses, isEnding, type LiveState, type Update } from "../../protocol/slot.ts";
import { type AttemptState, attemptChart } from "../../statecharts/attempt.ts";
import { advance } from "../../statecharts/chart.ts";
import { type DriverChartEvent, type DriverState, driverChart } from "../../statecharts/driver.ts";
import {
  createDialer,
  type Dialer,
  dial,
  flushDialer,
  gaveUp,
  hear,
  post,
} from "../link/dialer.ts";
import { readMessages } from "../link/messages.ts";
import type { Turn } from "../turn.ts";

/** A task that was launched, and has no outcome yet. */
export interface Attempt {
  state: AttemptState;
  readonly id: string;
  readonly agent: string;
  /** Orders that are given again after any break in the links. */
  isKilled: boolean;
  mustSave?: boolean;
  retimed?: { readonly slot: string; readonly timeLimitMs: number };
  addresses?: Addresses;
  signals?: SignalOrder[];
}

export type DriverEvent =
  /** Recover what earlier terms have launched, `track` it, and call `resume`. */
  | { readonly type: "promoted"; readonly term: number }
  /** Another scheduler is active. The driver has forgotten all demands and attempts. */
  | { readonly type: "deposed" }
  | { readonly type: "connected" | "disconnected" }
  /** Also for tasks that it does not know, which a successor with no journal wants to hear of. */
  | { readonly type: "update"; readonly agent: string | undefined; readonly update: Update }
  | Of<
      ToFramework,
      | "offers"
      | "draining"
      | "rescind"
      | "revoked"
      | "wanted"
      | "agent"
      | "refused"
      | "removed"
      | "problem"
    >;

export type Registration = Omit<Of<FrameworkMessage, "register">, "type">;

export interface Driver {
  state: DriverState;
  readonly dialer: Dialer;
  registration: Of<FrameworkMessage, "register">;
  /** Null while it stands by. */
  term: number | null;
  birth: string | null;
  readonly roles: Map<string, RoleSettings>;
  /** Digests by name. */
  readonly images: Map<string, string>;
  /** The ids of the agents that are being drained, if the master tells this framework. */
  readonly draining: Set<string>;
  /** By user. Null unless the master has told them. */
  rights: Map<string, Of<ToFramework, "rights">["users"][number][1]> | null;
  readonly demands: Map<string, { demand: Demand; sinceMs: number }>;
  readonly offers: Map<string, Offer>;
  readonly attempts: Map<string, Attempt>;
  readonly byAgent: Map<string, Set<Attempt>>;
  /** What `flush` will send, in this order. */
  readonly changed: Map<string, "demand" | "count">;
  actions: FrameworkMessage[];
  readonly kills: Map<string, string[]>;
  readonly unreconciled: Set<string>;
  readonly acknowledgements: Map<string, string[]>;
  /** Until then they wait for an order to travel with, which spares three hops. */
  acknowledgeAtMs: number;
}

export function createDriver(registration: Registration): Driver {
  return {
    state: driverChart.initial,
    dialer: createDialer(LEADER),
    registration: { ...registration, type: "register" },
    term: null,
    birth: null,
    roles: new Map(),
    images: new Map(),
    rights: null,
    draining: new Set(),
    demands: new Map(),
    offers: new Map(),
    attempts: new Map(),
    byAgent: new Map(),
    changed: new Map(),
    actions: [],
    kills: new Map(),
    unreconciled: new Set(),
    acknowledgements: new Map(),
    acknowledgeAtMs: Infinity,
  };
}

type Handler = (event: DriverEvent) => void;

/** Each event is handled before the next message is looked at. */
export function receive(
  turn: Turn,
  driver: Driver,
  from: Address,
  frame: Frame,
  handle: Handler,
): void {
  if (kindOf(from) !== "master") return;
  const heard = hear(turn, driver.dialer, from, frame);
  if (heard === "connected") {
    driver.images.clear();
    driver.rights = null;
    driver.draining.clear();
    return post(driver.dialer, driver.registration);
  }
  if (heard === "disconnected") return disconnect(driver, handle);
  for (const message of readMessages(turn, toFrameworkSchema, driver.dialer.channel, heard)) {
    obey(turn, driver, message, handle);
  }
}

export function checkLink(turn: Turn, driver: Driver, handle: Handler): void {
  if (gaveUp(turn, driver.dialer)) disconnect(driver, handle);
}

function disconnect(driver: Driver, handle: Handler): void {
  const offers = [...driver.offers.keys()];
  driver.offers.clear();
  driver.actions = [];
  for (const offer of offers) handle({ type: "rescind", offer });
  move(driver, "disconnect", handle);
}

/** Forgets all that it knew as the active scheduler, and registers again at `atMs`. */
export function startOver(driver: Driver, atMs: number): void {
  move(driver, "startOver");
  dial(driver.dialer, atMs);
}

/** Its demands, offers and tasks, and all orders that it has yet to send. */
export function forgetWork(driver: Driver): void {
  const { state, dialer, registration, roles, images, rights } = driver;
  Object.assign(driver, createDriver(registration), { state, dialer, roles, images, rights });
}

/** From now on it hears of its tasks, and its demands and actions go out. */
export function resume(driver: Driver): void {
  move(driver, "resume");
}

function hasRecovered({ state }: Driver): boolean {
  return state === "active" || state === "disconnected";
}

function move(
  driver: Driver,
  type: DriverChartEvent["type"],
  handle?: Handler,
  granted?: Of<ToFramework, "active">,
): void {
  const actions = advance(driverChart, driver, { type });
  for (const action of actions) {
    if (action === "forgetTerm") {
      forgetWork(driver);
    } else if (action === "takeTerm") {
      // Once is enough: later, it must not take back the place of one that replaced it.
      const registration = { ...driver.registration, takeOver: false };
      Object.assign(driver, { registration, term: granted?.term, birth: granted?.birth });
    } else if (action === "restate") {
      for (const id of driver.demands.keys()) driver.changed.set(id, "demand");
      for (const agent of driver.byAgent.keys()) driver.unreconciled.add(agent);
    } else if (action === "tellPromoted") {
      handle?.({ type: "promoted", term: driver.term as number });
    } else {
      handle?.({ type: TOLD[action] });
    }
  }
}

const TOLD = {
  tellDeposed: "deposed",
  tellConnected: "connected",
  tellDisconnected: "disconnected",
} as const;

function obey(turn: Turn, driver: Driver, message: ToFramework, handle: Handler): void {
  switch (message.type) {
    case "active":
      return activate(turn, driver, message, handle);
    case "standby":
      return move(driver, "standBy", handle);
    case "roles":
      if (message.roles[0]?.[0] === ROLE_DEFAULTS) driver.roles.clear();
      for (const [name, settings] of message.roles) driver.roles.set(name, settings);
      return;
    case "images":
      for (const [name, digest] of message.images) {
        if (digest === null) driver.images.delete(name);
        else driver.images.set(name, digest);
      }
      return;
    case "draining":
      for (const agent of message.agents)
        driver.draining[message.isDraining ? "add" : "delete"](agent);
      return handle(message);
    case "rights":
      if (message.only === undefined) driver.rights = new Map();
      else driver.rights?.delete(message.only);
      for (const [user, rights] of message.users) driver.rights?.set(user, rights);
      return;
    case "offers":
      for (const offer of message.offers) {
        driver.offers.set(offer.id, offer);
        // It may have been removed, and have joined again.
        driver.draining.delete(offer.agentId);
      }
      return handle(message);
    case "rescind":
      return driver.offers.delete(message.offer) ? handle(message) : undefined;
    case "missed": {
      // The master still has the demand, and must hear if it is no longer wanted.
      if (!driver.changed.has(message.demand)) driver.changed.set(message.demand, "count");
      const update = { task: message.task, state: "dropped", reason: "not-offered" } as const;
      return learn(turn, driver, undefined, update, handle);
    }
    case "updates":
      if (hasRecovered(driver)) {
        for (const update of message.updates) learn(turn, driver, message.agent, update, handle);
      } else if (message.agent !== undefined) {
        driver.unreconciled.add(message.agent);
      }
      return;
    case "agent":
      return hearOfAgent(turn, driver, message, handle);
    default:
      return handle(message);
  }
}

function activate(
  turn: Turn,
  driver: Driver,
  granted: Of<ToFramework, "active">,
  handle: Handler,
): void {
  const isReborn = driver.birth !== null && driver.birth !== granted.birth;
  for (const { id, agent } of isReborn ? [...driver.attempts.values()] : []) {
    learn(turn, driver, agent, { task: id, state: "lost", reason: "framework-removed" }, handle);
  }
  const isNewTerm = driver.term !== granted.term && !isReborn;
  move(driver, isNewTerm ? "newTerm" : "sameTerm", handle, granted);
}

function hearOfAgent(
  turn: Turn,
  driver: Driver,
  message: Of<ToFramework, "agent">,
  handle: Handler,
): void {
  const { agent, state } = message;
  if (state === "registered" || !hasRecovered(driver)) {
    driver.unreconciled.add(agent);
    return;
  }
  for (const attempt of [...(driver.byAgent.get(agent) ?? [])]) {
    if (state === "unreachable") advance(attemptChart, attempt, { type: state, nowMs: turn.nowMs });
    else learn(turn, driver, agent, { task: attempt.id, state, reason: "agent-lost" }, handle);
  }
  handle(message);
}

export function settingsOfRole({ roles }: Driver, role: string): RoleSettings | undefined {
  return roles.get(role) ?? roles.get(ROLE_DEFAULTS);
}

export function track(driver: Driver, id: string, agent: string): Attempt {
  const attempt = {
    state: attemptChart.initial,
    id,
    agent,
    isKilled: false,
  };
  driver.attempts.set(id, attempt);
  ensure(driver.byAgent, agent, () => new Set()).add(attempt);
  return attempt;
}

function learn(
  turn: Turn,
  driver: Driver,
  agent: string | undefined,
  update: Update,
  handle: Handler,
): void {
  const hasEnded = isEnding(update);
  if (hasEnded && agent !== undefined) append(driver.acknowledgements, agent, update.task);
  let attempt = driver.attempts.get(update.task);
  if (attempt === undefined) {
    if (agent === undefined || update.state === "dropped") return;
    attempt = track(driver, update.task, agent);
  } else if (agent !== undefined && agent !== attempt.agent) {
    return;
  }
  const live = update.reason === NOT_READY ? "unready" : (update.state as LiveState);
  const type = hasEnded ? "ended" : live;
  for (const action of advance(attemptChart, attempt, { type, nowMs: turn.nowMs })) {
    if (action === "notify") {
      handle({ type: "update", agent, update });
      continue;
    }
    const others = driver.byAgent.get(attempt.agent);
    driver.attempts.delete(attempt.id);
    others?.delete(attempt);
    if (others?.size === 0) driver.byAgent.delete(attempt.agent);
  }
}

/**
 * Ends a step. Call it after the step's stores: an accept then leaves only once its attempts are
 * journaled, and an acknowledgement only once the outcome is.
 */
export function flush(turn: Turn, driver: Driver): void {
  postOrders(turn, driver);
  const first = turn.effects.length;
  flushDialer(turn, driver.dialer);
  makeProposalsRevocable(turn, first);
  // The link's own timer wakes the scheduler for the acknowledgements that wait.
  const { channel } = driver.dialer;
  if (channel !== null) channel.ackAtMs = Math.min(channel.ackAtMs, driver.acknowledgeAtMs);
}

/** See `retractProposal`. A frame that the shell drops is sent again, like one that the bus drops. */
function makeProposalsRevocable({ effects }: Turn, first: number): void {
  for (let at = first; at < effects.length; at += 1) {
    const effect = effects[at];
    if (effect?.type !== "send" || effect.frame.type !== "data") continue;
    if ((effect.frame.messages as FrameworkMessage[]).some(({ type }) => type === "propose"))
      effects[at] = { ...effect, revocable: true };
  }
}

export function postOrders(turn: Turn, driver: Driver): void {
  if (driver.state === "active") {
    const say = (message: FrameworkMessage): void => post(driver.dialer, message);
    // Counts go before the accepts that lowered them, so the master never offers for those again.
    for (const [id, change] of driver.changed) say(statementOf(turn, driver, id, change));
    const hasOrders = driver.actions.length + driver.unreconciled.size + driver.kills.size > 0;
    if (driver.acknowledgements.size > 0) {
      driver.acknowledgeAtMs = Math.min(
        driver.acknowledgeAtMs,
        turn.nowMs + turn.timing.ackDelayMs,
      );
    }
    if (hasOrders || turn.nowMs >= driver.acknowledgeAtMs) acknowledge(driver);
    driver.actions.forEach(say);
    for (const agent of driver.unreconciled) reconcile(driver, agent, say);
    for (const [agent, tasks] of driver.kills) say({ type: "kill", agent, tasks });
    driver.unreconciled.clear();
  } else {
    acknowledge(driver);
  }
  // What could not be sent is made up for when it next becomes active.
  driver.changed.clear();
  driver.actions = [];
  driver.kills.clear();
}

/** Ends the wait of the acknowledgements. If it cannot send them, agents report again. */
export function acknowledge(driver: Driver): void {
  if (driver.state === "active") {
    for (const [agent, tasks] of driver.acknowledgements) {
      post(driver.dialer, { type: "acknowledge", agent, tasks } satisfies FrameworkMessage);
    }
  }
  driver.acknowledgements.clear();
  driver.acknowledgeAtMs = Infinity;
}

function statementOf(
  turn: Turn,
  driver: Driver,
  id: string,
  change: "demand" | "count",
): FrameworkMessage {
  const stated = driver.demands.get(id);
  if (stated === undefined || change === "count") {
    return { type: "count", demand: id, count: stated?.demand.count ?? 0 };
  }
  const ageMs = (stated.demand.ageMs ?? 0) + turn.nowMs - stated.sinceMs;
  return { type: "demand", demand: Object.assign({}, stated.demand, { ageMs }) };
}

function reconcile(driver: Driver, agent: string, say: (message: FrameworkMessage) => void): void {
  const attempts = [...(driver.byAgent.get(agent) ?? [])];
  say({ type: "reconcile", agent, tasks: attempts.map(({ id }) => id) });
  for (const { id, isKilled, mustSave, retimed, addresses, signals } of attempts) {
    if (isKilled) append(driver.kills, agent, id);
    if (mustSave) say({ type: "save", agent, tasks: [id] });
    if (retimed !== undefined) say({ type: "retime", agent, ...retimed });
    if (addresses !== undefined) say({ type: "readdress", agent, task: id, addresses });
    for (const order of signals ?? []) say({ type: "signal", agent, tasks: [id], order });
  }
}
