/** The master's frameworks, each moved by the framework chart. */

import { dropDemands, forgetRefusals, setCount, setDemand } from "../../allocator/demands.ts";
import { APPS_ID, BATCH_ID, nameOf } from "../../protocol/address.ts";
import type { Demand } from "../../protocol/demand.ts";
import type { FrameworkMessage, Of, Problem, ToFramework } from "../../protocol/messages.ts";
import { keyOf } from "../../protocol/slot.ts";
import { advance } from "../../statecharts/chart.ts";
import {
  type FrameworkAction,
  type FrameworkEvent,
  frameworkChart,
} from "../../statecharts/framework.ts";
import type { Channel } from "../link/channel.ts";
import { close, isOpen, tell } from "../link/listener.ts";
import { setTimer } from "../timers.ts";
import { log, type Turn } from "../turn.ts";
import { tellOfDrains } from "./drains.ts";
import { type Agent, type Framework, type Lead, tellAgent, tellFramework } from "./lead.ts";
import { expectDemands, forgetDemandsExpected } from "./loans.ts";
import { accept, decline, moveOffer } from "./offers.ts";
import { tellUnhurried } from "./pacing.ts";
import { missProposal } from "./proposals.ts";
import { put, type StoredFramework } from "./registry.ts";
import { noteForRelay } from "./relay.ts";
import { tellRights } from "./rights.ts";
import { allRoles, ensureRole } from "./roles.ts";
import { extendSlot, pollSlot, retimeSlot } from "./slots.ts";

const MAX_FRAMEWORKS = 10_000;
const MAX_FRAMEWORKS_OF_ONE_USER = 1000;
const MAX_STANDBYS = 64;
const MAX_DEMANDS = 1_000_000;
/** With nobody to replace it, a silent scheduler is waited for this many times longer. */
const PATIENCE = 8;

export function trackFramework(
  turn: Turn,
  lead: Lead,
  id: string,
  stored: StoredFramework,
): Framework {
  const framework: Framework = {
    state: frameworkChart.initial,
    id,
    stored,
    channel: null,
    heardAtMs: turn.nowMs,
    standbys: new Map(),
    offers: new Set(),
    replaceAtMs: Infinity,
    silentAtMs: Infinity,
    expiresAtMs: Infinity,
  };
  lead.frameworks.set(id, framework);
  setDeadlines(lead, framework);
  return framework;
}

export function heardFromFramework(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  channel: Channel,
): void {
  if (channel === framework.channel) framework.heardAtMs = turn.nowMs;
  setDeadlines(lead, framework);
}

/** The first standby that was heard from later than the active scheduler could have been. */
function successor(lead: Lead, framework: Framework): Channel | undefined {
  const sinceMs =
    framework.stored.active === null
      ? -Infinity
      : framework.heardAtMs + lead.config.frameworkSilenceMs / 2;
  const channels = [...framework.standbys.values()].map(({ channel }) => channel);
  return channels.find(
    ({ heardAtMs }) => heardAtMs >= sinceMs || lead.config.link.heartbeatMs === Infinity,
  );
}

function setDeadlines(lead: Lead, framework: Framework): void {
  const { heardAtMs, stored, standbys } = framework;
  const silenceMs = lead.config.frameworkSilenceMs;
  const vacantAtMs = stored.active === null ? -Infinity : heardAtMs + silenceMs;
  framework.replaceAtMs = standbys.size > 0 && successor(lead, framework) ? vacantAtMs : Infinity;
  framework.silentAtMs = heardAtMs + PATIENCE * silenceMs;
  // One that has resigned is known to be gone.
  const goneAtMs = stored.active === null ? heardAtMs : framework.silentAtMs;
  framework.expiresAtMs = goneAtMs + (stored.failoverTimeoutMs ?? Infinity);
  let dueAtMs = framework.state === "active" ? framework.silentAtMs : framework.expiresAtMs;
  for (const { channel } of standbys.values()) {
    dueAtMs = Math.min(dueAtMs, channel.heardAtMs + PATIENCE * silenceMs);
  }
  const isRemoved = framework.state === "removed";
  setTimer(
    lead.frameworkTimers,
    framework,
    isRemoved ? Infinity : Math.min(dueAtMs, framework.replaceAtMs),
  );
}

export function tickFramework(turn: Turn, lead: Lead, framework: Framework): void {
  for (const [peer, { channel }] of framework.standbys) {
    if (turn.nowMs < channel.heardAtMs + PATIENCE * lead.config.frameworkSilenceMs) continue;
    framework.standbys.delete(peer);
    close(turn, lead.listener, channel);
  }
  setDeadlines(lead, framework);
  moveFramework(turn, lead, framework, "tick", successor(lead, framework));
}

/** `next` is the standby that an event may make active. */
export function moveFramework(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  type: FrameworkEvent["type"],
  next?: Channel,
): void {
  for (const action of advance(frameworkChart, framework, { type, nowMs: turn.nowMs })) {
    perform(turn, lead, framework, action, next);
  }
  setDeadlines(lead, framework);
}

