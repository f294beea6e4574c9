/**
 * Blobs in the NATS object store: each is chunks under a subject of their own, and then a message
 * that describes them. The library's `get` has the server push all chunks at once, so they are
 * pulled here, one by one. Its `list` is not used either: that makes a consumer, which may be placed
 * on a server that has just died, and it ends early and in silence if its server goes away.
 */
import { createHash } from "node:crypto";
import { ReadableStream } from "node:stream/web";
import { type JetStreamManager, jetstream, type StoredMsg } from "@nats-io/jetstream";
import { type ObjectInfo, Objm, setSha256Backend } from "@nats-io/obj";
import type { NatsConnection } from "@nats-io/transport-node";
import PQueue from "p-queue";
import { StorageUnreadable } from "../../protocol/stored-format.ts";
import { ABANDONED_UPLOAD_MS, type Blobs } from "../ports.ts";
import { lazily, retry } from "../retry.ts";
import { checkReplicas } from "./connection.ts";
import { mayBeElection, type StoreOptions } from "./jetstream.ts";

const BUCKET = "allot_blobs";
const STREAM = `OBJ_${BUCKET}`;
const CHUNKS = `$O.${BUCKET}.C.`;
/** The rest of the subject is the blob's name, as Latin-1 in base64url. */
const DESCRIPTIONS = `$O.${BUCKET}.M.`;
/** Long enough for an election in a NATS cluster, or for a chunk on a slow link. */
const TIMEOUT_MS = 15_000;
/** For a question, which is asked again: an election swallows those in flight. */
const QUESTION_TIMEOUT_MS = 3000;
/** Of 128 KiB each, for all transfers together. A ping waits behind these and no more. */
const CHUNKS_IN_FLIGHT = 2;
const DESCRIPTIONS_IN_FLIGHT = 32;
const REREAD_FOR_MS = 2 * TIMEOUT_MS;
const REREAD_MS = 250;
/** So that blobs are refused well before journals are. */
const LEFT_FOR_JOURNALS_BYTES = 64 << 20;

export function natsBlobs(connection: NatsConnection, { replicas, files }: StoreOptions): Blobs {
  checkReplicas(connection, replicas);
  // The default, in JavaScript, is several times slower.
  setSha256Backend("native");
  const link = new PQueue({ concurrency: CHUNKS_IN_FLIGHT });
  const client = jetstream(connection, { timeout: TIMEOUT_MS });
  const publish = client.publish.bind(client);
  client.publish = async (subject, ...rest) => {
    if (subject.startsWith(CHUNKS)) files?.checkRoom(LEFT_FOR_JOURNALS_BYTES);
    return link.add(() => publish(subject, ...rest));
  };
  const asker = jetstream(connection, { timeout: QUESTION_TIMEOUT_MS });
  const catalogue = lazily(() => patiently(() => new Objm(asker).create(BUCKET, { replicas })));
  const describe = (name: string) => catalogue().then((all) => patiently(() => all.info(name)));
  const bucket = lazily(() => catalogue().then(() => new Objm(client).open(BUCKET, false)));
  const manager = lazily(() => client.jetstreamManager(false));
  const quickManager = lazily(() => asker.jetstreamManager(false));
  return {
    async put(name, bytes) {
      const store = await bucket();
      const { state } = await patiently(async () => (await quickManager()).streams.info(STREAM));
      // Without this, the server would look for its first chunk through all that came before.
      const metadata = { after: `${state.last_seq}` };
      const source = bytes[Symbol.asyncIterator]();
      const stream = ReadableStream.from({ [Symbol.asyncIterator]: () => source });
      const startedMs = Date.now();
      // The library leaves its source open when it fails.
      const info = await store.put({ name, metadata }, stream).catch((error: unknown) => {
        source.return?.().catch(() => {});
        throw error;
      });
      const mayBeSwept = Date.now() - startedMs > ABANDONED_UPLOAD_MS / 2;
      if (mayBeSwept && !(await isWhole(await manager(), info))) {
        await store.delete(name);
        throw new Error(`the upload of ${name} paused for so long that it was given up`);
      }
      await files?.sync(STREAM);
    },
    async get(name) {
      const info = await describe(name);
      return info === null || info.deleted ? null : read(await manager(), link, info);
    },
    async remove(name) {
      const info = await describe(name);
      if (info !== null && !info.deleted) await (await bucket()).delete(name);
    },
    async list(prefix) {
      await catalogue();
      const names = Object.keys(await countsBySubject(await quickManager(), `${DESCRIPTIONS}>`))
        .map((subject) => Buffer.from(subject.slice(DESCRIPTIONS.length), "base64url"))
        .map((name) => name.toString("latin1"))
        .filter((name) => name.startsWith(prefix));
      const queue = new PQueue({ concurrency: DESCRIPTIONS_IN_FLIGHT });
      const described = await queue.addAll(names.map((name) => () => describe(name)));
      return described
        .filter((info): info is ObjectInfo => info !== null && !info.deleted)
        .map(({ name, size, mtime }) => ({ name, bytes: size, storedAt: Date.parse(mtime) }));
    },
    async sweep(nowMs) {
      await bucket();
      await sweep(await manager(), nowMs - ABANDONED_UPLOAD_MS);
    },
  };
}

