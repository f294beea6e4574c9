/** A user's process on the bus, through a relay: a gateway's or an agent's. */
import type { Identity } from "../../frameworks/library/access.ts";
import type { Address } from "../../protocol/address.ts";
import type { Bus } from "../../runtime/ports.ts";

export interface Attachment {
  readonly identity: Identity;
  readonly instance: string;
  readonly bus: Bus;
  /** Aborts when the bus is closed or, with the reason, when the relay will have no more of it. */
  readonly signal: AbortSignal;
}

type Receive = (from: Address, payload: Uint8Array) => void;

/** The relay chooses what its one actor hears, so every subscription is the same one. */
export class Inbox {
  readonly #ended = new AbortController();
  readonly signal: AbortSignal = this.#ended.signal;
  #receive: Receive = () => {};

  readonly fail = (error: unknown): void => this.#ended.abort(error);

  deliver(from: Address, payload: Uint8Array): void {
    this.#receive(from, payload);
  }

  attachment(identity: Identity, instance: string, send: Receive): Attachment {
    const bus: Bus = {
      publish: (to, _, payload) => send(to, payload),
      subscribe: (_, receive) => {
        this.#receive = receive;
        return () => {};
      },
      close: async () => this.#ended.abort(),
    };
    return { identity, instance, bus, signal: this.signal };
  }
}
