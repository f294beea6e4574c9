import type { Blobs } from "./ports.ts";

/** Most services never touch a blob, and so never load the code for them. */
export function lazyBlobs(load: () => Promise<Blobs>): Blobs {
  let loading: Promise<Blobs> | undefined;
  const blobs = (): Promise<Blobs> => {
    loading ??= load().catch((error: unknown) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
  return {
    put: async (name, bytes) => (await blobs()).put(name, bytes),
    get: async (name) => (await blobs()).get(name),
    remove: async (name) => (await blobs()).remove(name),
    list: async (prefix) => (await blobs()).list(prefix),
  };
}
