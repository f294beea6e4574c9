/**
 * The voters, as the leader knows them. An executor goes by one panel of voters, and the leader
 * keeps each panel for as long as any executor may go by it, so a change needs no agreement.
 */
import { type Address, nameOf } from "../../protocol/address.ts";
import { append, ensure } from "../../protocol/collections.ts";
import { MAX_VOTERS, majorityOf, type Panel, TICKS } from "../../protocol/permits.ts";
import { log, type Turn } from "../turn.ts";
import { storeAgent } from "./agents.ts";
import type { Agent, Lead } from "./lead.ts";
import type { SeatedPanel } from "./permit-state.ts";
import type { StoredAgent } from "./registry.ts";

/** With so many still in use, the voters stay as they are. */
const MAX_PANELS = 32;

export function tickMs({ config }: Lead): number {
  return config.agentLostAfterMs / TICKS.lost;
}

/** Each panel is stored as seats in its voters' rows. */
export function restorePanels({ nowMs }: Turn, lead: Lead): void {
  const { permits } = lead;
  for (const { id: agent, stored } of lead.agents.values()) {
    for (const { panel: id, size, tickMs, executor } of stored.seats ?? []) {
      const panel = ensure(permits.panels, id, () => ({ id, size, tickMs, voters: new Map() }));
      panel.voters.set(agent, executor);
      permits.lastId = Math.max(permits.lastId, id);
    }
  }
  permits.current = permits.panels.get(permits.lastId) ?? null;
  permits.inherited = permits.lastId;
  if (permits.current !== null) permits.tookOverAtMs = nowMs;
}

/** Undefined until all its voters have told this leader where they are. */
export function currentPanel(lead: Lead): Panel | null | undefined {
  const { current } = lead.permits;
  if (current === null) return null;
  const voters = [...current.voters].flatMap(([id, executor]): Address[] => {
    const heard = lead.agents.get(id)?.executor;
    return heard?.address === executor && heard.peer !== undefined ? [heard.peer] : [];
  });
  if (voters.length < current.size) return undefined;
  return { id: current.id, tickMs: current.tickMs, voters };
}

/** At most once a tick, as it looks at every agent. */
export function reviewPanels(turn: Turn, lead: Lead): void {
  const { permits } = lead;
  if (turn.nowMs < permits.reviewAtMs) return;
  // After an outage all seem absent, so the voters get time to return.
  const awayMs = TICKS.voterAway * tickMs(lead);
  const isFirstHeard = permits.current !== null && turn.nowMs >= permits.reviewAtMs + awayMs;
  permits.reviewAtMs = turn.nowMs + (isFirstHeard ? awayMs : tickMs(lead));
  if (isFirstHeard) return;
  const before = [...permits.panels.values()];
  if (permits.panels.size > 1) retirePanels(lead);
  renewPanel(turn, lead);
  const all = [...before, ...permits.panels.values()];
  for (const agent of new Set(all.flatMap((panel) => votersOf(lead, panel))))
    storeAgent(turn, lead, agent, { seats: seatsOf(lead, agent) });
}

/** Those that have not been removed. */
function votersOf({ agents }: Lead, panel: SeatedPanel | null): Agent[] {
  return [...(panel?.voters.keys() ?? [])].flatMap((id) => agents.get(id) ?? []);
}

function seatsOf({ permits }: Lead, agent: Agent): StoredAgent["seats"] {
  return [...permits.panels.values()].flatMap(({ id, size, tickMs, voters }) => {
    const executor = voters.get(agent.id);
    return executor === undefined ? [] : { panel: id, size, tickMs, executor };
  });
}