function perform(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  action: FrameworkAction,
  next?: Channel,
): void {
  const { id, stored } = framework;
  if (action === "deactivate") {
    lead.proposals.delete(framework);
    for (const offer of framework.offers) moveOffer(turn, lead, offer, "rescind");
    dropDemands(lead.allocator, id);
    forgetDemandsExpected(lead, id);
    if (framework.state === "removed") tellFramework(lead, framework, { type: "removed" });
    if (framework.channel !== null) close(turn, lead.listener, framework.channel);
    framework.channel = null;
  } else if (action === "killTasks") {
    remove(turn, lead, framework);
  } else if (next === undefined) {
    throw new Error(`no scheduler to ${action}`);
  } else if (action === "promote") {
    const { name, failoverTimeoutMs } = framework.standbys.get(next.peer) ?? stored;
    log(turn, "info", "promoted a scheduler", { framework: id, scheduler: next.peer });
    storeFramework(turn, lead, framework, {
      name,
      failoverTimeoutMs,
      active: next.peer,
      term: stored.term + 1,
    });
  } else {
    activate(turn, lead, framework, next);
  }
}

function storeFramework(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  change: Partial<StoredFramework>,
): void {
  framework.stored = { ...framework.stored, ...change };
  put(turn, lead.registry, "frameworks", framework.id, framework.stored);
}

function activate(turn: Turn, lead: Lead, framework: Framework, channel: Channel): void {
  const { term, birth } = framework.stored;
  framework.standbys.delete(channel.peer);
  framework.channel = channel;
  framework.heardAtMs = turn.nowMs;
  tellFramework(lead, framework, { type: "roles", roles: allRoles(lead) });
  const images = [...lead.registry.images].map(([name, { digest }]): [string, string] => [
    name,
    digest,
  ]);
  tellFramework(lead, framework, { type: "images", images });
  if (framework.id === BATCH_ID) tellRights(lead);
  tellFramework(lead, framework, { type: "active", term, birth });
  if (framework.id === APPS_ID)
    tellOfDrains(
      lead,
      [...lead.agents.values()].filter(({ isDrained }) => isDrained),
      true,
    );
  for (const agent of registeredAgents(lead)) {
    if (agent.channel === null || !agent.frameworks.has(framework.id)) continue;
    tellFramework(lead, framework, { type: "agent", agent: agent.id, state: "registered" });
  }
}

/** Or all, if most are. Frameworks return to a new leader when few of its agents have. */
function registeredAgents({ agents, allocator: { nodes } }: Lead): Iterable<Agent> {
  if (4 * nodes.size >= agents.size) return agents.values();
  return Array.from(nodes.keys(), (id) => agents.get(id) as Agent);
}

function remove(turn: Turn, lead: Lead, framework: Framework): void {
  const { id } = framework;
  log(turn, "info", "removed a framework", { framework: id });
  put(turn, lead.registry, "frameworks", id, null);
  lead.frameworks.delete(id);
  for (const { channel } of framework.standbys.values()) {
    tell(lead.listener, channel, { type: "removed" } satisfies ToFramework);
    close(turn, lead.listener, channel);
  }
  for (const agent of lead.agents.values()) {
    if (agent.frameworks.delete(id)) tellAgent(lead, agent, { type: "teardown", framework: id });
  }
}

function refuse(turn: Turn, lead: Lead, channel: Channel, message: string): void {
  tell(lead.listener, channel, { type: "refused", message } satisfies ToFramework);
  close(turn, lead.listener, channel);
}

/** An id is `OWNER/NAME`. Built-in ones have no owner. */
function findNoRoom({ frameworks }: Lead, id: string): string | undefined {
  if (frameworks.size >= MAX_FRAMEWORKS)
    return `the cluster has ${MAX_FRAMEWORKS} frameworks already`;
  const prefix = id.slice(0, id.lastIndexOf("/") + 1);
  if (prefix === "") return undefined;
  let owned = 0;
  for (const other of frameworks.keys()) {
    if (other.startsWith(prefix) && !other.includes("/", prefix.length)) owned += 1;
  }
  if (owned < MAX_FRAMEWORKS_OF_ONE_USER) return undefined;
  return `${prefix.slice(0, -1)} has ${MAX_FRAMEWORKS_OF_ONE_USER} frameworks already: see \`allot framework list\``;
}

