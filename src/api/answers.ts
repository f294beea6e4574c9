/** The answers that a gateway makes up itself. Clients take their types from wire.ts. */
import * as z from "zod";
import { agentSchema, masterStatusSchema, reasonSchema } from "../protocol/views.ts";

const count = z.int().nonnegative();

export const statusSchema = z.object({
  ...masterStatusSchema.shape,
  bus: z.enum(["nats", "embedded"]),
  /** Of the gateway that answered. */
  url: z.string(),
  mesosUrl: z.string().nullable(),
  /** Whom the token names. */
  user: z.string(),
});
export type Status = z.infer<typeof statusSchema>;

export const whySchema = z.object({
  /** Empty once nothing of the job is waiting. */
  reasons: z.array(reasonSchema),
  /** Null where time limits do not tell. */
  expectedStartAt: z.iso.datetime({ precision: 3 }).nullable(),
  /** True if the cluster as it is could never run some part of the job. */
  impossible: z.boolean(),
});
/** Why a job waits. */
export type Why = z.infer<typeof whySchema>;

export const planSchema = z.object({
  ...whySchema.shape,
  startsNow: z.boolean(),
  placements: z.array(z.object({ component: z.string(), index: count, agent: z.string() })),
  /** Ids of the jobs that would lose tasks for it. */
  preempts: z.array(z.string()),
});
/** What would happen to a job if it were submitted now. */
export type Plan = z.infer<typeof planSchema>;

export const inputReceiptSchema = z.object({ attempt: count.nullable(), offset: count });
/** How much input the running attempt has taken in all. `attempt` is null while none runs. */
export type InputReceipt = z.infer<typeof inputReceiptSchema>;

export const agentPageSchema = z.object({
  agents: z.array(agentSchema),
  cursor: z.string().nullable(),
});
export type AgentPage = z.infer<typeof agentPageSchema>;
