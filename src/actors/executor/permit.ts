/** Moves an executor's permit by its chart, polls the voters, and votes. */
import type { Address } from "../../protocol/address.ts";
import type { Frame, FrameOf } from "../../protocol/frame.ts";
import { majorityOf, type Panel, type Stamp, TICKS } from "../../protocol/permits.ts";
import { advance } from "../../statecharts/chart.ts";
import { type PermitEvent, permitChart } from "../../statecharts/permit.ts";
import type { Turn } from "../turn.ts";
import { freezeAttempts, thawAttempts } from "./freezing.ts";
import type { Permit, Poll } from "./permit-state.ts";
import type { ExecutorState } from "./state.ts";

export function movePermit(turn: Turn, state: ExecutorState, type: PermitEvent["type"]): void {
  const { permit } = state;
  for (const action of advance(permitChart, permit, { type, nowMs: turn.nowMs })) {
    if (action === "freeze") {
      freezeAttempts(turn, state);
    } else if (action === "thaw") {
      thawAttempts(turn, state);
    } else if (action === "renew") {
      renew(permit, (permit.poll as Poll).stamp.atMs);
      if (turn.nowMs >= permit.recoveredAtMs) permit.recoveredAtMs = Infinity;
    } else {
      const panel = permit.panel as Panel;
      permit.pollAtMs = turn.nowMs + panel.tickMs;
      permit.poll = startPoll(turn, state, panel, () => vote(turn, permit));
    }
  }
}

export function permitWakeAtMs({ permit }: ExecutorState): number {
  const isRunning = permit.state === "permitted" || permit.state === "polling";
  return isRunning ? Math.min(permit.pollAtMs, permit.expiresAtMs) : Infinity;
}

/** A permit counts from when it was asked for, so a slow answer cannot lengthen it. */
function renew(permit: Permit, askedAtMs: number): void {
  const tickMs = permit.panel?.tickMs ?? Infinity;
  permit.pollAtMs = askedAtMs + TICKS.poll * tickMs;
  permit.expiresAtMs = askedAtMs + TICKS.permit * tickMs;
}

export function takePermit(turn: Turn, state: ExecutorState, frame: FrameOf<"permit">): void {
  const { permit } = state;
  const { stamp, receipt, tickMs, panel } = frame;
  permit.latest = { ...stamp, receipt, tickMs };
  permit.isGivenUp = false;
  permit.recoveredAtMs = Math.min(permit.recoveredAtMs, turn.nowMs + TICKS.recovery * tickMs);
  if (panel === null) {
    permit.panel = permit.offered = permit.trial = null;
    return movePermit(turn, state, "noVoters");
  }
  permit.offered = panel ?? permit.offered;
  // The voters may have renewed it since it asked.
  if (permit.panel !== null && stamp.atMs + TICKS.permit * permit.panel.tickMs > permit.expiresAtMs)
    renew(permit, stamp.atMs);
  movePermit(turn, state, "permit");
  if (permit.offered !== null && permit.offered.id !== permit.panel?.id)
    permit.trial = startPoll(turn, state, permit.offered, () => true);
}

/** `agrees` is its own answer, if it is one of the voters. */
function startPoll(turn: Turn, state: ExecutorState, panel: Panel, agrees: () => boolean): Poll {
  const { permit, peer } = state;
  permit.polls += 1;
  const stamp = { number: permit.polls, atMs: turn.nowMs };
  const voters = new Set<Address>();
  for (const to of panel.voters) {
    if (to !== peer)
      turn.effects.push({ type: "send", from: peer, to, frame: { type: "poll", stamp } });
    else if (agrees()) voters.add(to);
  }
  return { stamp, voters };
}

/** Whether it hears no leader. The leader learns of each such vote from the count. */
function vote({ nowMs }: Turn, permit: Permit): boolean {
  const { latest, isGivenUp, recoveredAtMs } = permit;
  const hearsLeader = latest !== null && nowMs < latest.atMs + TICKS.silence * latest.tickMs;
  if (isGivenUp || (hearsLeader && nowMs >= recoveredAtMs)) return false;
  permit.votes += 1;
  return true;
}

export function hearPeer(turn: Turn, state: ExecutorState, from: Address, frame: Frame): void {
  const { permit, peer } = state;
  if (frame.type === "poll") {
    const answer = { type: "vote", stamp: frame.stamp, isLeaderless: vote(turn, permit) } as const;
    turn.effects.push({ type: "send", from: peer, to: from, frame: answer });
  } else if (frame.type === "vote") {
    if (count(permit.trial, permit.offered, from, frame.stamp)) changePanel(turn, state);
    else if (frame.isLeaderless && count(permit.poll, permit.panel, from, frame.stamp))
      movePermit(turn, state, "majority");
  }
}

/** Counts an answer, if it is to this poll, and says whether there is a majority. */
function count(poll: Poll | null, panel: Panel | null, voter: Address, stamp: Stamp): boolean {
  if (poll?.stamp.number !== stamp.number || !panel?.voters.includes(voter)) return false;
  poll.voters.add(voter);
  return poll.voters.size >= majorityOf(panel.voters.length);
}

/** Only on the strength of a recent permit: what the former voters said does not carry over. */
function changePanel(turn: Turn, state: ExecutorState): void {
  const { permit } = state;
  const { latest, offered } = permit;
  permit.trial = null;
  if (!latest || !offered || turn.nowMs >= latest.atMs + TICKS.poll * offered.tickMs) return;
  permit.panel = offered;
  permit.poll = null;
  renew(permit, latest.atMs);
  permit.checkInAtMs = turn.nowMs;
  movePermit(turn, state, "reachedVoters");
}
