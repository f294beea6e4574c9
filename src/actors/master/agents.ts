/** The master's agents, each moved by the agent chart. */

import { placeDemandsAgain } from "../../allocator/demands.ts";
import { changeSlot } from "../../allocator/grants.ts";
import { addNode, removeNode, setImages } from "../../allocator/nodes.ts";
import { type Address, nameOf } from "../../protocol/address.ts";
import { FIRST_VERSION } from "../../protocol/census.ts";
import { isSameData, partitionPoint } from "../../protocol/collections.ts";
import { type AgentMessage, DISMISSAL, type Of, type Problem } from "../../protocol/messages.ts";
import { isEnding } from "../../protocol/slot.ts";
import { type AgentAction, type AgentEvent, agentChart } from "../../statecharts/agent.ts";
import { advance } from "../../statecharts/chart.ts";
import { slotChange } from "../../statecharts/slot.ts";
import { takeHello } from "../link/admission.ts";
import type { Channel } from "../link/channel.ts";
import { close, type Hello, tell } from "../link/listener.ts";
import { setTimer } from "../timers.ts";
import { log, type Turn } from "../turn.ts";
import { closeNode, takeUpDrain, tellOfDrains } from "./drains.ts";
import { passUpdates } from "./framework-tasks.ts";
import { setLent, setProblem } from "./health.ts";
import { type Agent, type Lead, tellAgent, tellFramework } from "./lead.ts";
import { noteOutgrown } from "./loans.ts";
import { rescindOn } from "./offers.ts";
import { tellUnhurried } from "./pacing.ts";
import { unseat } from "./permit-state.ts";
import { dropOldest, holdOn, keyOfHold, put, type StoredAgent } from "./registry.ts";
import { restartSilence, restMs, silenceMs } from "./silence.ts";
import { closeSlot, openSlot, remindGangs, vacate } from "./slots.ts";

const MAX_AGENTS = 200_000;
const MAX_DISMISSED = 10_000;
/** When most agents fall silent at once, the part of them declared lost in each timeout. */
const MASS_LOSS_PART = 0.01;

export function trackAgent(turn: Turn, lead: Lead, id: string, stored: StoredAgent): Agent {
  const agent: Agent = {
    state: stored.isLost ? "lost" : agentChart.initial,
    id,
    stored,
    channel: null,
    node: null,
    slots: new Map(),
    frameworks: new Set(),
    silentAtMs: Infinity,
    lostAtMs: Infinity,
    isDrained: false,
    drainAtMs: Infinity,
    isOnHold: lead.registry.counters.has(keyOfHold(id)),
    evictAtMs: Infinity,
    drainByMs: Infinity,
    restMs: restMs(lead),
    executor: null,
    relay: null,
  };
  takeUpDrain(turn, agent);
  lead.agents.set(id, agent);
  setName(lead, stored.info.name, agent);
  if (stored.isLost) return agent;
  restartSilence(turn, lead, agent);
  afterMove(lead, agent);
  return agent;
}

function setName(lead: Lead, name: string, agent: Agent | null): void {
  if (agent === null) lead.agentsByName.delete(name);
  else lead.agentsByName.set(name, agent);
  lead.agentNames = null;
}

/** One page of the agents, in order of name. */
export function agentsAfter(lead: Lead, after: string | undefined, limit = Infinity): Agent[] {
  lead.agentNames ??= [...lead.agentsByName.keys()].sort();
  const from = after === undefined ? 0 : partitionPoint(lead.agentNames, (name) => name <= after);
  return lead.agentNames
    .slice(from, from + limit)
    .map((name) => lead.agentsByName.get(name) as Agent);
}

export function helloFromAgent(turn: Turn, lead: Lead, from: Address, hello: Hello): void {
  takeHello(turn, lead.admission, lead.listener, from, hello);
  const agent = lead.admission.waiting.has(from) ? lead.agents.get(nameOf(from)) : undefined;
  if (agent?.state !== "expected") return;
  // It is this leader that keeps it waiting.
  restartSilence(turn, lead, agent);
  afterMove(lead, agent);
}

