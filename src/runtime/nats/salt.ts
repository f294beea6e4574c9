import { randomBytes } from "node:crypto";
import { jetstream } from "@nats-io/jetstream";
import { Kvm } from "@nats-io/kv";
import type { NatsConnection } from "@nats-io/transport-node";
import { isConflict, JETSTREAM_OPTIONS, type StoreOptions } from "./jetstream.ts";

const BUCKET = "allot_salt";
const KEY = "store";

/** Random bytes that are the same for all who ask: the first to come chooses them. */
export async function natsSalt(
  connection: NatsConnection,
  { replicas }: StoreOptions,
): Promise<Uint8Array> {
  const buckets = new Kvm(jetstream(connection, JETSTREAM_OPTIONS));
  // A direct read may be answered by a replica that is behind.
  const bucket = await buckets.create(BUCKET, { replicas, history: 1, allow_direct: false });
  await bucket
    .put(KEY, randomBytes(32), { previousSeq: 0 })
    .catch((error: unknown) => isConflict(error) || Promise.reject(error));
  const entry = await bucket.get(KEY);
  if (entry?.operation === "PUT") return entry.value;
  throw new Error(`the NATS bucket ${BUCKET} has lost its key ${KEY}`);
}