/** Makes a new panel if a voter has left, or a better one can be had. */
function renewPanel(turn: Turn, lead: Lead): void {
  const { permits } = lead;
  const { current } = permits;
  const isPresent = ({ executor, stored }: Agent): boolean =>
    executor?.peer !== undefined &&
    !stored.isLost &&
    turn.nowMs < executor.heardAtMs + TICKS.voterAway * tickMs(lead);
  const seated = votersOf(lead, current);
  const staying = seated.filter(isPresent);
  const isIntact =
    current?.tickMs === tickMs(lead) &&
    staying.length === current.size &&
    currentPanel(lead) !== undefined;
  if (isIntact && current.size === MAX_VOTERS && machinesOf(staying).size === MAX_VOTERS) return;
  const chosen = chooseVoters(
    new Set([...staying, ...[...lead.agents.values()].filter(isPresent)]),
  );
  const isSame = chosen.length === staying.length && chosen.every((one) => staying.includes(one));
  if ((isIntact && isSame) || permits.panels.size >= MAX_PANELS) return;
  const mayReturn = ({ executor, stored }: Agent): boolean =>
    !stored.isLost && (executor === null || executor.peer !== undefined);
  if (chosen.length >= 2) permits.current = seatPanel(turn, lead, chosen);
  // With nobody to ask, an agent could not tell an outage from being cut off.
  else if (seated.filter(mayReturn).length < 2) permits.current = null;
}

function machinesOf(agents: Iterable<Agent>): Map<string, Agent[]> {
  const machines = new Map<string, Agent[]>();
  for (const agent of agents) append(machines, nameOf(agent.executor?.peer as Address), agent);
  return machines;
}

/** One on each machine, so that none has a majority of its own, unless all share a machine. */
function chooseVoters(candidates: Iterable<Agent>): Agent[] {
  const machines = [...machinesOf(candidates)];
  const networked = machines.filter(([host]) => !/^(127\.|::1$)/.test(host));
  if (networked.length > 1) return networked.slice(0, MAX_VOTERS).map(([, [one]]) => one as Agent);
  return machines.find(([, agents]) => agents.length > 1)?.[1].slice(0, MAX_VOTERS) ?? [];
}

function seatPanel(turn: Turn, lead: Lead, voters: readonly Agent[]): SeatedPanel {
  const { permits } = lead;
  // Not merely the next number, which a registry restored from a backup would give again.
  const id = Math.max(permits.lastId + 1, Math.floor(turn.wallMs));
  const panel = { id, size: voters.length, tickMs: tickMs(lead), voters: new Map() };
  for (const agent of voters) panel.voters.set(agent.id, agent.executor?.address);
  permits.lastId = id;
  permits.panels.set(id, panel);
  log(turn, "info", "chose voters", { agents: voters.map(({ stored }) => stored.info.name) });
  return panel;
}

/** The one that it last named, and any that it may have been offered since. */
function mayGoBy({ permits }: Lead, { executor, stored }: Agent, { id }: SeatedPanel): boolean {
  if (executor === null) return stored.isGuarded === true && id <= permits.inherited;
  return id >= Math.min(executor.oldestPanel, executor.newestPanel) && id <= executor.newestPanel;
}

function retirePanels(lead: Lead): void {
  const { panels, lastId } = lead.permits;
  const agents = [...lead.agents.values()].filter(({ stored }) => !stored.isLost);
  for (const panel of panels.values()) {
    if (panel.id !== lastId && !agents.some((agent) => mayGoBy(lead, agent, panel)))
      panels.delete(panel.id);
  }
}

/**
 * Whether the agent's executor has frozen its tasks for certain: for longer than a permit lasts,
 * no leader gave it one, and too few voters were left to renew it.
 */
export function hasFrozen({ nowMs }: Turn, lead: Lead, agent: Agent): boolean {
  const { panels, tookOverAtMs } = lead.permits;
  return [...panels.values()].every((panel) => {
    if (!mayGoBy(lead, agent, panel)) return true;
    const byFormerLeaderMs = tookOverAtMs + TICKS.office * panel.tickMs;
    const heardAtMs = agent.executor?.heardAtMs ?? -Infinity;
    const permittedAtMs = Math.max(heardAtMs, byFormerLeaderMs, panel.removedAtMs ?? -Infinity);
    const voters = votersOf(lead, panel);
    const spans = voters.flatMap(({ executor }) => executor?.loyal ?? []);
    const starts = [permittedAtMs, ...spans.map(({ fromMs }) => Math.max(fromMs, permittedAtMs))];
    return starts.some((startMs) => {
      const endMs = startMs + TICKS.wait * panel.tickMs;
      const loyal = spans.filter(({ fromMs, toMs }) => fromMs <= startMs && toMs >= endMs);
      return nowMs >= endMs && voters.length - loyal.length < majorityOf(panel.size);
    });
  });
}
