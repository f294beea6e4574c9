/** The answers that a gateway makes up itself. Clients take their types from wire.ts. */
import * as z from "zod";
import type { Fields } from "../protocol/fields.ts";
import {
  agentSchema,
  type MasterStatus,
  masterStatusSchema,
  reasonSchema,
} from "../protocol/views.ts";
import { type Health, healthFields } from "./health.ts";

const count = z.int().nonnegative();

const statusFields = {
  bus: z.enum(["nats", "embedded"]),
  /** Of the gateway that answered. */
  url: z.string(),
  mesosUrl: z.string().nullable(),
  /** Whether a job may have `notify`. */
  canNotify: z.boolean(),
  /** Whom the token names. */
  user: z.string(),
  admin: z.boolean().optional(),
  /** Those that it may use besides the one of its user's name. An admin may use any. */
  roles: z.array(z.string()).optional(),
};
export const statusSchema = masterStatusSchema.extend({
  ...statusFields,
  leader: z.string().nullable().describe("Null if none answers. The cluster's figures are then 0"),
  ...z.object(healthFields).partial().shape,
});
/** What the leader alone can say, and so quickly. */
export interface BriefStatus extends MasterStatus, Fields<typeof statusFields> {}
export interface Status extends Omit<BriefStatus, "leader">, Health {
  /** Null if no master leads. The cluster's figures are then 0. */
  leader: string | null;
}

const adviceFields = {
  message: z.string(),
  /** As keys of a job file. */
  change: z
    .object({ timeLimit: z.string(), cpus: z.number(), mem: z.string(), gpus: count, gang: count })
    .partial(),
  expectedStartAt: z.iso.datetime({ precision: 3 }),
};
/** One change to a job that would start it sooner. */
export interface Advice extends Fields<typeof adviceFields> {}

const whyFields = {
  /** Empty once nothing of the job is waiting. */
  reasons: z.array(reasonSchema),
  /** Null where time limits do not tell. */
  expectedStartAt: z.iso.datetime({ precision: 3 }).nullable(),
  /** True if the cluster as it is could never run some part of the job. */
  impossible: z.boolean(),
  /** Ids of up to 1,000 jobs that run where it must, or go before it. */
  inTheWay: z.array(z.string()).optional(),
  /** Soonest first. A gateway of 0.1.0, and a minimal answer, have neither of these two. */
  advice: z.array(z.object(adviceFields)).optional(),
};
export const whySchema = z.object(whyFields);
/** Why a job waits. */
export interface Why extends Fields<typeof whyFields> {}

const planFields = {
  startsNow: z.boolean(),
  placements: z.array(z.object({ component: z.string(), index: count, agent: z.string() })),
  /** Ids of the jobs that would lose tasks for it. */
  preempts: z.array(z.string()),
};
export const planSchema = whySchema.extend(planFields);
/** What would happen to a job if it were submitted now. */
export interface Plan extends Why, Fields<typeof planFields> {}

export const inputReceiptSchema = z.object({ attempt: count.nullable(), offset: count });
/** How much input the running attempt has taken in all. `attempt` is null while none runs. */
export type InputReceipt = z.infer<typeof inputReceiptSchema>;

export const agentPageSchema = z.object({
  agents: z.array(agentSchema),
  cursor: z.string().nullable(),
});
export type AgentPage = z.infer<typeof agentPageSchema>;