export function heardFromAgent(turn: Turn, lead: Lead, agent: Agent): void {
  restartSilence(turn, lead, agent);
  moveAgent(turn, lead, agent, "heard");
}

export function tickAgent(turn: Turn, lead: Lead, agent: Agent): void {
  const { unreachable, agents, config } = lead;
  // So many at once is more likely this master's own link than so many failures.
  const isSuspect = unreachable.size > 1 && 2 * unreachable.size > lead.allocator.nodes.size;
  if (isSuspect && unreachable.has(agent) && turn.nowMs >= agent.lostAtMs) {
    if (turn.nowMs < lead.nextLossAtMs) agent.lostAtMs = lead.nextLossAtMs;
    else
      lead.nextLossAtMs =
        turn.nowMs + config.agentLostAfterMs / Math.ceil(agents.size * MASS_LOSS_PART);
  }
  moveAgent(turn, lead, agent, "tick");
}

export function moveAgent(turn: Turn, lead: Lead, agent: Agent, type: AgentEvent["type"]): void {
  for (const action of advance(agentChart, agent, { type, nowMs: turn.nowMs })) {
    perform(turn, lead, agent, action);
  }
  if (agent.slots.size === 0) advance(agentChart, agent, { type: "emptied", nowMs: turn.nowMs });
  afterMove(lead, agent);
}

function afterMove(lead: Lead, agent: Agent): void {
  const { state } = agent;
  const track = (agents: Set<Agent>, isIn: boolean): unknown =>
    isIn ? agents.add(agent) : agents.delete(agent);
  if (agent.node !== null) agent.node.isOnHold = state === "onHold";
  track(lead.expected, state === "expected");
  track(lead.unreachable, state === "unreachable");
  if (!lead.allocator.isRecovered && lead.expected.size === 0) {
    lead.allocator.isRecovered = true;
    placeDemandsAgain(lead.allocator);
    lead.allocator.isDirty = true;
  }
  const evictAtMs = state === "draining" ? agent.evictAtMs : Infinity;
  const drainAtMs = state === "active" || state === "onHold" ? agent.drainAtMs : Infinity;
  const dueAtMs =
    state === "unreachable" ? agent.lostAtMs : Math.min(agent.silentAtMs, evictAtMs, drainAtMs);
  setTimer(lead.agentTimers, agent, dueAtMs);
}

function perform(turn: Turn, lead: Lead, agent: Agent, action: AgentAction): void {
  const { stored } = agent;
  const { name } = stored.info;
  switch (action) {
    case "lend":
    case "withhold":
      setLent(turn, lead, agent, action === "lend");
      break;
    case "beginDrain":
      setDrain(turn, lead, agent, { drain: { deadlineMs: stored.plannedDrain?.deadlineMs } });
      break;
    case "migrate":
      agent.evictAtMs = agent.drainByMs;
      vacate(turn, lead, agent, "savers");
      break;
    case "evict":
      agent.evictAtMs = Infinity;
      vacate(turn, lead, agent, "all");
      break;
    case "tellUnreachable":
      log(turn, "warn", "an agent is unreachable", { agent: name });
      tellFrameworks(turn, lead, agent, "unreachable");
      break;
    case "tellRegistered":
      tellFrameworks(turn, lead, agent, "registered");
      break;
    case "declareLost":
      log(turn, "warn", "an agent is lost", { agent: name, hasFrozen: stored.isGuarded === true });
      lead.counters.agentsLost += 1;
      storeAgent(turn, lead, agent, { isLost: true, life: stored.life + 1 });
      giveUp(turn, lead, agent);
      break;
    case "forget":
      put(turn, lead.registry, "agents", agent.id, null);
      lead.agents.delete(agent.id);
      unseat(lead.permits, agent.id, turn.nowMs);
      setName(lead, name, null);
      giveUp(turn, lead, agent);
      break;
  }
}

