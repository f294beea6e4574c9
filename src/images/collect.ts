/** Removes the stored images that no name or job refers to. Any number of masters may do so at once. */
import { setTimeout as sleep } from "node:timers/promises";
import { address, BATCH, LEADER } from "../protocol/address.ts";
import { type Logger, messageOf } from "../runtime/log.ts";
import type { Blobs, Bus } from "../runtime/ports.ts";
import { createRequester, type Requester } from "../runtime/requests.ts";
import { BLOB_PREFIX, blobName } from "./manifest.ts";

const HOUR_MS = 3_600_000;
/** A job keeps the digest that it was submitted with, and may be retried days after its end. */
export const KEEP_UNNAMED_MS = 7 * 24 * HOUR_MS;
/** Parts with no manifest, as an `image add` that failed leaves them. */
export const KEEP_UNFINISHED_MS = HOUR_MS;
const FIRST_SWEEP_MS = 60_000;
const SWEEP_MS = HOUR_MS;
const ASK_TIMEOUT_MS = 30_000;

/** Returns the digests of the images that it removed. */
export async function sweepImages(
  blobs: Blobs,
  wanted: ReadonlySet<string>,
  nowMs: number,
): Promise<string[]> {
  const images = new Map<string, { names: Set<string>; changedAtMs: number }>();
  for (const { name, storedAt } of await blobs.list(BLOB_PREFIX)) {
    const digest = `sha256:${name.split("/")[1]}`;
    const { names = new Set<string>(), changedAtMs = 0 } = images.get(digest) ?? {};
    images.set(digest, { names: names.add(name), changedAtMs: Math.max(changedAtMs, storedAt) });
  }
  const removed: string[] = [];
  for (const [digest, { names, changedAtMs }] of images) {
    const mark = blobName(digest, "unnamed");
    const isWhole = names.has(blobName(digest, "manifest"));
    if (wanted.has(digest)) {
      if (names.has(mark)) await blobs.remove(mark);
    } else if (isWhole && !names.has(mark)) {
      await blobs.put(mark, (async function* () {})());
    } else if (nowMs - changedAtMs >= (isWhole ? KEEP_UNNAMED_MS : KEEP_UNFINISHED_MS)) {
      for (const name of names) await blobs.remove(name);
      removed.push(digest);
    }
  }
  return removed;
}

/** The digests that have a name, or that a job which has not ended was submitted with. */
export async function wantedImages(
  requester: Requester,
  signal: AbortSignal,
): Promise<Set<string>> {
  const options = { timeoutMs: ASK_TIMEOUT_MS, signal };
  const named = await requester.request(LEADER, { type: "listImages" }, options);
  if ("refusal" in named) throw new Error(named.refusal.message);
  const used = await requester.request(BATCH, { type: "listImagesInUse" }, options);
  if ("refusal" in used) throw new Error(used.refusal.message);
  return new Set([...named.result.map(({ digest }) => digest), ...used.result]);
}

interface CollectorOptions {
  readonly bus: Bus;
  readonly blobs: Blobs;
  /** The master's. */
  readonly instance: string;
  readonly log: Logger;
}

/** Returns a function that stops it. */
export function startImageCollector({ bus, blobs, instance, log }: CollectorOptions): () => void {
  const ending = new AbortController();
  const { signal } = ending;
  const sweep = async (): Promise<void> => {
    await blobs.sweep(Date.now());
    const requester = createRequester(bus, address("gateway", "images", instance));
    const wanted = await wantedImages(requester, signal).finally(requester.close);
    for (const digest of await sweepImages(blobs, wanted, Date.now())) {
      log.info({ digest }, "removed an image that had no name");
    }
  };
  const run = async (): Promise<void> => {
    for (let pauseMs = FIRST_SWEEP_MS; ; pauseMs = SWEEP_MS) {
      await sleep(pauseMs, undefined, { signal, ref: false });
      await sweep().catch((error: unknown) => {
        if (!signal.aborted) log.warn({ problem: messageOf(error) }, "cannot collect old images");
      });
    }
  };
  // It ends only by being stopped.
  run().catch(() => {});
  return () => ending.abort();
}
