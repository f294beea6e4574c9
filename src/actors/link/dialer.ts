/** The side of a link that looks for its peer, beats, and starts again when the session ends. */
import type { Address } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import type { LinkTiming } from "../settings.ts";
import type { Turn } from "../turn.ts";
import {
  belongsTo,
  type Channel,
  flush,
  flushAtMs,
  MAX_BACKOFF,
  openChannel,
  send,
  take,
} from "./channel.ts";

export interface Dialer {
  /** The group that the peer listens on. */
  readonly target: Address;
  /** Counts the calls, so that the welcome to an earlier one is not taken for this one's. */
  calls: number;
  /** The newest seen. A peer of an older epoch is never spoken to again. */
  epoch: number;
  channel: Channel | null;
  /** Infinity while connected or hung up. */
  helloAtMs: number;
  backoff: number;
  /** For a peer that wants to hear from it sooner than its own timing says. */
  maxBeatMs: number;
}

/** After `connected`, the first message to post is the registration. */
export type Heard = "connected" | "disconnected" | readonly unknown[];

const NOTHING: readonly unknown[] = [];

export function createDialer(target: Address): Dialer {
  return {
    target,
    calls: 0,
    epoch: 0,
    channel: null,
    helloAtMs: Infinity,
    backoff: 1,
    maxBeatMs: Infinity,
  };
}

/** Ends any session, and asks for a new one. */
export function dial(dialer: Dialer, atMs: number): void {
  dialer.channel = null;
  dialer.calls += 1;
  dialer.helloAtMs = atMs;
  dialer.backoff = 1;
}

export function hangUp(dialer: Dialer): void {
  dial(dialer, Infinity);
}

/** With no session the message is dropped: registering again makes up for it. */
export function post(dialer: Dialer, message: unknown): void {
  dialer.channel?.outbox.push(message);
}

export function hear(turn: Turn, dialer: Dialer, from: Address, frame: Frame): Heard {
  const { channel } = dialer;
  const isDialing = channel === null && dialer.helloAtMs !== Infinity;
  if (frame.type === "data") {
    return channel?.peer === from && belongsTo(channel, frame)
      ? take(turn, channel, frame)
      : NOTHING;
  }
  if (frame.type === "welcome") {
    if (!isDialing || frame.nonce !== `${dialer.calls}` || frame.epoch < dialer.epoch)
      return NOTHING;
    dialer.epoch = frame.epoch;
    dialer.helloAtMs = Infinity;
    dialer.channel = openChannel(from, frame.epoch, frame.session, turn.nowMs);
    return "connected";
  }
  if (frame.type === "announce" && frame.epoch >= dialer.epoch) {
    dialer.epoch = frame.epoch;
    if (isDialing) dialer.helloAtMs = turn.nowMs;
    if (channel === null || channel.epoch === frame.epoch) return NOTHING;
  } else if (frame.type !== "reset" || channel?.peer !== from || !belongsTo(channel, frame)) {
    return NOTHING;
  }
  dial(dialer, turn.nowMs);
  return "disconnected";
}

/** Redials, and says so, if the peer has been silent for too long. */
export function gaveUp(turn: Turn, dialer: Dialer): boolean {
  if (dialer.channel === null || turn.nowMs < silentAtMs(dialer.channel, turn.timing)) return false;
  dial(dialer, turn.nowMs);
  return true;
}

export function flushDialer(turn: Turn, dialer: Dialer): void {
  const { nowMs, timing } = turn;
  const { channel } = dialer;
  if (channel !== null) {
    flush(turn, channel);
    if (nowMs >= channel.sentAtMs + beatMs(dialer, timing)) send(turn, channel, []);
  } else if (nowMs >= dialer.helloAtMs) {
    const frame = { type: "hello", nonce: `${dialer.calls}`, epoch: dialer.epoch } as const;
    turn.effects.push({ type: "send", to: dialer.target, frame, urgent: true });
    // Finite even with resends off, as Infinity would mean that it has hung up.
    dialer.helloAtMs = Math.min(nowMs + dialer.backoff * timing.resendMs, Number.MAX_SAFE_INTEGER);
    dialer.backoff = Math.min(2 * dialer.backoff, MAX_BACKOFF);
  }
}

function beatMs({ maxBeatMs }: Dialer, { heartbeatMs }: LinkTiming): number {
  return heartbeatMs === Infinity ? heartbeatMs : Math.min(heartbeatMs, maxBeatMs);
}

export function dialerWakeAtMs(dialer: Dialer, timing: LinkTiming): number {
  const { channel, helloAtMs } = dialer;
  if (channel === null) return helloAtMs < Number.MAX_SAFE_INTEGER ? helloAtMs : Infinity;
  const beatAtMs = channel.sentAtMs + beatMs(dialer, timing);
  return Math.min(flushAtMs(channel), beatAtMs, silentAtMs(channel, timing));
}

/** Four missed beats, and time for a peer that is merely busy. */
export function silentAtMs(channel: Channel, timing: LinkTiming): number {
  return channel.heardAtMs + 4 * timing.heartbeatMs + 2000;
}