export function storeAgent(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  change: Partial<StoredAgent>,
): void {
  const stored = Object.assign({}, agent.stored, change);
  const isStored = lead.registry.agents.has(agent.id);
  if (isStored && isSameData(stored, agent.stored)) return;
  agent.stored = stored;
  put(turn, lead.registry, "agents", agent.id, stored);
}

/** It takes the place of any other drain, planned or under way. The caller moves the chart. */
export function setDrain(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  { drain, plannedDrain }: Pick<StoredAgent, "drain" | "plannedDrain">,
): void {
  storeAgent(turn, lead, agent, { drain, plannedDrain });
  takeUpDrain(turn, agent);
  agent.evictAtMs = agent.drainByMs;
  closeNode(turn, lead, agent);
  tellOfDrains(lead, [agent], agent.isDrained);
}

function tellFrameworks(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  state: "registered" | "unreachable" | "lost",
): void {
  for (const id of agent.frameworks) {
    tellUnhurried(turn, lead, lead.frameworks.get(id), { type: "agent", agent: agent.id, state });
  }
}

function giveUp(turn: Turn, lead: Lead, agent: Agent): void {
  tellFrameworks(turn, lead, agent, "lost");
  agent.frameworks.clear();
  dropNode(turn, lead, agent);
  if (agent.channel !== null) close(turn, lead.listener, agent.channel);
  agent.channel = null;
  agent.silentAtMs = Infinity;
}

function dropNode(turn: Turn, lead: Lead, agent: Agent): void {
  rescindOn(turn, lead, agent);
  for (const key of agent.slots.keys()) closeSlot(turn, lead, agent, key);
  if (agent.node !== null) removeNode(lead.allocator, agent.node);
  agent.node = null;
}

export function removeAgent(turn: Turn, lead: Lead, agent: Agent): void {
  if (agent.channel !== null) {
    put(turn, lead.registry, "dismissed", agent.channel.peer, true);
    dropOldest(turn, lead.registry, "dismissed", MAX_DISMISSED);
    tellAgent(lead, agent, { type: "refused", message: DISMISSAL });
  }
  moveAgent(turn, lead, agent, "remove");
}

export function fromAgent(
  turn: Turn,
  lead: Lead,
  channel: Channel,
  message: Exclude<AgentMessage, Problem>,
): void {
  if (message.type === "register") return register(turn, lead, channel, message);
  const agent = lead.agents.get(nameOf(channel.peer));
  if (agent?.channel !== channel) return;
  if (message.type === "updates") {
    const framework = lead.frameworks.get(message.framework);
    const updates = passUpdates(lead, agent, message.framework, message.updates);
    const news = { type: "updates", agent: agent.id, updates } as const;
    if (updates.some(isEnding)) tellFramework(lead, framework, news);
    else tellUnhurried(turn, lead, framework, news);
  } else if (message.type === "closed") {
    for (const key of message.slots) closeSlot(turn, lead, agent, key);
    if (agent.isDrained) moveAgent(turn, lead, agent, "tick");
  } else if (message.type === "stays") {
    const grant = agent.slots.get(message.slot);
    if (grant?.slot) changeSlot(lead.allocator, grant, slotChange(grant.slot, "stays"), turn.nowMs);
    agent.evictAtMs = agent.drainByMs;
    moveAgent(turn, lead, agent, "tick");
  } else if (message.type === "outgrown") {
    noteOutgrown(turn, lead, agent, message);
  } else if (message.type === "health") {
    setProblem(turn, lead, agent, message.problem);
  } else if (message.type === "disk") {
    agent.disk = message.filling ?? undefined;
  } else if (message.type === "load") {
    if (agent.node !== null) agent.node.load = message.load;
  } else if (message.type === "images") {
    if (agent.node !== null) setImages(lead.allocator, agent.node, message.images);
  } else {
    moveAgent(turn, lead, agent, "stop");
    tellAgent(lead, agent, { type: "released" });
  }
}

