import * as z from "zod";
import { PERMIT_FRAMES } from "./permits.ts";
import { refusalSchema, requestSchema } from "./requests.ts";
import type { Job } from "./views.ts";

/** Of the envelope. What is inside changes by capabilities, with no change to this. */
export const PROTOCOL_VERSION = 1;

const count = z.int().nonnegative();
const capabilities = z.array(z.string().max(100)).max(1000);
/** Joined by spaces. A new leader reads and writes one for each agent, so it is a single string. */
const stated = z.string().max(100_000);
const link = { epoch: count, session: count };

/** All that travels on the bus. Links (actors/link) turn the first five into an ordered stream. */
export const frameSchema = z.discriminatedUnion("type", [
  /** With the newest epoch that the dialer has seen. */
  z.object({
    type: z.literal("hello"),
    nonce: z.string(),
    epoch: count,
    can: stated.optional(),
  }),
  z.object({
    type: z.literal("welcome"),
    nonce: z.string(),
    ...link,
    can: stated.optional(),
  }),
  /** Messages `seq` onwards, and the count received. With no messages it is a heartbeat. */
  z.object({
    type: z.literal("data"),
    ...link,
    seq: count,
    ack: count,
    messages: z.array(z.unknown()),
  }),
  z.object({ type: z.literal("reset"), ...link }),
  /** The sender leads this epoch. */
  z.object({ type: z.literal("announce"), epoch: count }),
  z.object({
    type: z.literal("request"),
    id: z.string(),
    request: requestSchema,
    /** Takes the place of both for a service that has all that it needs. Older ones pass it over. */
    newer: z.object({ id: z.string(), needs: capabilities, request: z.unknown() }).optional(),
  }),
  z.object({
    type: z.literal("reply"),
    id: z.string(),
    answer: z.union([z.object({ refusal: refusalSchema }), z.object({ result: z.unknown() })]),
  }),
  /** To gateways, at best effort: these jobs changed. */
  z.object({ type: z.literal("events"), jobs: z.array(z.custom<Job>()) }),
  ...PERMIT_FRAMES,
]);

export type Frame = z.infer<typeof frameSchema>;
export type FrameOf<Type extends Frame["type"]> = Extract<Frame, { type: Type }>;
