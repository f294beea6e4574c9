/** The leader's side of protocol/permits.ts: it answers executors that check in. */
import { type Address, nameOf } from "../../protocol/address.ts";
import type { FrameOf } from "../../protocol/frame.ts";
import { TICKS } from "../../protocol/permits.ts";
import { log, type Turn } from "../turn.ts";
import { moveAgent, storeAgent } from "./agents.ts";
import type { Agent, Lead } from "./lead.ts";
import { currentPanel, hasFrozen, reviewPanels, tickMs } from "./panels.ts";
import type { HeardExecutor } from "./permit-state.ts";
import { put } from "./registry.ts";
import { relay } from "./relay.ts";

type CheckIn = FrameOf<"checkIn">;

export function takeCheckIn(turn: Turn, lead: Lead, from: Address, checkIn: CheckIn): void {
  if (tickMs(lead) === Infinity) return;
  const agent = lead.agents.get(nameOf(from));
  if (agent === undefined || checkIn.life < agent.stored.life) {
    // It was removed, unless it has joined a leader that has replaced this one.
    if (agent === undefined) confirmOffice(turn, lead, "now");
    turn.effects.push({ type: "send", to: from, frame: { type: "givenUp", life: checkIn.life } });
    return;
  }
  if (agent.stored.isLost || !isNews(agent.executor, from, checkIn)) return;
  const executor = noteCheckIn(turn, lead, agent, from, checkIn);
  const orders = relay(turn, lead, agent, executor.sentAfterMs, checkIn.work);
  if (orders === "nothingLeft") {
    agent.lostAtMs = turn.nowMs;
    return moveAgent(turn, lead, agent, "tick");
  }
  agent.lostAtMs = turn.nowMs + lead.config.agentLostAfterMs;
  // A permit would wait for room. Without permits, the voters keep every executor going.
  if (lead.stall !== null) return;
  reviewPanels(turn, lead);
  const current = checkIn.peer === undefined ? null : currentPanel(lead);
  if (current) executor.newestPanel = Math.max(executor.newestPanel, current.id);
  const panel = current?.id === checkIn.offered ? undefined : current;
  if (panel !== undefined || orders?.removedFrameworks.length) confirmOffice(turn, lead, "now");
  else if (checkIn.offered !== undefined) confirmOffice(turn, lead, "lately");
  executor.receipt = { text: `${lead.epoch} ${checkIn.stamp.number}`, atMs: turn.nowMs };
  const frame: FrameOf<"permit"> = {
    type: "permit",
    stamp: checkIn.stamp,
    receipt: executor.receipt.text,
    tickMs: tickMs(lead),
    // With too few voters, any executor may be the next, and a new cluster is guarded sooner.
    isVoter: !!agent.stored.seats?.length || (current === null && checkIn.peer !== undefined),
    panel,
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
  const mayBeLate = sentAfterMs === undefined && (known !== null || agent.executor === null);
  const isGuarded = panel !== undefined || (mayBeLate && agent.stored.isGuarded);
  if (!isGuarded !== !agent.stored.isGuarded)
    storeAgent(turn, lead, agent, { isGuarded: isGuarded || undefined });
  const newestPanel = agent.executor?.newestPanel ?? lead.permits.inherited;
  const isClear = offered === undefined && sentAfterMs !== undefined;
  agent.executor = {
    ...{ address, generation, peer, votes, loyal, number: stamp.number, heardAtMs: nowMs },
    sentAfterMs: sentAfterMs ?? -Infinity,
    receipt: known?.receipt ?? null,
    oldestPanel: panel ?? offered ?? (isClear ? newestPanel : 0),
    newestPanel,
  };
  return agent.executor;
}

/**
 * What follows a write leaves only if that write came before any successor opened the registry. So
 * a leader that was replaced unawares changes nothing, and gives permits for no longer than its
 * successor allows for.
 */
function confirmOffice(turn: Turn, lead: Lead, when: "now" | "lately"): void {
  const { permits, registry } = lead;
  const ticksMs = [...permits.panels.values()].map((panel) => panel.tickMs);
  const maxAgeMs = when === "now" ? 0 : TICKS.office * Math.min(tickMs(lead), ...ticksMs);
  if (turn.nowMs <= permits.confirmedAtMs + maxAgeMs) return;
  permits.confirmedAtMs = turn.nowMs;
  put(turn, registry, "counters", "permitsOfEpoch", lead.epoch);
}

/** Puts off the loss of an agent whose tasks may still be working, and could be stopped. */
export function awaitFreeze(turn: Turn, lead: Lead, agent: Agent): void {
  const { nowMs } = turn;
  if (nowMs < agent.lostAtMs || !agent.stored.isGuarded || hasFrozen(turn, lead, agent)) return;
  agent.lostAtMs = nowMs + tickMs(lead);
  if (nowMs < lead.permits.warnAtMs) return;
  lead.permits.warnAtMs = nowMs + lead.config.agentLostAfterMs;
  const message = "too few voters are in reach to give up an agent: remove those that are gone";
  log(turn, "warn", message, { agent: agent.stored.info.name });
}
