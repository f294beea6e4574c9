import { join } from "node:path";
import { backOffMs } from "../../protocol/time.ts";
import { lazyBlobs } from "../../runtime/lazy-blobs.ts";
import { type Logger, messageOf, silentLogger, throttledWarning } from "../../runtime/log.ts";
import { natsBus } from "../../runtime/nats/bus.ts";
import {
  isOlderThan,
  type NatsConnection,
  NatsUnauthorized,
  NatsUnreachable,
  replicasFor,
} from "../../runtime/nats/connection.ts";
import type { StoreOptions } from "../../runtime/nats/jetstream.ts";
import { ServerFiles } from "../../runtime/nats/server-files.ts";
import type { Blobs, Bus } from "../../runtime/ports.ts";
import { retry } from "../../runtime/retry.ts";
import { isToldToSync } from "../local/nats-store.ts";
import { ServiceError } from "../settings/options.ts";
import { readCluster } from "../state/folder.ts";
import type { Account } from "../trust/accounts.ts";
import { connectAs } from "../trust/connecting.ts";
import { type Credentials, credentialsOf } from "../trust/credentials.ts";

const FIRST_RETRY_MS = 5;
const MAX_RETRY_MS = 1000;
/** Longer than a server that has started from an old nats.conf may go without news of a token. */
const UNKNOWN_SIGNER_MS = 15_000;

export interface JoinedBus {
  readonly bus: Bus;
  readonly blobs: Blobs;
  readonly connection: NatsConnection;
  /** For journals and the lease. Throws if the servers are not safe to store on. */
  storeOptions(): StoreOptions;
  close(): Promise<void>;
}

interface JoinOptions {
  readonly log?: Logger;
  /** By default those of the folder's owner, who may do anything. */
  readonly credentials?: Credentials;
  /** With one, it waits for a server that is not up yet, until that aborts. */
  readonly patience?: AbortSignal | undefined;
}

export async function joinBus(
  dir: string,
  name: string,
  options: JoinOptions = {},
): Promise<JoinedBus> {
  const { log = silentLogger, credentials = credentialsOf(dir, { kind: "owner" }) } = options;
  const connect = (account: Account): Promise<NatsConnection> =>
    connectAs(credentials, account, name, log);
  const refusalMs = credentials.isIssued ? UNKNOWN_SIGNER_MS : 0;
  const connection = await persist(() => connect("bus"), log, options.patience, refusalMs);
  const bus = natsBus(connection, log);
  const storeOptions = (): StoreOptions => {
    const replicas = replicasFor(connection);
    const isOwn = credentials.hasAccounts && replicas === 1 && readCluster(dir)?.ownsNats;
    return { replicas, files: isOwn ? filesOf(dir, connection) : undefined };
  };
  let forBlobs: NatsConnection | undefined;
  const blobs = lazyBlobs(async () => {
    const { natsBlobs } = await import("../../runtime/nats/blobs.ts");
    forBlobs ??= credentials.hasAccounts ? await connect("blobs") : connection;
    if (connection.isClosed()) await forBlobs.close();
    return natsBlobs(forBlobs, storeOptions());
  });
  const close = async (): Promise<void> => {
    await bus.close();
    await connection.close();
    await forBlobs?.close();
  };
  return { bus, blobs, connection, storeOptions, close };
}

function filesOf(dir: string, connection: NatsConnection): ServerFiles {
  const isTold = isToldToSync(dir);
  // While this process runs, the server may be replaced by an older one, or become one of three.
  let server: unknown;
  let syncs = false;
  return new ServerFiles(join(dir, "nats"), () => {
    if (server !== connection.info) {
      syncs = (isTold || replicasFor(connection) > 1) && !isOlderThan(connection, "2.10");
    }
    server = connection.info;
    return syncs;
  });
}

function persist(
  connect: () => Promise<NatsConnection>,
  log: Logger,
  signal: AbortSignal | undefined,
  refusalMs: number,
): Promise<NatsConnection> {
  const refusalEndsAtMs = performance.now() + refusalMs;
  const mayPass = (error: unknown): boolean =>
    error instanceof NatsUnreachable ||
    (error instanceof NatsUnauthorized && performance.now() < refusalEndsAtMs);
  const warn = throttledWarning(log, "waiting for NATS");
  const pauseAfter = (error: unknown, failures: number): number => {
    const problem = messageOf(error);
    if (!signal || !mayPass(error))
      throw Object.assign(new ServiceError("failed", problem), { cause: error });
    warn({ problem });
    return backOffMs(failures - 1, FIRST_RETRY_MS, MAX_RETRY_MS, 1.5);
  };
  return retry(connect, pauseAfter, signal);
}
