/** The side of a link that is called. It keeps no timer for an idle peer: it only echoes beats. */

import type { Address } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { Frame, FrameOf } from "../../protocol/frame.ts";
import { advanceTimer, createTimers, nextAtMs, setTimer, type Timers, takeDue } from "../timers.ts";
import type { Turn } from "../turn.ts";
import {
  belongsTo,
  type Channel,
  flush,
  flushAtMs,
  OWN_STATEMENT,
  openChannel,
  otherThanOwn,
  send,
  take,
} from "./channel.ts";
import { enqueue } from "./messages.ts";

/** Callers that were welcomed and have not spoken since. Beyond this, the oldest must call again. */
const MAX_WELCOMED = 200_000;
/** A peer that leaves this many messages unread loses its session. */
const MAX_BACKLOG = 100_000;

export interface Hello {
  readonly nonce: string;
  /** See `otherThanOwn`. */
  readonly capabilities: readonly string[] | null;
}

export function helloOf({ nonce, can }: FrameOf<"hello">): Hello {
  return { nonce, capabilities: otherThanOwn(can) };
}

export interface Listener {
  readonly epoch: number;
  sessions: number;
  readonly welcomed: Map<Address, Hello & { readonly session: number }>;
  readonly channels: Map<Address, Channel>;
  /** Those with something to send at the end of this step. */
  readonly touched: Set<Channel>;
  readonly timers: Timers<Channel>;
}

export function createListener(epoch: number): Listener {
  return {
    epoch,
    sessions: 0,
    welcomed: new Map(),
    channels: new Map(),
    touched: new Set(),
    timers: createTimers(),
  };
}

/** A session opens with its first message, and replaces any other of that address. */
export function listen(
  turn: Turn,
  listener: Listener,
  from: Address,
  frame: Frame,
): { channel: Channel; messages: readonly unknown[] } | undefined {
  if (frame.type === "hello") welcome(turn, listener, from, helloOf(frame));
  if (frame.type !== "data") return undefined;
  let channel = listener.channels.get(from);
  if (channel === undefined || !belongsTo(channel, frame)) {
    const hello = listener.welcomed.get(from);
    if (frame.epoch !== listener.epoch || hello?.session !== frame.session) {
      reset(turn, from, frame);
      return undefined;
    }
    if (frame.seq > 0 || frame.messages.length === 0) return undefined;
    if (channel !== undefined) forget(listener, channel);
    listener.welcomed.delete(from);
    channel = openChannel(from, frame, hello.capabilities, turn.nowMs);
    listener.channels.set(from, channel);
  }
  // A caller that acknowledges something new has just heard from this side.
  const isBeat = frame.messages.length === 0 && frame.ack <= channel.acked;
  const messages = take(turn, channel, frame);
  const isQuiet = turn.nowMs >= channel.sentAtMs + turn.timing.heartbeatMs / 2;
  if (isBeat && isQuiet) send(turn, channel, []);
  listener.touched.add(channel);
  return { channel, messages };
}

export function welcome(turn: Turn, listener: Listener, from: Address, hello: Hello): void {
  let known = listener.welcomed.get(from);
  if (known?.nonce !== hello.nonce) {
    listener.sessions += 1;
    known = { nonce: hello.nonce, capabilities: hello.capabilities, session: listener.sessions };
    listener.welcomed.set(from, known);
    keepNewest(listener.welcomed, MAX_WELCOMED);
  }
  const { nonce, session } = known;
  const frame = {
    type: "welcome",
    epoch: listener.epoch,
    nonce,
    session,
    can: OWN_STATEMENT,
  } as const;
  turn.effects.push({ type: "send", to: from, frame });
}

/** Tells a caller that its session is over. */
export function reset(
  turn: Turn,
  to: Address,
  { epoch, session }: Pick<FrameOf<"data">, "epoch" | "session">,
): void {
  turn.effects.push({ type: "send", to, frame: { type: "reset", epoch, session } });
}

export function isOpen(listener: Listener, channel: Channel): boolean {
  return listener.channels.get(channel.peer) === channel;
}

export function tell(listener: Listener, channel: Channel | null, message: unknown): void {
  if (channel === null || !isOpen(listener, channel)) return;
  enqueue(channel, message);
  listener.touched.add(channel);
}

/** Like an acknowledgement, it waits a moment for a frame to travel with. */
export function tellSoon(
  { nowMs, timing }: Turn,
  listener: Listener,
  channel: Channel | null,
  message: unknown,
): void {
  if (channel === null || !isOpen(listener, channel)) return;
  enqueue(channel, message);
  channel.ackAtMs = Math.min(channel.ackAtMs, nowMs + timing.ackDelayMs);
  advanceTimer(listener.timers, channel, channel.ackAtMs);
}

/** Sends what it was told once more, with no promise that it arrives, and ends the session. */
export function close(turn: Turn, listener: Listener, channel: Channel): void {
  if (!isOpen(listener, channel)) return;
  flush(turn, channel);
  reset(turn, channel.peer, channel);
  forget(listener, channel);
}

function forget(listener: Listener, channel: Channel): void {
  listener.channels.delete(channel.peer);
  listener.touched.delete(channel);
  setTimer(listener.timers, channel, Infinity);
}

export function flushListener(turn: Turn, listener: Listener): void {
  for (const channel of takeDue(listener.timers, turn.nowMs)) listener.touched.add(channel);
  for (const channel of listener.touched) {
    if (channel.outbox.length > MAX_BACKLOG) {
      close(turn, listener, channel);
      continue;
    }
    flush(turn, channel);
    setTimer(listener.timers, channel, flushAtMs(channel));
  }
  listener.touched.clear();
}

export function listenerWakeAtMs(listener: Listener): number {
  return nextAtMs(listener.timers);
}
