/** Keeps the history of use in the store of blobs, so that it outlives a master. */
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzip, gzip } from "node:zlib";
import * as z from "zod";
import { NewerFormat, StorageUnreadable, StoredFormat } from "../../protocol/stored-format.ts";
import type { Blobs } from "../../runtime/ports.ts";
import { parseStored, storedText } from "../../runtime/stored.ts";
import type { Samples } from "./history.ts";

const NAME = "dashboard/use";

const quantities = z.record(z.string(), z.number()).readonly();
const use = z.object({
  total: quantities,
  used: quantities,
  waiting: z.number(),
  roles: z.array(z.tuple([z.string(), quantities]).readonly()).readonly(),
});
const samples = z.array(z.object({ atMs: z.number(), use: use.nullable() }));

/** As JSON, compressed. */
export const useHistoryFormat = StoredFormat.of(
  "the history of use",
  z.object({ fine: samples, coarse: samples }),
);

/** Undefined if there is none, or it is damaged: the cluster does as well with a new one. */
export async function loadHistory(blobs: Blobs): Promise<Samples | undefined> {
  try {
    const bytes = await blobs.get(NAME);
    if (bytes === null) return undefined;
    const text = await promisify(gunzip)(await buffer(bytes)).then(String, () => "");
    return parseStored(useHistoryFormat, text, useHistoryFormat.name);
  } catch (error) {
    if (error instanceof StorageUnreadable && !(error instanceof NewerFormat)) return undefined;
    throw error;
  }
}

export async function saveHistory(blobs: Blobs, history: Samples): Promise<void> {
  const bytes = await promisify(gzip)(storedText(useHistoryFormat, history));
  await blobs.put(NAME, Readable.from([bytes]));
}