/** For requests that are safe to repeat. */
function patiently<Result>(request: () => Promise<Result>): Promise<Result> {
  const untilMs = performance.now() + REREAD_FOR_MS;
  return retry(request, (error) =>
    mayBeElection(error) && performance.now() < untilMs ? REREAD_MS : undefined,
  );
}

/** The stream's leader answers, so that "there is none" is final. */
function next(manager: JetStreamManager, subject: string, seq: number): Promise<StoredMsg | null> {
  const query = { seq, next_by_subj: subject };
  return manager.streams.getMessage(STREAM, query);
}

async function* read(
  manager: JetStreamManager,
  link: PQueue,
  { name, nuid, chunks, digest, metadata }: ObjectInfo,
): AsyncGenerator<Uint8Array> {
  const subject = CHUNKS + nuid;
  const ask = async (seq: number): Promise<StoredMsg | null> => {
    // Any replica may answer a direct read, which spares the bytes an encoding.
    const direct = manager.direct.getMessage(STREAM, { seq, next_by_subj: subject });
    return (await direct.catch(() => null)) ?? next(manager, subject, seq);
  };
  const hash = createHash("sha256");
  for (let count = 0, seq = Number(metadata?.after ?? 0) + 1; count < chunks; count++) {
    const chunk = await patiently(() => link.add(() => ask(seq)));
    if (!chunk) throw new StorageUnreadable(`the blob ${name} is damaged, or was just replaced`);
    seq = chunk.seq + 1;
    hash.update(chunk.data);
    yield chunk.data;
  }
  if (!hash.digest().equals(Buffer.from(digest.replace("SHA-256=", ""), "base64url"))) {
    throw new StorageUnreadable(`the blob ${name} is damaged: its checksum differs`);
  }
}

async function countsBySubject({ streams }: JetStreamManager, filter: string) {
  const { state } = await patiently(() => streams.info(STREAM, { subjects_filter: filter }));
  return state.subjects ?? {};
}

async function isWhole(manager: JetStreamManager, { nuid, chunks }: ObjectInfo): Promise<boolean> {
  return ((await countsBySubject(manager, CHUNKS + nuid))[CHUNKS + nuid] ?? 0) === chunks;
}

/** Removes chunks that nothing describes, and the notes that removed blobs leave for ever. */
async function sweep(manager: JetStreamManager, beforeMs: number): Promise<void> {
  const { streams } = manager;
  const isOld = (message: StoredMsg | null) => message && message.time.getTime() < beforeMs;
  // In this order, an upload that ends meanwhile is seen to be described.
  const strays = new Set(Object.keys(await countsBySubject(manager, `${CHUNKS}>`)));
  for (let note = await next(manager, `${DESCRIPTIONS}>`, 1); note; ) {
    const { nuid, deleted } = note.json<ObjectInfo>();
    if (!deleted) strays.delete(CHUNKS + nuid);
    else if (isOld(note)) await streams.purge(STREAM, { filter: note.subject, seq: note.seq + 1 });
    note = await next(manager, `${DESCRIPTIONS}>`, note.seq + 1);
  }
  for (const subject of strays) {
    const last = await streams.getMessage(STREAM, { last_by_subj: subject });
    if (isOld(last)) await streams.purge(STREAM, { filter: subject });
  }
}
