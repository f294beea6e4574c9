/**
 * An executor's own line to the leader. It brings permits and, while the agent is out of the
 * leader's reach, carries the news of attempts one way and the orders to stop them the other.
 */
import { CHECK_INS } from "../../protocol/address.ts";
import type { Frame, FrameOf } from "../../protocol/frame.ts";
import type { Problem, StopCause, ToExecutor } from "../../protocol/messages.ts";
import { MAX_RELAYED, TICKS } from "../../protocol/permits.ts";
import { keyOf } from "../../protocol/slot.ts";
import { dial } from "../link/dialer.ts";
import type { ExecutorConfig } from "../settings.ts";
import type { Turn } from "../turn.ts";
import { takePermit } from "./permit.ts";
import type { ExecutorState, SlotRunner } from "./state.ts";

/** Between check-ins that stand in for the agent, at most: a user may be waiting for a cancel. */
const RELAY_MS = 1000;

type Order = Exclude<ToExecutor, Problem>;

/** Once a step. As it leaves, it says that it has no voters and is none. */
export function checkIn(
  turn: Turn,
  state: ExecutorState,
  config: ExecutorConfig,
  isLeaving: boolean,
): void {
  const { permit, peer } = state;
  const { life, latest, votes, panel, offered } = permit;
  if (!config.checksIn || life === 0 || (turn.nowMs < permit.checkInAtMs && !isLeaving)) return;
  permit.checkIns += 1;
  const tickMs = latest?.tickMs ?? config.link.heartbeatMs;
  permit.checkInAtMs = turn.nowMs + tickMs;
  const frame: FrameOf<"checkIn"> = {
    type: "checkIn",
    stamp: { number: permit.checkIns, atMs: turn.nowMs },
    ...{ generation: config.generation, life, receipt: latest?.receipt, votes },
    ...(!isLeaving && { peer, panel: panel?.id, offered: offered?.id }),
    work: permit.isRelaying ? workOf(state) : undefined,
  };
  turn.effects.push({ type: "send", to: CHECK_INS, frame });
}

export function checkInWakeAtMs({ permit }: ExecutorState, { checksIn }: ExecutorConfig): number {
  return checksIn ? permit.checkInAtMs : Infinity;
}

export function takeLife(turn: Turn, { permit }: ExecutorState, life: number): void {
  permit.life = life;
  permit.checkInAtMs = turn.nowMs;
}

function workOf(state: ExecutorState): FrameOf<"checkIn">["work"] {
  const { runners, attempts, reports, health, dialer, permit } = state;
  // Nothing is acknowledged without the agent, so a long list is sent part by part, in turn.
  const from = (permit.checkIns % Math.ceil(reports.size / MAX_RELAYED)) * MAX_RELAYED;
  const unjudged = health.unjudged.map(({ framework, update }) => keyOf(framework, update.task));
  const all = new Set([...attempts.keys(), ...reports.keys(), ...unjudged]);
  return {
    slots: [...runners.keys()],
    reports: [...reports.values()].slice(from, from + MAX_RELAYED),
    attempts: dialer.channel === null ? [...all] : undefined,
  };
}

/** Returns what the agent would have ordered. */
export function hearLeader(turn: Turn, state: ExecutorState, frame: Frame): Order[] {
  const { permit } = state;
  if (frame.type === "givenUp" && frame.life === permit.life) {
    permit.isRelaying = false;
    permit.isGivenUp = true;
    return evictions(state, () => true, { state: "lost", reason: "agent-lost" });
  }
  if (frame.type !== "permit" || frame.stamp.number <= (permit.latest?.number ?? 0)) return [];
  const { stamp, tickMs, isVoter, orders } = frame;
  takePermit(turn, state, frame);
  const isSettled = !isVoter && permit.trial === null && state.dialer.channel !== null;
  const pauseMs = orders ? Math.min(tickMs, RELAY_MS) : (isSettled ? TICKS.checkIn : 1) * tickMs;
  if (stamp.number === permit.checkIns) permit.checkInAtMs = stamp.atMs + pauseMs;
  if (orders !== undefined && !permit.isRelaying) {
    // An agent that lives answers this call. Until then, no launch can arrive.
    dial(state.dialer, turn.nowMs);
    permit.checkInAtMs = turn.nowMs;
  }
  permit.isRelaying = orders !== undefined;
  if (orders === undefined) return [];
  const isRemoved = ({ slot }: SlotRunner) => orders.removedFrameworks.includes(slot.framework);
  return [
    ...orders.kills.map(
      ({ framework, task }): Order => ({ type: "kill", framework, tasks: [task] }),
    ),
    ...evictions(state, isRemoved, { state: "cancelled", reason: "framework-removed" }),
  ];
}

function evictions(
  { runners, attempts }: ExecutorState,
  mustClose: (runner: SlotRunner) => boolean,
  doom: StopCause,
): Order[] {
  const slots = [...runners.values()].filter(mustClose).map(({ slot }) => slot.key);
  const tasks = [...attempts.values()].filter(({ runner }) => mustClose(runner));
  return [
    ...slots.map((slot): Order => ({ type: "recall", slot })),
    { type: "evict", tasks: tasks.map(({ key }) => key), doom },
  ];
}
