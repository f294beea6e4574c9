/** Very many peers of a master in one process: a shell with one timer for all of them. */
import type { LinkTiming } from "../../src/actors/settings.ts";
import { createTimers, setTimer, takeDue } from "../../src/actors/timers.ts";
import { startTurn, type Turn } from "../../src/actors/turn.ts";
import { type Address, EVERYONE } from "../../src/protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import type { Frame } from "../../src/protocol/frame.ts";
import type { Bus } from "../../src/runtime/ports.ts";

export interface Member {
  readonly address: Address;
  hear(turn: Turn, from: Address, frame: Frame): void;
  /** Does what is due and sends what it has. Returns when to call it again. */
  step(turn: Turn): number;
}

function decode(payload: Uint8Array): Frame {
  const decoded = decodeFrame(payload);
  if ("problem" in decoded) throw new Error(decoded.problem);
  return decoded.frame;
}

/** Those that share a connection. */
export class Crowd {
  sent = 0;
  heard = 0;
  /** The first thing that a member threw. The bus would only log it. */
  problem: unknown;
  readonly #bus: Bus;
  readonly #timing: LinkTiming;
  readonly #members: Member[] = [];
  readonly #timers = createTimers<Member>();
  readonly #woken = new Set<Member>();

  constructor(bus: Bus, timing: LinkTiming) {
    this.#bus = bus;
    this.#timing = timing;
    bus.subscribe(EVERYONE, (from, payload) => {
      const frame = decode(payload);
      for (const member of this.#members) this.#deliver(member, from, frame);
    });
  }

  add(member: Member): void {
    this.#members.push(member);
    this.#bus.subscribe(member.address, (from, payload) => {
      this.heard += 1;
      this.#deliver(member, from, decode(payload));
    });
    this.wake(member);
  }

  wake(member: Member): void {
    this.#woken.add(member);
  }

  /** Steps those that have heard something, or whose time has come. */
  tick(): void {
    const turn = this.turn();
    for (const member of takeDue(this.#timers, turn.nowMs)) this.#woken.add(member);
    for (const member of this.#woken) {
      setTimer(this.#timers, member, member.step(turn));
      this.#perform(member, turn);
    }
    this.#woken.clear();
  }

  turn(): Turn {
    return startTurn({ nowMs: performance.now(), wallMs: Date.now() }, this.#timing);
  }

  #deliver(member: Member, from: Address, frame: Frame): void {
    const turn = this.turn();
    try {
      member.hear(turn, from, frame);
      this.#perform(member, turn);
    } catch (error) {
      this.problem ??= error;
    }
    this.wake(member);
  }

  #perform({ address }: Member, { effects }: Turn): void {
    for (const effect of effects) {
      if (effect.type !== "send") throw new Error(`${address}: ${JSON.stringify(effect)}`);
      this.#bus.publish(effect.to, address, encodeFrame(effect.frame));
    }
    this.sent += effects.length;
    effects.length = 0;
  }
}
