/** Files that a job sends and collects, folders that it mounts, and an agent's way to the store. */
import * as z from "zod";
import type { Address } from "./address.ts";
import { needs } from "./capabilities.ts";

const count = z.int().nonnegative();

/** A folder of the agent's, and where a container sees it. */
const mountSchema = z.object({ source: z.string(), target: z.string(), isReadOnly: z.boolean() });
export type Mount = z.infer<typeof mountSchema>;

/** Of a component, and of its program. */
export const fileFields = {
  /** The digests of archives to unpack in the sandbox. Until a client has stored them, paths. */
  send: needs("files", z.array(z.string()).optional()),
  /** Patterns of the files to keep from the sandbox. */
  collect: needs("files", z.array(z.string()).optional()),
  mounts: needs("mounts", z.array(mountSchema).optional()),
};

/** Every master answers `locate` here, with the address at which it serves the store. */
export const STORES: Address = "gateway._.store";
export const STORE_CHUNK_BYTES = 256 << 10;

/** `transfer` is the agent's name for one reading or writing of a blob, from its start. */
const place = { transfer: z.string().max(64), name: z.string().max(512), offset: count };

/** From an executor to a master. After `conflict` or `unavailable`, it starts the blob again. */
export const storeRequests = [
  needs("files", z.object({ type: z.literal("readBlob"), ...place })),
  needs(
    "files",
    z.object({
      type: z.literal("writeBlob"),
      ...place,
      bytes: z.instanceof(Uint8Array),
      isLast: z.boolean(),
    }),
  ),
] as const;

export interface StoreResults {
  /** Empty at the end. */
  readBlob: { bytes: Uint8Array };
  /** The answer to the last comes once the blob is stored. */
  writeBlob: null;
}

/** To the batch framework. */
export const listFilesInUse = needs("files", z.object({ type: z.literal("listFilesInUse") }));

export interface FilesInUse {
  /** By jobs that have not ended, and by schedules. */
  sent: [user: string, digest: string][];
  /** Jobs that collect files, and have not ended. */
  collecting: string[];
}

/** What an agent would do in the store. `sent` is an archive of `--send`. */
const blobUseSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("sent"), user: z.string(), digest: z.string() }),
  z.object({ type: z.literal("restore"), checkpoint: z.string() }),
  z.object({ type: z.literal("save"), checkpoint: z.string() }),
]);
export type BlobUse = z.infer<typeof blobUseSchema>;

/** To the batch framework. Refused unless an attempt on that agent calls for it. */
export const vouchForUse = needs(
  "own-data",
  z.object({ type: z.literal("vouchForUse"), agentId: z.string(), use: blobUseSchema }),
);

/** To the leader, as any framework may use an image: whether a slot on that agent has it. */
export const vouchForImage = needs(
  "own-data",
  z.object({ type: z.literal("vouchForImage"), agentId: z.string(), digest: z.string() }),
);
