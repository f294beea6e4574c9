/** The leader's side of protocol/permits.ts: it answers executors that check in. */
import { type Address, nameOf } from "../../protocol/address.ts";
import { append, keepNewest } from "../../protocol/collections.ts";
import type { FrameOf } from "../../protocol/frame.ts";
import { MAX_RELAYED, TICKS } from "../../protocol/permits.ts";
import { keyOf, type Update } from "../../protocol/slot.ts";
import { close } from "../link/listener.ts";
import type { Turn } from "../turn.ts";
import { storeAgent } from "./agents.ts";
import { type Agent, type Lead, tellFramework } from "./lead.ts";
import { currentPanel, hasFrozen, reviewPanels, tickMs } from "./panels.ts";
import type { HeardExecutor } from "./permit-state.ts";
import { put } from "./registry.ts";
import { closeSlot } from "./slots.ts";

type CheckIn = FrameOf<"checkIn">;

export function takeCheckIn(turn: Turn, lead: Lead, from: Address, checkIn: CheckIn): void {
  const agent = lead.agents.get(nameOf(from));
  if (agent === undefined || tickMs(lead) === Infinity) return;
  if (checkIn.life < agent.stored.life) {
    turn.effects.push({ type: "send", to: from, frame: { type: "givenUp", life: checkIn.life } });
    return;
  }
  if (agent.stored.isLost || !isNews(agent.executor, from, checkIn)) return;
  const executor = noteCheckIn(turn, lead, agent, from, checkIn);
  agent.lostAtMs = turn.nowMs + lead.config.agentLostAfterMs;
  const orders = relay(turn, lead, agent, checkIn);
  // A permit would wait for room. Without permits, the voters keep every executor going.
  if (lead.stall !== null) return;
  reviewPanels(turn, lead);
  const panel = checkIn.peer === undefined ? null : currentPanel(lead);
  if (panel) executor.newestPanel = Math.max(executor.newestPanel, panel.id);
  if (panel || checkIn.offered !== undefined) confirmOffice(turn, lead);
  executor.receipt = { text: `${lead.epoch} ${checkIn.stamp.number}`, atMs: turn.nowMs };
  const frame: FrameOf<"permit"> = {
    type: "permit",
    stamp: checkIn.stamp,
    receipt: executor.receipt.text,
    tickMs: tickMs(lead),
    // With too few voters, any executor may be the next, and a new cluster is guarded sooner.
    isVoter: !!agent.stored.seats?.length || (panel === null && checkIn.peer !== undefined),
    panel: panel?.id === checkIn.offered ? undefined : panel,
    orders,
  };
  turn.effects.push({ type: "send", to: from, frame });
}

function isNews(known: HeardExecutor | null, from: Address, checkIn: CheckIn): boolean {
  if (known?.address === from) return checkIn.stamp.number > known.number;
  return known === null || checkIn.generation > known.generation;
}

function noteCheckIn(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  address: Address,
  { generation, stamp, peer, panel, offered, receipt, votes }: CheckIn,
): HeardExecutor {
  const { nowMs } = turn;
  const known = agent.executor?.address === address ? agent.executor : null;
  const sentAfterMs = known?.receipt?.text === receipt ? known?.receipt?.atMs : undefined;
  const loyal = known?.votes === votes ? known.loyal : { fromMs: nowMs, toMs: -Infinity };
  loyal.toMs = sentAfterMs ?? loyal.toMs;
  // A late check-in must not pass for news that the executor is no longer guarded.
  const isGuarded = panel !== undefined || (sentAfterMs === undefined && agent.stored.isGuarded);
  if (!isGuarded !== !agent.stored.isGuarded)
    storeAgent(turn, lead, agent, { isGuarded: isGuarded || undefined });
  const newestPanel = agent.executor?.newestPanel ?? lead.permits.inherited;
  const isClear = offered === undefined && sentAfterMs !== undefined;
  agent.executor = {
    ...{ address, generation, peer, votes, loyal, number: stamp.number, heardAtMs: nowMs },
    receipt: known?.receipt ?? null,
    oldestPanel: panel ?? offered ?? (isClear ? newestPanel : 0),
    newestPanel,
  };
  return agent.executor;
}

/**
 * What follows a write leaves only if that write came before any successor opened the registry. So
 * a leader that was replaced unawares gives permits for no longer than its successor allows for.
 */
function confirmOffice(turn: Turn, lead: Lead): void {
  const { permits, registry } = lead;
  if (turn.nowMs < permits.confirmedUntilMs) return;
  const ticksMs = [...permits.panels.values()].map((panel) => panel.tickMs);
  permits.confirmedUntilMs = turn.nowMs + TICKS.office * Math.min(tickMs(lead), ...ticksMs);
  put(turn, registry, "counters", "permitsOfEpoch", lead.epoch);
}

/** While the agent is out of reach, its executor reports endings and takes kills in its place. */
function relay(
  turn: Turn,
  lead: Lead,
  agent: Agent,
  { work }: CheckIn,
): FrameOf<"permit">["orders"] {
  if (agent.state !== "unreachable") {
    agent.relay = null;
    return undefined;
  }
  if (agent.relay === null || agent.channel !== null) {
    agent.relay = { kills: new Map(), passedOn: new Set() };
    // The agent must then register again, and so state all that has changed behind its back.
    if (agent.channel !== null) close(turn, lead.listener, agent.channel);
    agent.channel = null;
    // They reconcile, and repeat the kills that went to the agent in vain.
    for (const id of agent.frameworks) {
      const news = { type: "agent", agent: agent.id, state: "registered" } as const;
      tellFramework(lead, lead.frameworks.get(id), news);
    }
  }
  const { kills, passedOn } = agent.relay;
  const byFramework = new Map<string, Update[]>();
  for (const { framework, update } of work?.endings ?? []) {
    const key = keyOf(framework, update.task);
    kills.delete(key);
    if (!passedOn.has(key)) append(byFramework, framework, update);
    passedOn.add(key);
  }
  keepNewest(passedOn, 2 * MAX_RELAYED);
  for (const [id, updates] of byFramework)
    tellFramework(lead, lead.frameworks.get(id), { type: "updates", agent: agent.id, updates });
  const open = new Set(work?.slots ?? agent.slots.keys());
  for (const key of agent.slots.keys()) if (!open.has(key)) closeSlot(turn, lead, agent, key);
  const frameworks = new Set([...open].map((key) => key.slice(0, key.indexOf(" "))));
  const removedFrameworks = [...frameworks].filter((id) => !lead.frameworks.has(id));
  return { kills: [...kills.values()], removedFrameworks };
}

export function relayKills(
  agent: Agent | undefined,
  framework: string,
  tasks: readonly string[],
): void {
  if (!agent?.relay) return;
  for (const task of tasks) agent.relay.kills.set(keyOf(framework, task), { framework, task });
  keepNewest(agent.relay.kills, MAX_RELAYED);
}

/** Puts off the loss of an agent whose tasks may still be working, and could be stopped. */
export function awaitFreeze(turn: Turn, lead: Lead, agent: Agent): void {
  if (turn.nowMs < agent.lostAtMs || !agent.stored.isGuarded) return;
  if (!hasFrozen(turn, lead, agent)) agent.lostAtMs = turn.nowMs + tickMs(lead);
}
