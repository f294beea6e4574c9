/** Connections that have not yet shown a valid token. They are few, and do not last. */
import type { Socket } from "node:net";
import { ensure } from "../../protocol/collections.ts";

export const ANONYMOUS_BOUNDS = { connections: 4000, patienceMs: 30_000 };

interface Waiting {
  readonly socket: Socket;
  forget(): void;
}

export class AnonymousConnections {
  readonly #bounds: typeof ANONYMOUS_BOUNDS;
  /** By address and port, which a TLS socket shares with the one beneath it. Oldest first. */
  readonly #byAddress = new Map<string, Map<number, Waiting>>();
  /** By address: how many may stay for good, and by port those that do. They are not counted. */
  readonly #spared = new Map<string, { room: number; readonly ports: Map<number, Waiting> }>();
  /** One that offered an upgrade is handed to the server a second time. */
  readonly #seen = new WeakSet<Socket>();
  #count = 0;

  constructor(bounds = ANONYMOUS_BOUNDS) {
    this.#bounds = bounds;
  }

  add(socket: Socket): void {
    if (this.#seen.has(socket)) return;
    this.#seen.add(socket);
    this.#wait(socket);
  }

  /** It has shown one. */
  remove({ remoteAddress = "", remotePort = 0 }: Socket): void {
    this.#byAddress.get(remoteAddress)?.get(remotePort)?.forget();
    this.#spared.get(remoteAddress)?.ports.get(remotePort)?.forget();
  }

  /** Lets so many more from this one's address outstay their time. Returns a function that ends that. */
  spare({ remoteAddress = "" }: Socket, count: number): () => void {
    const spared = ensure(this.#spared, remoteAddress, () => ({ room: 0, ports: new Map() }));
    spared.room += count;
    return () => {
      spared.room -= count;
      if (spared.room === 0) this.#spared.delete(remoteAddress);
      // Which of them came with that one is unknown, so the newest are given their time again.
      for (const { socket, forget } of [...spared.ports.values()].slice(spared.room)) {
        forget();
        this.#wait(socket);
      }
    };
  }

  /** The server's own closing misses those that are still in their TLS handshake. */
  close(): void {
    const spared = Array.from(this.#spared.values(), ({ ports }) => ports);
    for (const peers of [...this.#byAddress.values(), ...spared]) {
      for (const { socket } of peers.values()) socket.destroy();
    }
  }

  #wait(socket: Socket): void {
    const { remoteAddress: address, remotePort: port } = socket;
    if (socket.destroyed || address === undefined || port === undefined)
      return void socket.destroy();
    this.#byAddress.get(address)?.get(port)?.forget();
    const peers = ensure(this.#byAddress, address, () => new Map());
    const forget = (): void => {
      clearTimeout(timer);
      socket.off("close", forget);
      peers.delete(port);
      if (peers.size === 0) this.#byAddress.delete(address);
      this.#count -= 1;
    };
    const timer = setTimeout(() => {
      forget();
      this.#spareOrClose(socket, address, port);
    }, this.#bounds.patienceMs).unref();
    socket.once("close", forget);
    peers.set(port, { socket, forget });
    if (++this.#count > this.#bounds.connections) this.#evict();
  }

  #spareOrClose(socket: Socket, address: string, port: number): void {
    const spared = this.#spared.get(address);
    if (spared === undefined || spared.ports.size >= spared.room) return void socket.destroy();
    const forget = (): void => {
      socket.off("close", forget);
      spared.ports.delete(port);
    };
    socket.once("close", forget);
    spared.ports.set(port, { socket, forget });
  }

  /** The oldest of the address that has most, so that a flood makes room at its own cost. */
  #evict(): void {
    const crowd = [...this.#byAddress.values()].reduce((a, b) => (b.size > a.size ? b : a));
    const [oldest] = crowd.values();
    oldest?.forget();
    oldest?.socket.destroy();
  }
}
