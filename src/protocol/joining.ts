/** How a machine trades an agent token for a place on the bus. */
import * as z from "zod";

const MAX_KEY_CHARS = 200;

/** Public keys, whose hash is the agent's id. */
export const joinRequestSchema = z.strictObject({
  /** A NATS user's. */
  busKey: z.string().regex(/^U[A-Z2-7]{55}$/),
  /** On the curve P-256, as SPKI in base64. */
  tlsKey: z.base64().max(MAX_KEY_CHARS),
});
export type JoinRequest = z.infer<typeof joinRequestSchema>;

/** How often each key had been replaced. */
export const generationsSchema = z.object({ ca: z.int(), bus: z.int() });
export type Generations = z.infer<typeof generationsSchema>;

/** Of no use without the private keys, which never leave the machine. */
export const admissionSchema = z.object({
  agentId: z.string(),
  /** NATS's. */
  servers: z.array(z.string()),
  /** Where to renew this. */
  gateways: z.array(z.string()),
  busJwt: z.string(),
  /** Empty, unless its executor is of the first release. */
  blobsJwt: z.string(),
  /** In PEM. A cluster without TLS gives none. */
  certificate: z.string().optional(),
  lifetimeMs: z.number(),
  /** In PEM: the authorities to trust from now on, in place of the join file's. */
  authorities: z.string().optional(),
  generations: generationsSchema.optional(),
  /** Whether the registry has this agent. Given only to one that asks. */
  isKnown: z.boolean().optional(),
});
export type Admission = z.infer<typeof admissionSchema>;

export interface Joining {
  /** The text of a join file, for the secret of an agent token. */
  invitation(secret: string): string;
  /** For clients to learn, where the masters have several machines. It is asked at every request. */
  gatewayList?(): string | undefined;
  /** `token` is the id of the agent token, with which the credentials end. */
  admit(request: JoinRequest, token?: string): Promise<Admission>;
}