function register(
  turn: Turn,
  lead: Lead,
  channel: Channel,
  message: Of<FrameworkMessage, "register">,
): void {
  const id = nameOf(channel.peer);
  const { name, failoverTimeoutMs } = message;
  let framework = lead.frameworks.get(id);
  if (/\s/.test(id)) return refuse(turn, lead, channel, "a framework's id may hold no space");
  if (framework === undefined) {
    const problem = findNoRoom(lead, id);
    if (problem !== undefined) return refuse(turn, lead, channel, problem);
    const birth = `${lead.epoch}.${channel.session}`;
    framework = trackFramework(turn, lead, id, {
      name,
      birth,
      term: 0,
      active: null,
      failoverTimeoutMs,
    });
  }
  if (framework.stored.active === channel.peer)
    return moveFramework(turn, lead, framework, "return", channel);
  if (framework.standbys.size >= MAX_STANDBYS) {
    return refuse(turn, lead, channel, `framework ${id} has ${MAX_STANDBYS} standbys already`);
  }
  framework.standbys.set(channel.peer, { channel, name, failoverTimeoutMs });
  if (message.takeOver || framework.stored.active === null) {
    return moveFramework(turn, lead, framework, "takeOver", channel);
  }
  tell(lead.listener, channel, { type: "standby" } satisfies ToFramework);
  setDeadlines(lead, framework);
}

export function fromFramework(
  turn: Turn,
  lead: Lead,
  channel: Channel,
  message: Exclude<FrameworkMessage, Problem>,
): void {
  if (!isOpen(lead.listener, channel)) return;
  if (message.type === "register") return register(turn, lead, channel, message);
  const framework = lead.frameworks.get(nameOf(channel.peer));
  if (framework === undefined) return;
  if (framework.channel === channel) return obey(turn, lead, framework, message);
  if (message.type === "resign" && framework.standbys.delete(channel.peer)) {
    close(turn, lead.listener, channel);
    setDeadlines(lead, framework);
  }
}

function obey(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  message: Exclude<FrameworkMessage, { type: "register" | "problem" }>,
): void {
  const { id } = framework;
  // Launched after this message, the task would miss its kill, or be reconciled as never started.
  missProposal(lead, framework);
  switch (message.type) {
    case "propose":
      lead.proposals.set(framework, message);
      return state(turn, lead, framework, message.demand);
    case "demand":
      return state(turn, lead, framework, message.demand);
    case "count":
      return setCount(lead.allocator, id, message.demand, message.count);
    case "accept":
      return accept(turn, lead, framework, message);
    case "decline":
      return decline(turn, lead, framework, message.offer, message.refuseMs);
    case "revive":
      return forgetRefusals(lead.allocator, id);
    case "extend":
      return extendSlot(turn, lead, framework, message);
    case "retime":
      return retimeSlot(turn, lead, framework, message);
    case "poll":
      return pollSlot(turn, lead, framework, message);
    case "release":
      return tellAgent(lead, lead.agents.get(message.agent), {
        type: "recall",
        slot: keyOf(id, message.slot),
      });
    case "signal": {
      const { type, agent, tasks, order } = message;
      return tellAgent(lead, lead.agents.get(agent), { type, framework: id, tasks, order });
    }
    case "readdress": {
      const { type, agent, task, addresses } = message;
      return tellAgent(lead, lead.agents.get(agent), { type, framework: id, task, addresses });
    }
    case "kill":
    case "save":
    case "acknowledge": {
      const { type, agent, tasks } = message;
      const to = lead.agents.get(agent);
      const order = { type, framework: id, tasks };
      noteForRelay(to, id, message);
      return type === "acknowledge"
        ? tellUnhurried(turn, lead, to, order)
        : tellAgent(lead, to, order);
    }
    case "reconcile":
      return reconcile(turn, lead, framework, message);
    case "resign":
      storeFramework(turn, lead, framework, { active: null });
      return moveFramework(turn, lead, framework, "resign");
    case "teardown":
      return moveFramework(turn, lead, framework, "teardown");
  }
}

function state(turn: Turn, lead: Lead, framework: Framework, demand: Demand): void {
  const isFull = (lead.allocator.demands.get(framework.id)?.size ?? 0) >= MAX_DEMANDS;
  const problem = isFull
    ? `it has ${MAX_DEMANDS} demands already`
    : ensureRole(turn, lead, demand.role);
  lead.hasNewDemand = true;
  if (problem === undefined) setDemand(lead.allocator, framework.id, demand, turn.nowMs);
  else
    tellFramework(lead, framework, { type: "problem", message: `demand ${demand.id}: ${problem}` });
}

/** Only the agent may say that a task never started, so the master waits for it or gives it up. */
function reconcile(
  turn: Turn,
  lead: Lead,
  framework: Framework,
  message: Of<FrameworkMessage, "reconcile">,
): void {
  const agent = lead.agents.get(message.agent);
  if (agent === undefined || agent.stored.isLost) {
    tellFramework(lead, framework, { type: "agent", agent: message.agent, state: "lost" });
    return;
  }
  agent.frameworks.add(framework.id);
  noteForRelay(agent, framework.id, message);
  expectDemands(turn, lead, agent, framework.id);
  tellUnhurried(turn, lead, agent, {
    type: "reconcile",
    framework: framework.id,
    tasks: message.tasks,
  });
  if (lead.unreachable.has(agent)) {
    tellFramework(lead, framework, { type: "agent", agent: agent.id, state: "unreachable" });
  }
}
