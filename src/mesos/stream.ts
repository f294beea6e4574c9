/** An endless RecordIO response. */
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { type Encoding, encode, type Outgoing } from "./codec.ts";

/** Mesos beats every 15 s, which is too slow for a client that gives up after 10. */
export const HEARTBEAT_SECONDS = 5;
/** A client that leaves this much unread is cut off. */
const MAX_UNREAD_BYTES = 32 * 2 ** 20;

export class Stream {
  readonly id = randomUUID();
  readonly #response: ServerResponse;
  readonly #name: Outgoing;
  readonly #encoding: Encoding;
  #timer: NodeJS.Timeout | undefined;

  constructor(response: ServerResponse, name: Outgoing, encoding: Encoding) {
    this.#response = response;
    this.#name = name;
    this.#encoding = encoding;
    response.writeHead(200, { "Content-Type": encoding, "Mesos-Stream-Id": this.id });
    this.onClose(() => clearInterval(this.#timer));
  }

  /** Also if the client has gone already. */
  onClose(listener: () => void): void {
    if (this.#response.destroyed) queueMicrotask(listener);
    else this.#response.once("close", listener);
  }

  /** The first event, after which heartbeats start. */
  open(event: object): void {
    const beat = (): void => this.send({ type: "HEARTBEAT" });
    this.send(event);
    beat();
    if (!this.#response.destroyed) this.#timer ??= setInterval(beat, 1000 * HEARTBEAT_SECONDS);
  }

  /** In one write, as some clients take each HTTP chunk for one record. */
  send(event: object): void {
    const response = this.#response;
    if (response.writableEnded || response.destroyed) return;
    const body = encode(this.#name, this.#encoding, event);
    response.write(Buffer.concat([Buffer.from(`${body.length}\n`), body]));
    if (response.writableLength > MAX_UNREAD_BYTES) response.destroy();
  }

  /** Cleanly, which is what makes clients subscribe again. */
  end(error?: string): void {
    if (error !== undefined) this.send({ type: "ERROR", error: { message: error } });
    this.#response.end();
  }
}
