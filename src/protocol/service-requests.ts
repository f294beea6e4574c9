/** What a gateway asks of the batch framework about rollouts, volumes and routes. */
import * as z from "zod";
import { needs } from "./capabilities.ts";
import { jobSpecSchema } from "./job-spec.ts";
import { inheritedSchema, type UpdatePlan } from "./rollouts.ts";
import type { Routed } from "./routes.ts";
import type * as view from "./views.ts";
import type { Volume } from "./volumes.ts";

const text = z.string();
const aboutJob = { user: text, job: text };

export const serviceRequests = [
  /** What `updateJob` with this spec would do. */
  needs(
    "rollouts",
    z.object({
      type: z.literal("planUpdate"),
      ...aboutJob,
      spec: jobSpecSchema,
      inherited: inheritedSchema.optional(),
    }),
  ),
  /** `key` tells a repeated request from a second one. */
  needs("rollouts", z.object({ type: z.literal("rollBackJob"), ...aboutJob, key: text })),
  needs(
    "rollouts",
    z.object({
      type: z.literal("restartJob"),
      ...aboutJob,
      key: text,
      component: text.optional(),
      indices: z.array(z.int().nonnegative()).optional(),
    }),
  ),
  needs("volumes", z.object({ type: z.literal("listVolumes"), user: text })),
  /** Once its folders are gone. */
  needs("volumes", z.object({ type: z.literal("forgetVolume"), user: text, name: text })),
  /** The instances that their volumes keep on the agent of that name. */
  needs("volumes", z.object({ type: z.literal("listTiedInstances"), agent: text })),
  needs("routes", z.object({ type: z.literal("listRoutes") })),
] as const;

export interface ServiceResults {
  planUpdate: UpdatePlan;
  rollBackJob: view.Job;
  restartJob: view.Job;
  listVolumes: Volume[];
  forgetVolume: { name: string };
  listTiedInstances: string[];
  listRoutes: Routed[];
}
