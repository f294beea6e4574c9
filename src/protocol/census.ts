/** What a gateway gathers for `status`: each member's word of itself, and the leader's of agents. */
import * as z from "zod";
import type { Address } from "./address.ts";

/** Of a service that states no version. */
export const FIRST_VERSION = "0.1.0";
/** Of each kind of trouble, a census names this many agents. */
export const MAX_NAMED_AGENTS = 5;

/** The reason of an agent that has just started. */
export const NOT_YET_CHECKED = "its health check has yet to pass";
/** A certificate is warned of this long before its end. */
export const CERTIFICATE_NOTICE_MS = 60 * 86_400_000;

/** The groups that answer `rollCall`. The bus lets nobody else speak in their names. */
export const ROLL_CALL = {
  masters: "gateway._.roll",
  schedulers: "framework.batch.roll",
} as const satisfies Record<string, Address>;

export const versionSchema = z.string().max(100);
export const diskSchema = z.object({ freeBytes: z.number(), totalBytes: z.number() });
export type Disk = z.infer<typeof diskSchema>;

/** How a master or a scheduler answers `rollCall`. */
export const vitalsSchema = z.object({
  name: z.string(),
  instance: z.string(),
  host: z.string(),
  version: versionSchema,
  /** Of a scheduler. */
  isActive: z.boolean().optional(),
  /** That of its state folder. */
  disk: diskSchema.extend({ isFilling: z.boolean() }).optional(),
  certificates: z
    .array(z.object({ of: z.enum(["machine", "authority"]), endsAt: z.number() }))
    .optional(),
});
export type Vitals = z.infer<typeof vitalsSchema>;

export interface TroubledAgents {
  count: number;
  /** The first few, with what is wrong where there is more to say. */
  named: { name: string; detail?: string | undefined }[];
}

export interface Census {
  silent: TroubledAgents;
  unhealthy: TroubledAgents;
  filling: TroubledAgents;
  /** Of the agents that are in touch. */
  versions: { service: "agent" | "executor"; version: string; count: number }[];
  /** The batch schedulers that are in touch and too old to answer a roll call. */
  oldSchedulers: { isActive: boolean }[];
  /** Those that have brought a folder, and so a token, of their own. */
  masters: { name: string; token: string }[];
}
