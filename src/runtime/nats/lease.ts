import { jetstream } from "@nats-io/jetstream";
import { type KV, Kvm } from "@nats-io/kv";
import type { NatsConnection } from "@nats-io/transport-node";
import { decodeLease, encodeLease, NO_LEASE } from "../lease-format.ts";
import type { Lease } from "../ports.ts";
import { checkReplicas } from "./connection.ts";
import { isConflict, JETSTREAM_OPTIONS, type StoreOptions } from "./jetstream.ts";

export const BUCKET = "allot_lease";
const KEY = "leader";

/** One key of a KV bucket, which is made on first use. The key's revision is the lease's. */
export function natsLease(connection: NatsConnection, { replicas, files }: StoreOptions): Lease {
  checkReplicas(connection, replicas);
  const buckets = new Kvm(jetstream(connection, JETSTREAM_OPTIONS));
  let bucket: KV | undefined;

  async function withBucket<T>(use: (kv: KV) => Promise<T>): Promise<T> {
    try {
      // A direct read may be answered by a replica that is behind.
      bucket ??= await buckets.create(BUCKET, { replicas, history: 1, allow_direct: false });
      return await use(bucket);
    } catch (error) {
      // The server may have come back without it.
      bucket = undefined;
      throw error;
    }
  }

  return {
    read: () =>
      withBucket(async (kv) => {
        const entry = await kv.get(KEY);
        if (!entry) return NO_LEASE;
        if (entry.operation !== "PUT") return { revision: entry.revision, holder: null };
        const { holder } = decodeLease(entry.string(), `key ${KEY} of the NATS bucket ${BUCKET}`);
        return { revision: entry.revision, holder };
      }),
    claim: (revision, holder) =>
      withBucket(async (kv) => {
        const won = await kv
          .put(KEY, encodeLease(revision + 1, holder), { previousSeq: revision })
          .catch((error: unknown) => (isConflict(error) ? null : Promise.reject(error)));
        files?.forget(`KV_${BUCKET}`);
        await files?.sync(`KV_${BUCKET}`);
        return won;
      }),
  };
}

export async function dropNatsLease(connection: NatsConnection): Promise<void> {
  const bucket = await new Kvm(jetstream(connection, JETSTREAM_OPTIONS)).open(BUCKET);
  await bucket.purge(KEY);
}
