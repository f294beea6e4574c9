/** The listening socket of the API, or of the Mesos API. */
import { once } from "node:events";
import { createServer, type Server, type ServerOptions } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { Server as TlsServer } from "node:tls";
import { hostAndPort } from "../../protocol/slot.ts";
import type { Logger } from "../../runtime/log.ts";
import { type ANONYMOUS_BOUNDS, AnonymousConnections } from "../access/anonymous.ts";

const MAX_CONNECTIONS = 20_000;

export interface ListenOptions {
  /** The address to listen on. */
  readonly host: string;
  /** The name or address by which others reach it, if that is not `host`. */
  readonly advertise?: string | undefined;
  /** 0 picks a free one. */
  readonly port: number;
  /** In PEM. */
  readonly tls?: { readonly key: string; readonly cert: string } | undefined;
  /** Asked at each connection. It gives the same object until the certificate changes. */
  readonly currentTls?: (() => ListenOptions["tls"]) | undefined;
  readonly log: Logger;
  readonly anonymousBounds?: typeof ANONYMOUS_BOUNDS;
}

interface Listener {
  readonly server: Server;
  readonly anonymous: AnonymousConnections;
  /** As advertised. */
  readonly host: string;
  readonly port: number;
  readonly url: string;
  /** Cuts every connection. */
  close(): Promise<void>;
}

function followCertificate(server: TlsServer, current: () => ListenOptions["tls"]): void {
  let shown: ListenOptions["tls"];
  server.prependListener("connection", () => {
    const tls = current();
    if (tls !== undefined && tls !== shown) server.setSecureContext(tls);
    shown = tls;
  });
}

/** Rejects with the socket's own error, such as EADDRINUSE, if it cannot listen. */
export async function listen(options: ListenOptions, timeouts: ServerOptions): Promise<Listener> {
  const { tls, log, advertise: host = options.host } = options;
  const settings = { ...timeouts, keepAlive: true, noDelay: true };
  const server = tls
    ? (await import("node:https")).createServer({ ...settings, ...tls })
    : createServer(settings);
  if (options.currentTls) followCertificate(server as unknown as TlsServer, options.currentTls);
  server.maxConnections = MAX_CONNECTIONS;
  const anonymous = new AnonymousConnections(options.anonymousBounds);
  server.on("connection", (socket: Socket) => anonymous.add(socket));
  await once(server.listen(options.port, options.host), "listening");
  server.on("error", (error) => log.warn({ problem: error.message }, "cannot accept a connection"));
  const { port } = server.address() as AddressInfo;
  return {
    server,
    anonymous,
    host,
    port,
    url: `${tls ? "https" : "http"}://${hostAndPort(host, port)}`,
    async close() {
      server.close().closeAllConnections();
      anonymous.close();
      await once(server, "close");
    },
  };
}
