/**
 * One session between two actors. Over a bus that drops, repeats and reorders, each side receives
 * a prefix of what the other sent, once and in order. A session never survives either process.
 */

import type { Address } from "../../protocol/address.ts";
import { OWN_CAPABILITIES } from "../../protocol/capabilities.ts";
import type { FrameOf } from "../../protocol/frame.ts";
import { backOffMs } from "../../protocol/time.ts";
import type { Turn } from "../turn.ts";

/** Messages sent and not yet acknowledged. Further ones wait. */
const WINDOW = 4096;
/** A frame ends with the message that takes it past this. */
const FRAME_BYTES = 256 * 1024;
/** Resends and redials wait up to this many times the first delay. */
export const MAX_BACKOFF = 8;
export const MAX_DOUBLINGS = Math.log2(MAX_BACKOFF);

const MAX_CAPABILITIES = 1000;

export interface Channel {
  readonly peer: Address;
  readonly epoch: number;
  readonly session: number;
  /** Null if the peer can do just what this side can. */
  readonly otherRelease: {
    readonly capabilities: readonly string[];
    /** Answers in its name to what it was too old to be sent. See `enqueue`. */
    readonly refusals: unknown[];
  } | null;
  /** The messages from number `acked` on. */
  readonly outbox: unknown[];
  acked: number;
  sent: number;
  received: number;
  ackAtMs: number;
  resendAtMs: number;
  /** Each doubles the wait before the next, until a prompt acknowledgement takes it back. */
  resends: number;
  sentAtMs: number;
  heardAtMs: number;
}

/** What this side states in a hello or a welcome. */
export const OWN_STATEMENT = OWN_CAPABILITIES.join(" ");

/** Null stands for the capabilities of this release. */
export function otherThanOwn(can = ""): readonly string[] | null {
  if (can === OWN_STATEMENT) return null;
  return can === "" ? [] : can.split(" ", MAX_CAPABILITIES);
}

export function openChannel(
  peer: Address,
  { epoch, session }: { epoch: number; session: number },
  capabilities: readonly string[] | null,
  nowMs: number,
): Channel {
  return {
    peer,
    epoch,
    session,
    otherRelease: capabilities && { capabilities, refusals: [] },
    outbox: [],
    acked: 0,
    sent: 0,
    received: 0,
    ackAtMs: Infinity,
    resendAtMs: Infinity,
    resends: 0,
    sentAtMs: nowMs,
    heardAtMs: nowMs,
  };
}

export function belongsTo(channel: Channel, frame: { epoch: number; session: number }): boolean {
  return frame.epoch === channel.epoch && frame.session === channel.session;
}

/** Returns the frame's messages that are new. One that follows a gap waits for the resend. */
export function take(turn: Turn, channel: Channel, frame: FrameOf<"data">): readonly unknown[] {
  const fresh = takeFresh(turn, channel, frame);
  const refusals = channel.otherRelease?.refusals;
  return refusals?.length ? [...refusals.splice(0), ...fresh] : fresh;
}

function takeFresh(turn: Turn, channel: Channel, frame: FrameOf<"data">): readonly unknown[] {
  const { nowMs, timing } = turn;
  channel.heardAtMs = nowMs;
  if (frame.ack > channel.acked && frame.ack <= channel.acked + channel.outbox.length) {
    channel.outbox.splice(0, frame.ack - channel.acked);
    channel.acked = frame.ack;
    channel.sent = Math.max(channel.sent, frame.ack);
    channel.resends = easeOff(turn, channel);
    channel.resendAtMs =
      channel.sent > channel.acked ? resendAtMs(turn, channel.resends) : Infinity;
  }
  const { seq, messages } = frame;
  if (messages.length === 0) return messages;
  // A large frame may have filled the sender's window.
  const delayMs = messages.length > WINDOW / 16 ? 0 : timing.ackDelayMs;
  channel.ackAtMs = Math.min(channel.ackAtMs, nowMs + delayMs);
  if (seq > channel.received) return [];
  const fresh = seq === channel.received ? messages : messages.slice(channel.received - seq);
  channel.received += fresh.length;
  return fresh;
}

/** A late acknowledgement shows a busy peer, which copies would only make busier. */
function easeOff(turn: Turn, { resends, resendAtMs: dueAtMs }: Channel): number {
  const waitMs = resendAtMs(turn, resends) - turn.nowMs;
  const isPrompt = dueAtMs - turn.nowMs >= 0.75 * waitMs;
  return isPrompt ? Math.max(0, Math.min(resends, MAX_DOUBLINGS) - 1) : resends;
}

/** Sends what is new or overdue. Call it last in a step, so that it follows the step's stores. */
export function flush(turn: Turn, channel: Channel): void {
  const { nowMs } = turn;
  if (nowMs >= channel.resendAtMs) {
    channel.sent = channel.acked;
    channel.resends += 1;
    channel.resendAtMs = Infinity;
  }
  const end = Math.min(channel.outbox.length, WINDOW);
  while (channel.sent - channel.acked < end) {
    const messages = nextFrame(channel.outbox, channel.sent - channel.acked, end);
    send(turn, channel, messages);
    channel.sent += messages.length;
    channel.resendAtMs = Math.min(channel.resendAtMs, resendAtMs(turn, channel.resends));
  }
  if (nowMs >= channel.ackAtMs) send(turn, channel, []);
}

export function resendAtMs({ nowMs, timing }: Turn, resends: number): number {
  return nowMs + backOffMs(resends, timing.resendMs, MAX_BACKOFF * timing.resendMs);
}

export function flushAtMs(channel: Channel): number {
  return Math.min(channel.ackAtMs, channel.resendAtMs);
}

/** A frame with no message promises nothing, so it need not wait for the journal. */
export function send(turn: Turn, channel: Channel, messages: unknown[]): void {
  const { peer, epoch, session, sent, received } = channel;
  const frame = { type: "data", epoch, session, seq: sent, ack: received, messages } as const;
  const isBare = messages.length === 0;
  turn.effects.push(
    isBare ? { type: "send", to: peer, frame, urgent: true } : { type: "send", to: peer, frame },
  );
  channel.ackAtMs = Infinity;
  // Resends that wait behind a slow journal must not stand in for heartbeats.
  if (isBare || channel.resends === 0) channel.sentAtMs = turn.nowMs;
}

function nextFrame(outbox: readonly unknown[], from: number, end: number): unknown[] {
  let to = from + 1;
  for (let bytes = 0; to < end; to += 1) {
    bytes += roughSize(outbox[to - 1]);
    if (bytes > FRAME_BYTES) break;
  }
  return outbox.slice(from, to);
}

function roughSize(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length + 4;
  if (typeof value !== "object" || value === null) return 4;
  let bytes = 0;
  if (Array.isArray(value)) for (const part of value) bytes += roughSize(part);
  else for (const key in value) bytes += roughSize((value as Record<string, unknown>)[key]);
  return bytes;
}
