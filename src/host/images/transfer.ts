/**
 * From agent to agent, over TLS if they have certificates. The child sends its ticket and the number of the first part that it
 * wants. The parent sends each part after its length; a length of 0 says only that it is alive.
 */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import {
  connect as connectTls,
  createSecureContext,
  createServer as createTlsServer,
} from "node:tls";
import { Gatherer } from "../../images/gatherer.ts";
import { MAX_PART_BYTES } from "../../images/manifest.ts";
import type { Download } from "../../protocol/images.ts";
import type { Copy } from "./copy.ts";
import { agentTlsName } from "./network.ts";

const TICKET_BYTES = 32;
export const TICKET_MS = 10_000;
const NUMBER_BYTES = 4;
const HEARTBEAT_MS = 1000;
const SILENCE_MS = 8000;
const STALLED_CHILD_MS = 30_000;
const MAX_CONNECTIONS = 1024;

/** In PEM. The certificate proves the parent's id; the ticket, got over the bus, the child's. */
export interface AgentTls {
  readonly ca: string;
  readonly key: string;
  /** The newest. */
  certificate(): Promise<string>;
}

function numberOf(value: number): Buffer {
  const bytes = Buffer.alloc(NUMBER_BYTES);
  bytes.writeUInt32BE(value);
  return bytes;
}

export async function* receiveParts(
  { ticket, endpoint }: Download,
  from: number,
  signal: AbortSignal,
  tls?: { readonly ca: string; readonly agent: string },
): AsyncGenerator<Buffer> {
  signal.throwIfAborted();
  const { host, port } = endpoint;
  const socket = tls
    ? connectTls({ host, port, ca: tls.ca, servername: agentTlsName(tls.agent) })
    : connect(port, host);
  const abort = (): void => void socket.destroy();
  signal.addEventListener("abort", abort);
  socket.setTimeout(SILENCE_MS, () => {
    socket.destroy(new Error(`it sent nothing for ${SILENCE_MS / 1000} s`));
  });
  socket.write(Buffer.concat([Buffer.from(ticket, "hex"), numberOf(from)]));
  const gatherer = new Gatherer();
  let size = 0;
  const take = (): Buffer | undefined => gatherer.take(size || NUMBER_BYTES);
  try {
    for await (const piece of socket) {
      gatherer.add(piece);
      for (let bytes = take(); bytes; bytes = take()) {
        if (size > 0) yield bytes;
        size = size > 0 ? 0 : bytes.readUInt32BE();
        if (size > MAX_PART_BYTES) throw new Error("it sent too large a part");
      }
    }
  } finally {
    signal.removeEventListener("abort", abort);
    socket.destroy();
  }
}

interface Child {
  readonly agent: string;
  readonly digest: string;
  readonly expiresAtMs: number;
  isConnected: boolean;
}

/** Chooses its certificate at each connection, as that is renewed while it listens. */
function serverWith({ key, certificate }: AgentTls, accept: (socket: Socket) => void): Server {
  return createTlsServer(
    {
      noDelay: true,
      minVersion: "TLSv1.3",
      handshakeTimeout: TICKET_MS,
      SNICallback: (_name, use) =>
        certificate()
          .then((cert) => createSecureContext({ key, cert }))
          .then((context) => use(null, context), use),
    },
    accept,
  ).on("tlsClientError", (_error, socket) => socket.destroy());
}

/** Serves one image, once, to whoever shows a ticket for it in time. */
export class PartServer {
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  /** By ticket. */
  readonly #children = new Map<string, Child>();
  readonly #copyOf: (digest: string) => Copy;

  constructor(copyOf: (digest: string) => Copy, tls?: AgentTls) {
    const accept = (socket: Socket): void => this.#accept(socket);
    this.#server = tls ? serverWith(tls, accept) : createServer({ noDelay: true }, accept);
    this.#copyOf = copyOf;
    this.#server.maxConnections = MAX_CONNECTIONS;
    // Such as running out of descriptors: the child goes elsewhere.
    this.#server.on("error", () => {});
  }

  /** Returns its port. */
  async listen(host: string): Promise<number> {
    await once(this.#server.listen(0, host).unref(), "listening");
    return (this.#server.address() as AddressInfo).port;
  }

  /** Undefined if so many other agents have one for this image. Safe to repeat. */
  ticketFor(agent: string, digest: string, maxChildren: number): string | undefined {
    const others = new Set<string>();
    for (const [ticket, child] of this.#children) {
      if (!child.isConnected && performance.now() > child.expiresAtMs)
        this.#children.delete(ticket);
      else if (child.digest !== digest) continue;
      else if (child.agent !== agent) others.add(child.agent);
      else if (!child.isConnected) return ticket;
    }
    if (others.size >= maxChildren) return undefined;
    const ticket = randomBytes(TICKET_BYTES).toString("hex");
    const expiresAtMs = performance.now() + TICKET_MS;
    this.#children.set(ticket, { agent, digest, expiresAtMs, isConnected: false });
    return ticket;
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(socket: Socket): void {
    const gatherer = new Gatherer();
    const deadline = setTimeout(() => socket.destroy(), TICKET_MS);
    const hear = (piece: Buffer): void => {
      gatherer.add(piece);
      const hello = gatherer.take(TICKET_BYTES + NUMBER_BYTES);
      if (hello === undefined) return;
      socket.off("data", hear);
      clearTimeout(deadline);
      const ticket = hello.toString("hex", 0, TICKET_BYTES);
      this.#send(socket, ticket, hello.readUInt32BE(TICKET_BYTES)).catch(() => socket.destroy());
    };
    this.#sockets.add(socket);
    socket.on("data", hear).on("error", () => {});
    socket.once("close", () => {
      clearTimeout(deadline);
      this.#sockets.delete(socket);
    });
  }

  async #send(socket: Socket, ticket: string, from: number): Promise<void> {
    const child = this.#children.get(ticket);
    if (!child || child.isConnected || performance.now() > child.expiresAtMs) {
      throw new Error("no valid ticket");
    }
    child.isConnected = true;
    const closed = new AbortController();
    const heartbeat = setInterval(() => {
      if (socket.writable && socket.writableLength === 0) socket.write(numberOf(0));
    }, HEARTBEAT_MS);
    socket.setTimeout(STALLED_CHILD_MS, () => socket.destroy());
    socket.once("close", () => {
      clearInterval(heartbeat);
      closed.abort();
      this.#children.delete(ticket);
    });
    const { signal } = closed;
    for await (const part of this.#copyOf(child.digest).read(from, signal)) {
      const hasRoom = socket.write(Buffer.concat([numberOf(part.length), part]));
      if (!hasRoom) await once(socket, "drain", { signal });
    }
    socket.end();
  }
}
