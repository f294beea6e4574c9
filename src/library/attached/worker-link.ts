/**
 * A custom executor's end of its link. It steps the dialer by itself, at once on every send: so a
 * message leaves even if the code that sent it then computes for an hour.
 */
import { createDialer, dial, dialerWakeAtMs, flushDialer, hear } from "../../actors/link/dialer.ts";
import type { Turn } from "../../actors/turn.ts";
import {
  createPipe,
  type FromWorker,
  feed,
  isFull,
  read,
  restart,
  type ToWorker,
  WORKER_LINK,
  write,
} from "../../frameworks/library/pipe.ts";
import { packUnchecked, unpackValue } from "../../frameworks/library/values.ts";
import { type Address, address } from "../../protocol/address.ts";
import type { Frame } from "../../protocol/frame.ts";
import { connectToAgent } from "./task.ts";

/** How long an executor that is about to exit waits to hear that its last words have arrived. */
const DRAIN_PATIENCE_MS = 2000;

export interface WorkerPeer {
  readonly framework: string;
  /** Of the protocol, as its scheduler speaks it. */
  readonly version: number;
  /** What a scheduler must hear first, and what it may have missed. */
  greet(): [FromWorker, ...FromWorker[]];
  receive(message: ToWorker): void;
}

export class WorkerLink {
  readonly #peer: WorkerPeer;
  readonly #dialer;
  readonly #pipe = createPipe();
  readonly #publish = connectToAgent((from, payload) => this.#hear(from, payload));
  #timer: NodeJS.Timeout | undefined;
  #timerAtMs = Infinity;
  #drained: (() => void) | undefined;

  constructor(peer: WorkerPeer) {
    this.#peer = peer;
    this.#dialer = createDialer(address("framework", peer.framework));
    dial(this.#dialer, 0);
    this.#flush();
  }

  send(message: FromWorker): void {
    if (isFull(this.#pipe)) throw new RangeError("the scheduler has too many messages unread");
    write(this.#pipe, message);
    this.#flush();
  }

  drain(): Promise<void> {
    return new Promise((resolve) => {
      this.#drained = resolve;
      setTimeout(resolve, DRAIN_PATIENCE_MS);
      this.#flush();
    });
  }

  #hear(from: Address, payload: Uint8Array): void {
    const [, frame] = unpackValue(payload) as [number, Frame];
    const heard = hear(newTurn(), this.#dialer, from, frame);
    if (heard === "connected") {
      const [hello, ...rest] = this.#peer.greet();
      restart(this.#pipe, hello);
      for (const message of rest) write(this.#pipe, message);
    }
    for (const part of typeof heard === "string" ? [] : heard) {
      const message = read(this.#pipe, part);
      if (message !== undefined) this.#peer.receive(message as ToWorker);
    }
    this.#flush();
  }

  #flush(): void {
    const turn = newTurn();
    const { channel } = this.#dialer;
    if (channel !== null) feed(this.#pipe, channel);
    flushDialer(turn, this.#dialer);
    for (const effect of turn.effects) {
      if (effect.type !== "send") continue;
      this.#publish(effect.to, packUnchecked([this.#peer.version, effect.frame]));
    }
    if (channel?.outbox.length === 0) this.#drained?.();
    const atMs = dialerWakeAtMs(this.#dialer, WORKER_LINK);
    if (atMs >= this.#timerAtMs) return;
    clearTimeout(this.#timer);
    this.#timerAtMs = atMs;
    this.#timer = setTimeout(this.#wake, Math.ceil(atMs - turn.nowMs));
  }

  /** After this turn's input, which may hold the acknowledgement that a resend waits for. */
  readonly #wake = (): void => {
    this.#timerAtMs = Infinity;
    setImmediate(() => this.#flush());
  };
}

function newTurn(): Turn {
  return { nowMs: performance.now(), wallMs: 0, timing: WORKER_LINK, effects: [] };
}
