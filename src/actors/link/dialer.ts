/** The side of a link that looks for its peer, beats, and starts again when the session ends. */

import type { Address } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import { advance } from "../../statecharts/chart.ts";
import {
  type DialerContext,
  type DialerEvent,
  type DialerState,
  dialerChart,
} from "../../statecharts/dialer.ts";
import type { LinkTiming } from "../settings.ts";
import type { Turn } from "../turn.ts";
import {
  belongsTo,
  type Channel,
  flush,
  flushAtMs,
  MAX_DOUBLINGS,
  OWN_STATEMENT,
  openChannel,
  otherThanOwn,
  resendAtMs,
  send,
  take,
} from "./channel.ts";
import { enqueue } from "./messages.ts";

export interface Dialer extends DialerContext {
  state: DialerState;
  /** The group that the peer listens on. */
  readonly target: Address;
  calls: number;
  epoch: number;
  channel: Channel | null;
  /** When to say hello next, while it is calling. */
  helloAtMs: number;
  resends: number;
  /** For a peer that wants to hear from it sooner than its own timing says. */
  maxBeatMs: number;
  /** See `rest`. */
  restMs: number;
  lagMs: number;
  patienceMs: number;
  /** See `mention`. */
  aside: unknown;
}

/** After `connected`, the first message to post is the registration. */
type Heard = "connected" | "disconnected" | readonly unknown[];

const NOTHING: readonly unknown[] = [];
/** Its multiples, less their whole parts, lie evenly between 0 and 1. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

export function createDialer(target: Address): Dialer {
  return {
    state: dialerChart.initial,
    target,
    calls: 0,
    epoch: 0,
    channel: null,
    helloAtMs: Infinity,
    resends: 0,
    maxBeatMs: Infinity,
    restMs: 0,
    lagMs: 0,
    patienceMs: 0,
    aside: null,
  };
}

/** Ends any session, and asks for a new one at `atMs`, unless that is never. */
export function dial(dialer: Dialer, atMs: number): void {
  move(dialer, { type: atMs === Infinity ? "hangUp" : "dial" }, atMs);
}

export function hangUp(dialer: Dialer): void {
  dial(dialer, Infinity);
}

/** `atMs` is when to say hello, if the event leads to that. */
function move(dialer: Dialer, event: DialerEvent, atMs: number, session?: Channel): Heard {
  let heard: Heard = NOTHING;
  for (const action of advance(dialerChart, dialer, event)) {
    if (action === "startCall") {
      Object.assign(dialer, { calls: dialer.calls + 1, helloAtMs: atMs, resends: 0 });
    } else if (action === "callSoon") {
      dialer.helloAtMs = atMs;
    } else if (action === "openSession") {
      const epoch = session?.epoch;
      Object.assign(dialer, { channel: session, epoch, helloAtMs: Infinity });
      // A peer that has a crowd to let in is slow to answer it.
      const isInCrowd = dialer.patienceMs > 0 || dialer.resends > MAX_DOUBLINGS;
      if (session && isInCrowd) session.resends = MAX_DOUBLINGS;
      rest(dialer, 0);
      heard = "connected";
    } else {
      Object.assign(dialer, { channel: null, restMs: 0, aside: null });
      heard = "disconnected";
    }
  }
  return heard;
}

/** With no session the message is dropped: registering again makes up for it. */
export function post(dialer: Dialer, message: unknown): void {
  if (dialer.channel !== null) enqueue(dialer.channel, message);
}

/** For news that later news replaces. While it rests, this waits for a frame to travel with. */
export function mention(dialer: Dialer, message: unknown): void {
  dialer.aside = dialer.restMs > 0 ? message : null;
  if (dialer.aside === null) post(dialer, message);
}

/**
 * A peer with very many callers lets each stay quiet this much longer after every answer. They
 * also spread their calls to its successor over a sixth of that time. As it remembers each call
 * until it has room, they wait half of that time before they call again.
 */
export function rest(dialer: Dialer, restMs: number): void {
  dialer.restMs = restMs;
  dialer.patienceMs = restMs / 2;
  dialer.lagMs = (restMs / 6) * (((dialer.channel?.session ?? 0) * GOLDEN_RATIO) % 1);
}

export function hear(turn: Turn, dialer: Dialer, from: Address, frame: Frame): Heard {
  const { channel } = dialer;
  if (frame.type === "data") {
    return channel?.peer === from && belongsTo(channel, frame)
      ? take(turn, channel, frame)
      : NOTHING;
  }
  if (frame.type === "welcome")
    return move(
      dialer,
      frame,
      Infinity,
      openChannel(from, frame, otherThanOwn(frame.can), turn.nowMs),
    );
  if (frame.type === "announce" && frame.epoch >= dialer.epoch) {
    dialer.epoch = frame.epoch;
    return move(dialer, frame, turn.nowMs + dialer.lagMs);
  }
  const isReset = frame.type === "reset" && channel?.peer === from && belongsTo(channel, frame);
  return isReset ? move(dialer, frame, turn.nowMs) : NOTHING;
}

/** Redials, and says so, if the peer has been silent for too long. */
export function gaveUp(turn: Turn, dialer: Dialer): boolean {
  const { channel, restMs } = dialer;
  if (channel === null || turn.nowMs < silentAtMs(channel, turn.timing) + restMs) return false;
  return move(dialer, { type: "silent" }, turn.nowMs) === "disconnected";
}

export function flushDialer(turn: Turn, dialer: Dialer): void {
  const { nowMs, timing } = turn;
  const { channel } = dialer;
  if (channel !== null) {
    if (dialer.aside !== null) {
      const hasNews = channel.sent < channel.acked + channel.outbox.length;
      if (hasNews || nowMs >= beatAtMs(dialer, channel, timing)) {
        enqueue(channel, dialer.aside);
        dialer.aside = null;
      }
    }
    flush(turn, channel);
    if (nowMs >= beatAtMs(dialer, channel, timing)) send(turn, channel, []);
  } else if (dialer.state === "calling" && nowMs >= dialer.helloAtMs) {
    const frame = {
      type: "hello",
      nonce: `${dialer.calls}`,
      epoch: dialer.epoch,
      can: OWN_STATEMENT,
    } as const;
    turn.effects.push({ type: "send", to: dialer.target, frame, urgent: true });
    dialer.helloAtMs = resendAtMs(turn, dialer.resends++) + dialer.patienceMs;
  }
}

/** A beat that is not answered earns no rest, so the next follows at the usual pace. */
function beatAtMs({ maxBeatMs, restMs }: Dialer, channel: Channel, timing: LinkTiming): number {
  if (timing.heartbeatMs === Infinity) return Infinity;
  const quietUntilMs = restMs > 0 ? channel.heardAtMs + restMs : -Infinity;
  return Math.max(channel.sentAtMs, quietUntilMs) + Math.min(timing.heartbeatMs, maxBeatMs);
}

export function dialerWakeAtMs(dialer: Dialer, timing: LinkTiming): number {
  const { channel, helloAtMs } = dialer;
  if (channel === null) return dialer.state === "calling" ? helloAtMs : Infinity;
  const giveUpAtMs = silentAtMs(channel, timing) + dialer.restMs;
  return Math.min(flushAtMs(channel), beatAtMs(dialer, channel, timing), giveUpAtMs);
}

/** Four missed beats, and time for a peer that is merely busy. */
export function silentAtMs(channel: Channel, timing: LinkTiming): number {
  return channel.heardAtMs + 4 * timing.heartbeatMs + 2000;
}
