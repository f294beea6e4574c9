/** Blobs in the NATS object store, which checks each one's digest as it is read. */
import { ReadableStream } from "node:stream/web";
import { jetstream } from "@nats-io/jetstream";
import { Objm, setSha256Backend } from "@nats-io/obj";
import type { NatsConnection } from "@nats-io/transport-node";
import type { Blobs } from "../ports.ts";
import { lazily } from "../retry.ts";
import { checkReplicas } from "./connection.ts";

const BUCKET = "allot_blobs";
/** Long enough for an election in a NATS cluster. */
const TIMEOUT_MS = 15_000;

export function natsBlobs(connection: NatsConnection, { replicas }: { replicas: number }): Blobs {
  checkReplicas(connection, replicas);
  // The default, in JavaScript, is several times slower.
  setSha256Backend("native");
  const bucket = lazily(() =>
    new Objm(jetstream(connection, { timeout: TIMEOUT_MS })).create(BUCKET, { replicas }),
  );
  return {
    async put(name, bytes) {
      await (await bucket()).put({ name }, ReadableStream.from(bytes));
    },
    async get(name) {
      const found = await (await bucket()).get(name);
      if (found === null) return null;
      return (async function* () {
        yield* found.data;
        const error = await found.error;
        if (error) throw error;
      })();
    },
    async remove(name) {
      const store = await bucket();
      const info = await store.info(name);
      if (info !== null && !info.deleted) await store.delete(name);
    },
    async list(prefix) {
      const all = await (await bucket()).list();
      return all
        .filter(({ name, deleted }) => !deleted && name.startsWith(prefix))
        .map(({ name, size, mtime }) => ({ name, bytes: size, storedAt: Date.parse(mtime) }));
    },
  };
}
