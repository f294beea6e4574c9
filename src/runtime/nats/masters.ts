/**
 * Which machines are the masters', once `allot grow` has changed that. It lies beside the lease, as
 * NATS makes no new bucket while one of the three is dead.
 */
import { jetstream } from "@nats-io/jetstream";
import { type KV, Kvm } from "@nats-io/kv";
import type { NatsConnection } from "@nats-io/transport-node";
import * as z from "zod";
import { StoredFormat } from "../../protocol/stored-format.ts";
import { parseStored, storedText } from "../stored.ts";
import { isMissingStream, JETSTREAM_OPTIONS } from "./jetstream.ts";
import { BUCKET } from "./lease.ts";

const KEY = "masters";

/** The first is master-1's. */
export const mastersFormat = StoredFormat.of(
  "the list of masters",
  z.object({ hosts: z.array(z.string()).length(3) }),
);

function bucketOf(connection: NatsConnection): Promise<KV> {
  // A direct read may be answered by a replica that is behind.
  return new Kvm(jetstream(connection, JETSTREAM_OPTIONS)).open(BUCKET, { allow_direct: false });
}

export async function readMasterList(connection: NatsConnection): Promise<string[] | undefined> {
  const entry = await (await bucketOf(connection))
    .get(KEY)
    .catch((error: unknown) => (isMissingStream(error) ? null : Promise.reject(error)));
  if (entry?.operation !== "PUT") return undefined;
  const place = `key ${KEY} of the NATS bucket ${BUCKET}`;
  return parseStored(mastersFormat, entry.string(), place).hosts;
}

export async function writeMasterList(
  connection: NatsConnection,
  hosts: readonly string[],
): Promise<void> {
  await (await bucketOf(connection)).put(KEY, storedText(mastersFormat, { hosts: [...hosts] }));
}
