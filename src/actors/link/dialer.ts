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
  /** See `rest`. */
  restMs: number;
  lagMs: number;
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
    target,
    calls: 0,
    epoch: 0,
    channel: null,
    helloAtMs: Infinity,
    backoff: 1,
    maxBeatMs: Infinity,
    restMs: 0,
    lagMs: 0,
    aside: null,
  };
}

/** Ends any session, and asks for a new one. */
export function dial(dialer: Dialer, atMs: number): void {
  dialer.channel = null;
  dialer.calls += 1;
  dialer.helloAtMs = atMs;
  dialer.backoff = 1;
  dialer.restMs = 0;
  dialer.aside = null;
}

export function hangUp(dialer: Dialer): void {
  dial(dialer, Infinity);
}

/** With no session the message is dropped: registering again makes up for it. */
export function post(dialer: Dialer, message: unknown): void {
  dialer.channel?.outbox.push(message);
}

/** For news that later news replaces. While it rests, this waits for a frame to travel with. */
export function mention(dialer: Dialer, message: unknown): void {
  dialer.aside = dialer.restMs > 0 ? message : null;
  if (dialer.aside === null) post(dialer, message);
}

/**
 * A peer with very many callers lets each stay quiet this much longer after every answer. They
 * also spread their calls to its successor over half that time, and repeat them that much later.
 */
export function rest(dialer: Dialer, restMs: number): void {
  dialer.restMs = restMs;
  dialer.lagMs = (restMs / 2) * (((dialer.channel?.session ?? 0) * GOLDEN_RATIO) % 1);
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
    dialer.lagMs = 0;
    dialer.channel = openChannel(from, frame.epoch, frame.session, turn.nowMs);
    return "connected";
  }
  if (frame.type === "announce" && frame.epoch >= dialer.epoch) {
    dialer.epoch = frame.epoch;
    if (isDialing) dialer.helloAtMs = turn.nowMs + dialer.lagMs;
    if (channel === null || channel.epoch === frame.epoch) return NOTHING;
  } else if (frame.type !== "reset" || channel?.peer !== from || !belongsTo(channel, frame)) {
    return NOTHING;
  }
  dial(dialer, turn.nowMs + (frame.type === "announce" ? dialer.lagMs : 0));
  return "disconnected";
}

/** Redials, and says so, if the peer has been silent for too long. */
export function gaveUp(turn: Turn, dialer: Dialer): boolean {
  const { channel, restMs } = dialer;
  if (channel === null || turn.nowMs < silentAtMs(channel, turn.timing) + restMs) return false;
  dial(dialer, turn.nowMs);
  return true;
}

export function flushDialer(turn: Turn, dialer: Dialer): void {
  const { nowMs, timing } = turn;
  const { channel } = dialer;
  if (channel !== null) {
    if (dialer.aside !== null) {
      const hasNews = channel.sent < channel.acked + channel.outbox.length;
      if (hasNews || nowMs >= beatAtMs(dialer, channel, timing)) {
        channel.outbox.push(dialer.aside);
        dialer.aside = null;
      }
    }
    flush(turn, channel);
    if (nowMs >= beatAtMs(dialer, channel, timing)) send(turn, channel, []);
  } else if (nowMs >= dialer.helloAtMs) {
    const frame = { type: "hello", nonce: `${dialer.calls}`, epoch: dialer.epoch } as const;
    turn.effects.push({ type: "send", to: dialer.target, frame, urgent: true });
    // Finite even with resends off, as Infinity would mean that it has hung up.
    const waitMs = dialer.backoff * timing.resendMs + dialer.lagMs;
    dialer.helloAtMs = Math.min(nowMs + waitMs, Number.MAX_SAFE_INTEGER);
    dialer.backoff = Math.min(2 * dialer.backoff, MAX_BACKOFF);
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
  if (channel === null) return helloAtMs < Number.MAX_SAFE_INTEGER ? helloAtMs : Infinity;
  const giveUpAtMs = silentAtMs(channel, timing) + dialer.restMs;
  return Math.min(flushAtMs(channel), beatAtMs(dialer, channel, timing), giveUpAtMs);
}

/** Four missed beats, and time for a peer that is merely busy. */
export function silentAtMs(channel: Channel, timing: LinkTiming): number {
  return channel.heardAtMs + 4 * timing.heartbeatMs + 2000;
}
