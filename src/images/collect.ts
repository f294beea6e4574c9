/** Removes the stored images that no name refers to. Any number of masters may do so at once. */
import { setTimeout as sleep } from "node:timers/promises";
import { address, LEADER } from "../protocol/address.ts";
import { type Logger, messageOf } from "../runtime/log.ts";
import type { Blobs, Bus } from "../runtime/ports.ts";
import { createRequester } from "../runtime/requests.ts";
import { BLOB_PREFIX, blobName } from "./manifest.ts";

const HOUR_MS = 3_600_000;
/** A job keeps the digest that it was submitted with, and may wait for days before it runs. */
export const KEEP_UNNAMED_MS = 7 * 24 * HOUR_MS;
/** Parts with no manifest, as an `image add` that failed leaves them. */
export const KEEP_UNFINISHED_MS = HOUR_MS;
const FIRST_SWEEP_MS = 60_000;
const SWEEP_MS = HOUR_MS;
const ASK_TIMEOUT_MS = 30_000;

/** Returns the digests of the images that it removed. */
export async function sweepImages(
  blobs: Blobs,
  named: ReadonlySet<string>,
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
    if (named.has(digest)) {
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
    const answer = await requester
      .request(LEADER, { type: "listImages" }, { timeoutMs: ASK_TIMEOUT_MS, signal })
      .finally(requester.close);
    if ("refusal" in answer) throw new Error(answer.refusal.message);
    const named = new Set(answer.result.map(({ digest }) => digest));
    for (const digest of await sweepImages(blobs, named, Date.now())) {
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
