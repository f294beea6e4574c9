/** All that an agent may read from the store and write to it through a master. */
import {
  MAX_ARCHIVE_BYTES,
  parseResultName,
  parseSentName,
  type Result,
} from "../../files/names.ts";
import type { Quotas } from "../../files/quotas.ts";
import { MAX_CHECKPOINT_BYTES } from "../../host/layers/checkpoint-tar.ts";
import { isPackOf, MAX_PACK_BYTES } from "../../host/output/pack.ts";
import { describeBytes } from "../../images/limits.ts";
import { digestOfBlob } from "../../images/manifest.ts";
import { BATCH, LEADER } from "../../protocol/address.ts";
import { CHECKPOINT_PREFIX } from "../../protocol/checkpoints.ts";
import type { BlobUse } from "../../protocol/files.ts";
import type { Refusal } from "../../protocol/requests.ts";
import { type Blobs, StorageFull } from "../../runtime/ports.ts";
import type { Requester } from "../../runtime/requests.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";

type Bytes = AsyncIterable<Uint8Array>;

/** An instance and its successor, with room to spare. */
const MAX_ATTEMPTS_OF_TASK = 8;
/** After an upload that took this long, its task is checked to be the agent's still. */
const RECHECK_MS = 1000;
const PATIENCE = { timeoutMs: ANSWER_TIMEOUT_MS };

export interface Store {
  readonly blobs: Blobs;
  readonly quotas: Quotas;
  readonly requester: Requester;
  readonly isDiskLow?: (() => boolean) | undefined;
}

export class Refused extends Error {
  readonly code: Refusal["code"];

  constructor(code: Refusal["code"], message: string) {
    super(message);
    this.code = code;
  }
}

/** The images, sent files and checkpoints that its tasks need now. */
export async function readFor(store: Store, agentId: string, name: string): Promise<Bytes> {
  const [image, sent, checkpoint] = [digestOfBlob(name), parseSentName(name), checkpointIn(name)];
  if (image) await checkImage(store, agentId, image);
  else if (sent) await checkUse(store, agentId, { type: "sent", ...sent });
  else if (checkpoint) await checkUse(store, agentId, { type: "restore", checkpoint });
  else throw new Refused("forbidden", `no agent may read ${name}`);
  const bytes = await store.blobs.get(name);
  if (bytes !== null) return bytes;
  const what = image ? "it: add the image again" : sent ? "them" : "it";
  throw new Refused("not-found", `the cluster no longer stores ${what}`);
}

/** Its own packs of output, and the checkpoints and results of the tasks that it runs. */
export async function writeFor(store: Store, agentId: string, name: string, bytes: Bytes) {
  const checkpoint = checkpointIn(name);
  if (checkpoint) {
    await checkUse(store, agentId, { type: "save", checkpoint });
    return store.blobs.put(name, atMost(MAX_CHECKPOINT_BYTES, bytes));
  }
  if (isPackOf(agentId, name)) {
    if (store.isDiskLow?.()) throw new StorageFull("the disk of the cluster's store is low");
    return store.blobs.put(name, atMost(MAX_PACK_BYTES, bytes));
  }
  const result = parseResultName(name);
  if (!result) throw new Refused("forbidden", `this agent may not write ${name}`);
  const check = (): Promise<void> => checkRuns(store.requester, agentId, result);
  async function* whileItRuns(): AsyncGenerator<Uint8Array> {
    const beganMs = performance.now();
    yield* atMost(MAX_ARCHIVE_BYTES, bytes);
    // An attempt that was given up must not replace what its successor has stored.
    if (performance.now() - beganMs > RECHECK_MS) await check();
  }
  await check();
  return store.quotas.put(name, whileItRuns());
}

function checkpointIn(name: string): string | undefined {
  return name.startsWith(CHECKPOINT_PREFIX) ? name.slice(CHECKPOINT_PREFIX.length) : undefined;
}

async function checkUse({ requester }: Store, agentId: string, use: BlobUse): Promise<void> {
  const answer = await requester.request(BATCH, { type: "vouchForUse", agentId, use }, PATIENCE);
  if ("refusal" in answer) throw new Refused(answer.refusal.code, answer.refusal.message);
}

async function checkImage({ requester }: Store, agentId: string, digest: string): Promise<void> {
  const request = { type: "vouchForImage", agentId, digest } as const;
  const answer = await requester.request(LEADER, request, PATIENCE);
  if ("refusal" in answer) throw new Refused(answer.refusal.code, answer.refusal.message);
  if (answer.result === "no") throw new Refused("forbidden", "no task on this agent needs it");
  if (answer.result === "unknown") throw new Refused("conflict", "the agent has yet to register");
}

async function checkRuns(requester: Requester, agentId: string, result: Result): Promise<void> {
  const { user, job, component, index } = result;
  const page = { cursor: Number.MAX_SAFE_INTEGER, limit: MAX_ATTEMPTS_OF_TASK };
  const answer = await requester.request(
    BATCH,
    { type: "listAttempts", user, job, only: { component, index }, ...page },
    PATIENCE,
  );
  if ("refusal" in answer) throw new Refused(answer.refusal.code, answer.refusal.message);
  const { running, job: shown } = answer.result;
  if (shown.user !== user) throw new Refused("forbidden", `job ${job} is another user's`);
  if (running.some((attempt) => attempt.agentId === agentId)) return;
  // News of its start may yet be on its way, so the agent may ask again.
  throw new Refused("conflict", "the task does not run on this agent");
}

async function* atMost(maxBytes: number, bytes: Bytes): AsyncGenerator<Uint8Array> {
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    if (size > maxBytes) throw new StorageFull(`they are over ${describeBytes(maxBytes)}`);
    yield chunk;
  }
}
