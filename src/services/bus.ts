import { lazyBlobs } from "../runtime/lazy-blobs.ts";
import { type Logger, messageOf, silentLogger } from "../runtime/log.ts";
import { natsBus } from "../runtime/nats-bus.ts";
import { connectNats, type NatsConnection, replicasFor } from "../runtime/nats-connection.ts";
import type { Blobs, Bus } from "../runtime/ports.ts";
import { type BusAccess, readBusAccess } from "./folder.ts";
import { ServiceError } from "./options.ts";

export interface JoinedBus {
  readonly bus: Bus;
  readonly blobs: Blobs;
  readonly connection: NatsConnection;
  close(): Promise<void>;
}

/** Connects to NATS: the folder's, unless `access` names another. */
export async function joinBus(
  dir: string,
  name: string,
  log: Logger = silentLogger,
  access: BusAccess | undefined = readBusAccess(dir),
): Promise<JoinedBus> {
  if (!access) throw new ServiceError("failed", `${dir}/bus.json is missing.`);
  const { servers, user, password: pass } = access;
  const connection = await connectNats({ servers, user, pass, name, log }).catch((error) => {
    throw new ServiceError("failed", messageOf(error));
  });
  const bus = natsBus(connection, log);
  const close = async (): Promise<void> => {
    await bus.close();
    await connection.close();
  };
  const blobs = lazyBlobs(async () => {
    const { natsBlobs } = await import("../runtime/nats-blobs.ts");
    return natsBlobs(connection, { replicas: replicasFor(connection) });
  });
  return { bus, blobs, connection, close };
}
