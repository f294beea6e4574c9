/** What the batch journal holds of secrets. The journal as a whole is encrypted. */
import * as z from "zod";
import { text } from "./shorthands.ts";

const named = { owner: z.object({ kind: z.enum(["user", "role"]), name: text }), name: text };
const secret = z.object({ ...named, value: text, setAt: z.number(), setBy: text });

export const secretRecords = [
  z.object({ type: z.literal("secretSet"), key: text, secret }),
  z.object({ type: z.literal("secretRemoved"), key: text, ...named }),
] as const;

export const secretsSnapshot = z.object({ all: z.array(secret), keys: z.array(text) });
