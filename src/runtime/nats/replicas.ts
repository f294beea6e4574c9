/** The NATS servers that hold a stream: which of them answer, and which have kept up. */
import { jetstream, type PeerInfo } from "@nats-io/jetstream";
import * as z from "zod";
import type { NatsConnection } from "./connection.ts";
import { JETSTREAM_OPTIONS } from "./jetstream.ts";

/** Every server answers this about the caller's own account, with or without a quorum. */
const SERVER_PING = "$SYS.REQ.ACCOUNT.PING.STATZ";
const PING_MS = 1500;
/** A replica is a few writes behind whenever the cluster is busy. */
const MAX_LAG = 10_000;
const MAX_QUIET_NS = 10e9;

const pongSchema = z.object({ server: z.object({ name: z.string(), ver: z.string() }) });

export interface Replica {
  readonly name: string;
  readonly state: "current" | "behind" | "missing";
  readonly version: string | null;
}

/** `expected` stands in for the stream's own list of its servers, while it has no leader to give one. */
export async function listReplicas(
  connection: NatsConnection,
  stream: string,
  expected: readonly string[],
): Promise<Replica[]> {
  if (expected.length === 1) return [await describeLoneServer(connection, expected[0] as string)];
  const peers = await peersOf(connection, stream);
  const wanted = peers.size > 1 ? [...peers.keys()] : expected;
  const versions = await ping(connection, wanted);
  return [...new Set([...wanted, ...(peers.size > 1 ? [] : versions.keys())])]
    .sort()
    .map((name) => {
      const peer = peers.get(name);
      const version = versions.get(name) ?? null;
      const isQuiet = peer !== undefined && (peer.offline || peer.active > MAX_QUIET_NS);
      // Somebody else's servers may not allow the ping.
      const isUp = versions.size > 0 ? version !== null : peer !== undefined && !isQuiet;
      const isBehind = isQuiet || (peer?.lag ?? 0) > MAX_LAG;
      return { name, version, state: !isUp ? "missing" : isBehind ? "behind" : "current" };
    });
}

async function describeLoneServer(connection: NatsConnection, name: string): Promise<Replica> {
  const isUp = await connection.request("$JS.API.INFO", "", { timeout: PING_MS }).then(
    () => true,
    () => false,
  );
  const version = isUp ? (connection.info?.version ?? null) : null;
  return { name, version, state: isUp ? "current" : "missing" };
}

type Peer = Pick<PeerInfo, "offline" | "active" | "lag">;

async function peersOf(connection: NatsConnection, stream: string): Promise<Map<string, Peer>> {
  const manager = await jetstream(connection, JETSTREAM_OPTIONS).jetstreamManager(false);
  const { cluster } = await manager.streams.info(stream).catch(() => ({ cluster: undefined }));
  if (!cluster?.leader) return new Map();
  const peers = new Map<string, Peer>(cluster.replicas?.map((peer) => [peer.name, peer]));
  return peers.set(cluster.leader, { offline: false, active: 0, lag: 0 });
}

/** Versions by name. It ends early once all that are `wanted` have answered. */
async function ping(connection: NatsConnection, wanted: readonly string[]) {
  const versions = new Map<string, string>();
  const question = JSON.stringify({ include_unused: true });
  try {
    for await (const pong of await connection.requestMany(SERVER_PING, question, {
      maxWait: PING_MS,
    })) {
      const { server } = pongSchema.parse(pong.json());
      versions.set(server.name, server.ver);
      if (wanted.length > 0 && wanted.every((name) => versions.has(name))) break;
    }
  } catch {
    // Those that have not answered count as missing.
  }
  return versions;
}
