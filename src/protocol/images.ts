/** What agents tell each other over the bus about images. The bytes go directly between them. */
import * as z from "zod";
import type { Address } from "./address.ts";
import { pack, unpack } from "./codec.ts";
import { unlessItThrows } from "./errors.ts";

const VERSION = 1;

/** Every agent that has or wants an image. */
export const IMAGE_PEERS: Address = "images._._";

export const digestSchema = z.string().regex(/^sha256:[0-9a-f]{64}$/);

const endpointSchema = z.object({
  host: z.union([z.ipv4(), z.ipv6()]),
  port: z.int().positive().max(65_535),
  /** With a loopback address: names the network stack, as it means nothing on any other. */
  stack: z.string().optional(),
});
export type Endpoint = z.infer<typeof endpointSchema>;

const downloadSchema = z.object({ ticket: z.string(), endpoint: endpointSchema });
export type Download = z.infer<typeof downloadSchema>;

const about = { digest: digestSchema };

const imageMessageSchema = z.discriminatedUnion("type", [
  /**
   * The sender is receiving it, and began at this time by its own clock, which only orders the tree.
   * Said to the group, it is answered by those who hold it, and those who began earlier.
   */
  z.object({
    type: z.literal("receiving"),
    ...about,
    endpoint: endpointSchema,
    sinceMs: z.number(),
  }),
  z.object({ type: z.literal("holding"), ...about, endpoint: endpointSchema }),
  z.object({ type: z.literal("lacking"), ...about }),
  /**
   * For a ticket. One that `insists` has found no parent with room. `proof` shows that a master
   * has given the sender the manifest, which it does only for a task that needs it.
   */
  z.object({
    type: z.literal("ask"),
    ...about,
    sinceMs: z.number(),
    insists: z.boolean(),
    proof: z.string().optional(),
  }),
  /** Null if the sender cannot be the asker's parent, or has no room for another child. */
  z.object({ type: z.literal("answer"), ...about, pass: downloadSchema.nullable() }),
]);
export type ImageMessage = z.infer<typeof imageMessageSchema>;

export function encodeImageMessage(message: ImageMessage): Uint8Array {
  return pack([VERSION, message]);
}

/** Undefined for what this version cannot read: agents that differ fall back on the store. */
export function decodeImageMessage(bytes: Uint8Array): ImageMessage | undefined {
  const value = unlessItThrows(() => unpack(bytes));
  if (!Array.isArray(value) || value[0] !== VERSION) return undefined;
  return imageMessageSchema.safeParse(value[1]).data;
}
