/** Connections that have not yet shown a valid token. They are few, and do not last. */
import type { Socket } from "node:net";
import { ensure } from "../../protocol/collections.ts";

export const ANONYMOUS_BOUNDS = { connections: 4000, patienceMs: 30_000 };

export class AnonymousConnections {
  readonly #bounds: typeof ANONYMOUS_BOUNDS;
  /** By address and port, which a TLS socket shares with the one beneath it. Oldest first. */
  readonly #byAddress = new Map<string, Map<number, { socket: Socket; forget(): void }>>();
  /** One that offered an upgrade is handed to the server a second time. */
  readonly #seen = new WeakSet<Socket>();
  #count = 0;

  constructor(bounds = ANONYMOUS_BOUNDS) {
    this.#bounds = bounds;
  }

  add(socket: Socket): void {
    if (this.#seen.has(socket)) return;
    this.#seen.add(socket);
    const { remoteAddress: address, remotePort: port } = socket;
    if (address === undefined || port === undefined) return void socket.destroy();
    this.#byAddress.get(address)?.get(port)?.forget();
    const peers = ensure(this.#byAddress, address, () => new Map());
    const timer = setTimeout(() => socket.destroy(), this.#bounds.patienceMs).unref();
    const forget = (): void => {
      clearTimeout(timer);
      socket.off("close", forget);
      peers.delete(port);
      if (peers.size === 0) this.#byAddress.delete(address);
      this.#count -= 1;
    };
    socket.once("close", forget);
    peers.set(port, { socket, forget });
    if (++this.#count > this.#bounds.connections) this.#evict();
  }

  /** It has shown one. */
  remove({ remoteAddress = "", remotePort = 0 }: Socket): void {
    this.#byAddress.get(remoteAddress)?.get(remotePort)?.forget();
  }

  /** The server's own closing misses those that are still in their TLS handshake. */
  close(): void {
    for (const peers of this.#byAddress.values()) {
      for (const { socket } of peers.values()) socket.destroy();
    }
  }

  /** The oldest of the address that has most, so that a flood makes room at its own cost. */
  #evict(): void {
    const crowd = [...this.#byAddress.values()].reduce((a, b) => (b.size > a.size ? b : a));
    const [oldest] = crowd.values();
    oldest?.forget();
    oldest?.socket.destroy();
  }
}
