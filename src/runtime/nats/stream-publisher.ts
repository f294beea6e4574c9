/**
 * Publishes to a JetStream stream, one message at a time. The client's own `publish` builds an
 * error and its stack for every request that succeeds, and this is on the path of every launch.
 */
import { type ApiError, JetStreamApiError, PubHeaders } from "@nats-io/jetstream";
import {
  createInbox,
  headers,
  type Msg,
  type NatsConnection,
  type Subscription,
} from "@nats-io/transport-node";
import { JETSTREAM_OPTIONS } from "./jetstream.ts";

export class StreamPublisher {
  readonly #connection: NatsConnection;
  readonly #subject: string;
  readonly #inbox: string;
  #subscription: Subscription | undefined;
  #timer: NodeJS.Timeout | undefined;
  #count = 0;
  #pending: { reply: string; resolve(): void; reject(error: unknown): void } | undefined;

  constructor(connection: NatsConnection, subject: string) {
    this.#connection = connection;
    this.#subject = subject;
    // A user's permissions may allow no other inboxes than the connection's own.
    const { options } = connection as { options?: { inboxPrefix?: string } };
    this.#inbox = createInbox(options?.inboxPrefix);
  }

  /** Resolves once it is stored as the message after `lastSequence`. */
  publish(bytes: Uint8Array, lastSequence: number): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#subscription ??= this.#connection.subscribe(`${this.#inbox}.*`, {
        callback: (error, message) => (error ? this.#settle(error) : this.#hear(message)),
      });
      const reply = `${this.#inbox}.${++this.#count}`;
      const expected = headers();
      expected.set(PubHeaders.ExpectedLastSeqHdr, `${lastSequence}`);
      this.#connection.publish(this.#subject, bytes, { reply, headers: expected });
      this.#pending = { reply, resolve, reject };
      if (this.#timer) this.#timer.refresh();
      else this.#timer = setTimeout(() => this.#timeOut(), JETSTREAM_OPTIONS.timeout).unref();
    });
  }

  /** Also ends every spell of writes, so that an idle publisher holds nothing and needs no closing. */
  #timeOut(): void {
    this.#subscription?.unsubscribe();
    this.#timer = this.#subscription = undefined;
    if (this.#pending) this.#settle(new Error("NATS did not confirm a write in time"));
  }

  #hear(message: Msg): void {
    if (message.subject !== this.#pending?.reply) return;
    try {
      if (message.data.length === 0) throw new Error("no stream takes the journal's writes");
      const { error, seq } = message.json<{ error?: ApiError; seq?: number }>();
      if (error) throw new JetStreamApiError(error);
      if (!seq) throw new Error("what answered a write is no stream");
      this.#settle();
    } catch (error) {
      this.#settle(error);
    }
  }

  #settle(error?: unknown): void {
    const pending = this.#pending;
    this.#pending = undefined;
    if (error === undefined) pending?.resolve();
    else pending?.reject(error);
  }
}