function register(
  turn: Turn,
  lead: Lead,
  channel: Channel,
  report: Of<AgentMessage, "register">,
): void {
  const id = nameOf(channel.peer);
  const { info } = report;
  const known = lead.agents.get(id);
  // From a process that has since been replaced.
  if (known?.channel && known.channel.session > channel.session)
    return close(turn, lead.listener, channel);
  const refusal = findRefusal(lead, channel, id, info.name);
  if (refusal !== undefined) {
    tell(lead.listener, channel, { type: "refused", message: refusal });
    return close(turn, lead.listener, channel);
  }
  const namesake = lead.agentsByName.get(info.name);
  if (namesake !== undefined && namesake !== known) moveAgent(turn, lead, namesake, "remove");

  // One that is not in the registry was removed, so whatever it runs has been given up.
  const agent =
    known ??
    trackAgent(turn, lead, id, { info, life: report.life + 1, isLost: false, drain: null });
  dropNode(turn, lead, agent);
  if (agent.channel !== null) close(turn, lead.listener, agent.channel);
  if (agent.stored.info.name !== info.name) {
    setName(lead, agent.stored.info.name, null);
    setName(lead, info.name, agent);
  }
  storeAgent(turn, lead, agent, { info, isLost: false, ...confinement(known, channel, report) });
  // One whose credentials have outlasted a restore has not been to a gateway since.
  if (report.token !== undefined && lead.registry.tokens.get(report.token)?.isOnHold) {
    holdOn(turn, lead.registry, id, report.token);
    agent.isOnHold = true;
  }
  agent.channel = channel;
  agent.restMs = 0;
  agent.version = report.version ?? FIRST_VERSION;
  agent.executorVersion = report.executorVersion ?? FIRST_VERSION;
  agent.disk = undefined;
  const can = { agent: channel.otherRelease?.capabilities, executor: report.executorCan };
  agent.node = addNode(lead.allocator, id, agent.stored.info, can);
  closeNode(turn, lead, agent);
  const isStale = report.life !== agent.stored.life;
  for (const slot of report.slots) {
    const change = isStale && { ...slotChange(slot, "requeue"), gang: undefined };
    openSlot(turn, lead, agent, change ? { ...slot, ...change } : slot);
  }
  const heartbeatMs = Math.min(silenceMs(lead) / 3, Number.MAX_SAFE_INTEGER);
  tellAgent(lead, agent, { type: "registered", life: agent.stored.life, heartbeatMs });
  remindGangs(turn, lead, agent);
  for (const framework of report.frameworks) agent.frameworks.add(framework);
  for (const framework of agent.frameworks) {
    if (lead.frameworks.has(framework)) continue;
    agent.frameworks.delete(framework);
    tellAgent(lead, agent, { type: "teardown", framework });
  }
  restartSilence(turn, lead, agent);
  moveAgent(turn, lead, agent, "register");
}

/** Only an agent that the first release admitted is spared, and only until its executor is replaced. */
function confinement(
  known: Agent | undefined,
  channel: Channel,
  { executorCan }: Of<AgentMessage, "register">,
): Partial<StoredAgent> {
  const can = executorCan ?? channel.otherRelease?.capabilities;
  return known && can?.includes("own-data") === false ? {} : { isConfined: true };
}

function findRefusal(lead: Lead, channel: Channel, id: string, name: string): string | undefined {
  const namesake = lead.agentsByName.get(name);
  if (lead.registry.dismissed.has(channel.peer)) return DISMISSAL;
  if (namesake !== undefined && namesake.id !== id && !namesake.stored.isLost) {
    return (
      `another agent is named ${name}, on ${namesake.stored.info.host}: choose another --name, ` +
      `or run \`allot agent remove ${name}\` if that one is gone for good`
    );
  }
  if (!lead.agents.has(id) && lead.agents.size >= MAX_AGENTS) {
    return `the cluster has ${MAX_AGENTS} agents already: remove those that are lost`;
  }
  return undefined;
}
