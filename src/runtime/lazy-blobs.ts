import type { Blobs } from "./ports.ts";
import { lazily } from "./retry.ts";

/** Most services never touch a blob, and so never load the code for them. */
export function lazyBlobs(load: () => Promise<Blobs>): Blobs {
  const blobs = lazily(load);
  return {
    put: async (name, bytes) => (await blobs()).put(name, bytes),
    get: async (name) => (await blobs()).get(name),
    remove: async (name) => (await blobs()).remove(name),
    list: async (prefix) => (await blobs()).list(prefix),
    sweep: async (nowMs) => (await blobs()).sweep(nowMs),
  };
}
