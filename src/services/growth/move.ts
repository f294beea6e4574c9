/** Fills the new NATS cluster from the single server's store, which nothing writes to meanwhile. */
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import type { StreamInfo } from "@nats-io/jetstream";
import { roomOf } from "../../runtime/disk-room.ts";
import { silentLogger } from "../../runtime/log.ts";
import type { NatsConnection } from "../../runtime/nats/connection.ts";
import { copyStream, deleteStream, listStreams } from "../../runtime/nats/copy.ts";
import { BUCKET } from "../../runtime/nats/lease.ts";
import { readMasterList } from "../../runtime/nats/masters.ts";
import { retry } from "../../runtime/retry.ts";
import { ServiceError } from "../settings/options.ts";
import { connectSystem } from "../trust/system.ts";
import { connectOwner, holdingsOf, patiently } from "./servers.ts";

const ACCOUNTS = ["bus", "blobs"] as const;
const SERVERS = ["nats-1", "nats-2", "nats-3"];
/** Long enough for a few elections in NATS. */
export const ELECTIONS_MS = 30_000;
const MAX_COPIES = 5;
const COPY_AGAIN_MS = 1000;
/** No network between masters is slower than this. */
const BYTES_PER_MS = 1000;

export async function using<Result>(
  connecting: Promise<NatsConnection>,
  use: (connection: NatsConnection) => Promise<Result>,
): Promise<Result> {
  const connection = await connecting;
  return use(connection).finally(() => connection.close());
}

/** Waits until all three have met, and takes away what a run that was cut off has left there. */
export async function readyCluster(dir: string, member: string, routePort: number): Promise<void> {
  await using(connectSystem(dir, silentLogger, [member]), (system) =>
    patiently(ELECTIONS_MS, async () => {
      const holdings = await holdingsOf(system);
      const absent = SERVERS.filter((name) => !holdings.get(name)?.knowsLeader);
      if (absent.length === 0) return;
      throw new Error(
        `the NATS servers have not met (no word of ${absent.join(", ")} as one of three). ` +
          `Each machine must reach the others at port ${routePort}`,
      );
    }),
  );
  for (const account of ACCOUNTS) {
    await using(connectOwner(dir, [member], account), (cluster) =>
      patiently(ELECTIONS_MS, () => empty(dir, cluster)),
    );
  }
}

async function empty(dir: string, cluster: NatsConnection): Promise<void> {
  const streams = await listStreams(cluster);
  if (streams.length > 0 && (await readMasterList(cluster))) {
    throw new ServiceError(
      "failed",
      `The other two machines already hold this cluster's state, and ${dir} is from before that. ` +
        'Make this machine a new folder, with "allot grow --replace" on one of them.',
    );
  }
  for (const { config } of streams) await deleteStream(cluster, config.name);
}

/** A server keeps a snapshot whole until it has unpacked it. A disk that filled would stop the cluster. */
export function checkRoom(dir: string): void {
  const store = join(dir, "nats", "jetstream");
  const sizes = readdirSync(store, { recursive: true, encoding: "utf8" }).map(
    (name) => statSync(join(store, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  const bytes = 2 * sizes.reduce((sum, size) => sum + size, 0);
  if (roomOf(dir).ownBytes > bytes) return;
  const needed = `${Math.ceil(bytes / 2 ** 20)} MiB, twice the store's size`;
  throw new Error(`the copy needs ${needed}, free in ${dir} and on each new machine`);
}

/** Returns once each of the three servers has all of every stream. */
export async function copyStore(dir: string, single: string, member: string): Promise<void> {
  const copied: StreamInfo[] = [];
  for (const account of ACCOUNTS) {
    await using(connectOwner(dir, [single], account), (from) =>
      using(connectOwner(dir, [member], account), async (to) => {
        for (const stream of await listStreams(from)) {
          await copyWhole(stream, from, to);
          copied.push(stream);
        }
      }),
    );
  }
  if (!copied.some(({ config }) => config.name === `KV_${BUCKET}`)) {
    throw new Error("its store is empty. Start its master once, or restore a backup, first");
  }
  const bytes = copied.reduce((sum, { state }) => sum + state.bytes, 0);
  await using(connectSystem(dir, silentLogger, [member]), (system) =>
    patiently(ELECTIONS_MS + bytes / BYTES_PER_MS, () => checkCopies(system, copied)),
  );
}

/** A server that has only just met the others may not yet be given a replica. */
function copyWhole(stream: StreamInfo, from: NatsConnection, to: NatsConnection): Promise<void> {
  const copy = () =>
    copyStream(stream, from, to, SERVERS.length).catch(async (error: unknown) => {
      await deleteStream(to, stream.config.name).catch(() => {});
      throw error;
    });
  return retry(copy, (_, copies) => (copies < MAX_COPIES ? COPY_AGAIN_MS : undefined));
}

async function checkCopies(system: NatsConnection, streams: readonly StreamInfo[]): Promise<void> {
  const holdings = await holdingsOf(system);
  for (const server of SERVERS) {
    for (const { config, state } of streams) {
      const held = holdings.get(server)?.streams.get(config.name);
      if (held?.messages === state.messages && held.last_seq === state.last_seq) continue;
      throw new Error(
        `${server} has ${held?.messages ?? "none"} of the ${state.messages} messages of ${config.name}`,
      );
    }
  }
}
