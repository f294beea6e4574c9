import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { type Authenticator, connect, type NatsConnection } from "@nats-io/transport-node";
import { type Logger, messageOf, throttledWarning } from "../log.ts";

export type { NatsConnection };

/** A password, or a signed claim. */
export interface NatsLogin {
  readonly user?: string | undefined;
  readonly pass?: string | undefined;
  readonly authenticator?: Authenticator;
  readonly inboxPrefix?: string;
}

/** No server answered, as opposed to one that refused. */
export class NatsUnreachable extends Error {}

/** A server did not accept the login. */
export class NatsUnauthorized extends Error {}

export interface NatsOptions extends NatsLogin {
  /** `host:port` or `nats://[user:password@]host:port`; one string may list several, with commas. */
  readonly servers: string | readonly string[];
  /** Asked whenever the connection is lost, where masters may have come and gone since. */
  readonly serversNow?: (() => readonly string[]) | undefined;
  /** In PEM: the authority of the servers' certificates. By default, Node's own. */
  readonly ca?: string | undefined | (() => string | undefined);
  /** What the server's monitoring calls this client. */
  readonly name: string;
  /** For a few requests: it closes when it is lost. */
  readonly isBrief?: boolean;
  /** For a server that reads nothing from the connection while it works on a request. */
  readonly pingMs?: number | undefined;
  readonly log: Logger;
}

const CONNECT_TIMEOUT_MS = 2000;
const RECONNECT_MS = 100;
const PING_MS = 1000;
/** Counted in pings and not in time, so a paused client does not give up on a good server. */
const MAX_UNANSWERED_PINGS = 3;

/** Fails if no server answers now. Once connected, it reconnects for ever. */
export async function connectNats(options: NatsOptions): Promise<NatsConnection> {
  let urls = [options.servers].flat().flatMap((list) => list.split(",").map(parseServer));
  if (urls.length === 0) throw new Error("no NATS server was given");
  const servers = urls.map((url) => url.host);
  const login = urls.find((url) => url.username !== "");
  const user = options.user ?? (login && decodeURIComponent(login.username));
  const pass = options.pass ?? (login && decodeURIComponent(login.password));
  const { authenticator, inboxPrefix, ca } = options;
  const connection = await connect({
    servers,
    name: options.name,
    ...(user && !pass ? { token: user } : { user, pass }),
    ...(authenticator && { authenticator, inboxPrefix }),
    ...(urls.some((url) => url.protocol === "tls:") && { tls: tlsFor(() => urls, ca) }),
    // What servers say of each other may be addresses that only they can reach.
    ignoreClusterUpdates: authenticator !== undefined,
    timeout: CONNECT_TIMEOUT_MS,
    reconnect: !options.isBrief,
    maxReconnectAttempts: -1,
    reconnectTimeWait: RECONNECT_MS,
    reconnectJitter: RECONNECT_MS,
    ignoreAuthErrorAbort: true,
    pingInterval: options.pingMs ?? PING_MS,
    maxPingOut: MAX_UNANSWERED_PINGS,
    // Otherwise every request captures a stack trace.
    noAsyncTraces: true,
  }).catch((error: unknown) => {
    const problem = `cannot connect to NATS at ${servers.join(", ")}: ${messageOf(error)}`;
    const isRefusal = /certificate|tls/i.test(messageOf(error));
    if (/authoriz/i.test(messageOf(error))) throw new NatsUnauthorized(problem);
    throw isRefusal ? new Error(problem) : new NatsUnreachable(problem);
  });
  void followStatus(connection, options.log, () => {
    const now = options.serversNow?.().map(parseServer) ?? [];
    if (now.length === 0 || String(now) === String(urls)) return;
    urls = now;
    connection.setServers(urls.map((url) => url.host));
  });
  return connection;
}

function tlsFor(urls: () => readonly URL[], ca: NatsOptions["ca"]): object {
  const hosts = () => urls().map(({ hostname }) => hostname.replace(/^\[|\]$/g, ""));
  // The client does not tell Node which IP address it has dialled, so Node checks for "localhost".
  const check = (name: string, cert: PeerCertificate): Error | undefined => {
    const errors = (name === "localhost" ? hosts() : [name]).map((host) =>
      checkServerIdentity(host, cert),
    );
    return errors.includes(undefined) ? undefined : errors[0];
  };
  return {
    checkServerIdentity: check,
    // The client reads this at every connection.
    get ca() {
      return typeof ca === "function" ? ca() : ca;
    },
  };
}

function parseServer(text: string): URL {
  const trimmed = text.trim();
  const url = URL.parse(trimmed.includes("://") ? trimmed : `nats://${trimmed}`);
  if (url?.hostname && ["nats:", "tls:"].includes(url.protocol)) return url;
  // The text is left out, as it may hold a password.
  throw new Error("a NATS server's address must look like nats://host:port");
}

async function followStatus(
  connection: NatsConnection,
  log: Logger,
  onRetry: () => void,
): Promise<void> {
  const warn = throttledWarning(log, "NATS reported an error");
  for await (const status of connection.status()) {
    if (status.type === "disconnect") log.warn({ server: status.server }, "lost NATS");
    else if (status.type === "reconnecting") onRetry();
    else if (status.type === "reconnect") log.info({ server: status.server }, "back on NATS");
    else if (status.type === "error") warn({ problem: status.error.message });
  }
}

export const FIRST_SAFE_TO_REPLICATE = "2.10.27";

/** How many copies of its streams a cluster on this server keeps. Throws if that would be unsafe. */
export function replicasFor(connection: NatsConnection): number {
  const replicas = connection.info?.cluster ? 3 : 1;
  checkReplicas(connection, replicas);
  return replicas;
}

export function isOlderThan({ info }: NatsConnection, version: string): boolean {
  return (info?.version ?? version).localeCompare(version, "en", { numeric: true }) < 0;
}

export function checkReplicas(connection: NatsConnection, replicas: number): void {
  if (replicas === 1 || !isOlderThan(connection, FIRST_SAFE_TO_REPLICATE)) return;
  throw new Error(
    `nats-server ${connection.info?.version} is not safe with replicated streams: on 2.9, several clients can win ` +
      "one compare-and-set, and replicas can disagree about what was acknowledged. " +
      `Use ${FIRST_SAFE_TO_REPLICATE} or later, or a single server.`,
  );
}
