import { StoreRefused } from "../../src/host/files/store-client.ts";

/** The store as a layer sees it, with no master between that could refuse it a name. */
export function storeOver(blobs) {
  return {
    put: (name, bytes) => blobs.put(name, bytes),
    async *read(name) {
      const bytes = await blobs.get(name);
      if (bytes === null) throw new StoreRefused("the cluster no longer stores it");
      yield* bytes;
    },
  };
}
