/** While an agent is out of reach, its executor reports on attempts and takes kills in its place. */
import { append, keepNewest } from "../../protocol/collections.ts";
import type { FrameOf } from "../../protocol/frame.ts";
import type { FrameworkMessage, Of } from "../../protocol/messages.ts";
import { MAX_RELAYED, TICKS } from "../../protocol/permits.ts";
import { isEnding, keyOf, type Update } from "../../protocol/slot.ts";
import { close } from "../link/listener.ts";
import type { Turn } from "../turn.ts";
import { type Agent, type Lead, tellFramework } from "./lead.ts";
import { tickMs } from "./panels.ts";
import type { Relay } from "./permit-state.ts";
import { silenceMs } from "./silence.ts";
import { closeSlot, refuseTasks } from "./slots.ts";

/** Attempts that one relay keeps track of. An agent knows of no more. */
const MAX_TRACKED = 200_000;

type Work = NonNullable<FrameOf<"checkIn">["work"]>;

/** Returns the orders for the executor, or that the agent can be given up at no cost. */
export function relay(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  sentAfterMs: number,
  work: Work | undefined,
): FrameOf<"permit">["orders"] | "nothingLeft" {
  if (agent.state !== "unreachable") {
    agent.relay = null;
    return undefined;
  }
  if (agent.relay === null || agent.channel !== null) agent.relay = startRelay(turn, lead, agent);
  const { kills, sinceMs, overdueAtMs, settled } = agent.relay;
  // An older list may lack what the agent has launched since.
  if (work === undefined || sentAfterMs < sinceMs) return { kills: [], removedFrameworks: [] };
  passOn(lead, agent.id, agent.relay, work.reports);
  if (!work.reports.every(({ update }) => isEnding(update))) agent.relay.busyAtMs = turn.nowMs;
  const open = new Set(work.slots);
  for (const key of agent.slots.keys()) if (!open.has(key)) closeSlot(turn, lead, agent, key);
  if (work.attempts !== undefined && turn.nowMs >= overdueAtMs) {
    if (work.attempts.every((key) => settled.has(key))) return "nothingLeft";
    giveUpMissing(lead, agent.relay, new Set(work.attempts));
  }
  const frameworks = new Set(work.slots.map((key) => key.slice(0, key.indexOf(" "))));
  const removedFrameworks = [...frameworks].filter((id) => !lead.frameworks.has(id));
  return { kills: [...kills.values()].slice(0, MAX_RELAYED), removedFrameworks };
}

/** Whether tasks are known to run there, though the agent itself is out of reach. */
export function isExecutorBusy({ nowMs }: Turn, lead: Lead, { relay }: Agent): boolean {
  return relay !== null && nowMs < relay.busyAtMs + TICKS.silence * tickMs(lead);
}

function startRelay(turn: Turn, lead: Lead, agent: Agent): Relay {
  // The agent must then register again, and so state all that has changed behind its back.
  if (agent.channel !== null) close(turn, lead.listener, agent.channel);
  agent.channel = null;
  // They reconcile, and repeat the kills that went to the agent in vain.
  for (const id of agent.frameworks) {
    const news = { type: "agent", agent: agent.id, state: "registered" } as const;
    tellFramework(lead, lead.frameworks.get(id), news);
  }
  const lostAtMs = agent.silentAtMs - silenceMs(lead) + lead.config.agentLostAfterMs;
  return {
    sinceMs: turn.nowMs,
    busyAtMs: -Infinity,
    // After an outage, the executor may merely be the first of the two to be back.
    overdueAtMs: Math.max(lostAtMs, turn.nowMs + TICKS.voterAway * tickMs(lead)),
    ...{ kills: new Map(), passedOn: new Map(), settled: new Set(), awaited: new Map() },
  };
}

function passOn(lead: Lead, agent: string, relay: Relay, reports: Work["reports"]): void {
  const { kills, passedOn, settled } = relay;
  const byFramework = new Map<string, Update[]>();
  for (const { framework, update } of reports) {
    const key = keyOf(framework, update.task);
    if (isEnding(update)) kills.delete(key);
    if (isEnding(update) && !lead.frameworks.has(framework)) settled.add(key);
    if (settled.has(key) || passedOn.get(key) === update.state) continue;
    passedOn.set(key, update.state);
    append(byFramework, framework, update);
  }
  keepNewest(passedOn, MAX_TRACKED);
  keepNewest(settled, MAX_TRACKED);
  for (const [id, updates] of byFramework)
    tellFramework(lead, lead.frameworks.get(id), { type: "updates", agent, updates });
}

/** These never reached the executor, or ran under an earlier one. Only the agent knows which. */
function giveUpMissing(lead: Lead, { awaited, kills }: Relay, present: Set<string>): void {
  for (const [id, tasks] of awaited) {
    const missing = tasks.filter((task) => !present.has(keyOf(id, task))).map((id) => ({ id }));
    const framework = lead.frameworks.get(id);
    if (framework) refuseTasks(lead, framework, missing, { state: "lost", reason: "agent-lost" });
  }
  awaited.clear();
  for (const key of kills.keys()) if (!present.has(key)) kills.delete(key);
}

/** Notes what a framework says to an agent, if that goes unheard. */
export function noteForRelay(
  agent: Agent | undefined,
  framework: string,
  { type, tasks }: Of<FrameworkMessage, "kill" | "save" | "acknowledge" | "reconcile">,
): void {
  if (!agent?.relay || agent.channel !== null) return;
  const { kills, passedOn, settled, awaited } = agent.relay;
  if (type === "reconcile") {
    awaited.set(framework, tasks);
    passedOn.clear();
  }
  for (const task of tasks) {
    const key = keyOf(framework, task);
    if (type === "kill") kills.set(key, { framework, task });
    else if (type === "acknowledge") settled.add(key);
  }
  keepNewest(kills, MAX_TRACKED);
  keepNewest(settled, MAX_TRACKED);
}
