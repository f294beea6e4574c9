/** Removes the checkpoints that the batch framework says no task will need again. */

import { address, BATCH } from "../../protocol/address.ts";
import { CHECKPOINT_PREFIX } from "../../protocol/checkpoints.ts";
import { MAX_PAGE } from "../../protocol/requests.ts";
import { keyOf } from "../../protocol/slot.ts";
import { type Logger, messageOf } from "../../runtime/log.ts";
import type { Blobs, Bus } from "../../runtime/ports.ts";
import { createRequester } from "../../runtime/requests.ts";
import { newInstance } from "../state/folder.ts";

const EVERY_MS = 60_000;
const TIMEOUT_MS = 10_000;

export async function collectCheckpoints(bus: Bus, blobs: Blobs): Promise<void> {
  const stored = await blobs.list(CHECKPOINT_PREFIX + keyOf("batch", ""));
  const requester = createRequester(bus, address("gateway", "collector", newInstance()));
  try {
    for (let at = 0; at < stored.length; at += MAX_PAGE) {
      const names = stored
        .slice(at, at + MAX_PAGE)
        .map(({ name }) => name.slice(CHECKPOINT_PREFIX.length));
      const request = { type: "siftCheckpoints", names } as const;
      const answer = await requester.request(BATCH, request, {
        timeoutMs: TIMEOUT_MS,
      });
      for (const name of "result" in answer ? answer.result : [])
        await blobs.remove(CHECKPOINT_PREFIX + name);
    }
  } finally {
    requester.close();
  }
}

/** Returns a function that stops it. Several may run at once. */
export function startCheckpointCollector(bus: Bus, blobs: Blobs, log: Logger): () => void {
  const warn = (error: unknown): void =>
    log.warn({ problem: messageOf(error) }, "could not collect checkpoints");
  const timer = setInterval(() => collectCheckpoints(bus, blobs).catch(warn), EVERY_MS).unref();
  return () => clearInterval(timer);
}
