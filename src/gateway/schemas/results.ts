/** Every answer, by the name under which routes and openapi.json know it. */

import * as z from "zod";
import * as answer from "../../api/answers.ts";
import { collectedSchema, sentSchema } from "../../api/files.ts";
import { ownRotationSchema, rotationSchema } from "../../api/rotation.ts";
import { placesSchema, stepEventsSchema, stepStatusSchema } from "../../api/steps.ts";
import { traefikRoutesSchema } from "../../api/traefik.ts";
import { removedUserSchema } from "../../api/users.ts";
import { frameworkTaskSchema } from "../../protocol/framework-tasks.ts";
import { admissionSchema } from "../../protocol/joining.ts";
import { topSchema } from "../../protocol/live-use.ts";
import { queuePageSchema } from "../../protocol/queue.ts";
import { updatePlanSchema } from "../../protocol/rollouts.ts";
import { schedulePageSchema, scheduleSchema } from "../../protocol/schedules.ts";
import { secretSchema } from "../../protocol/secrets.ts";
import { auditLineSchema, tokenSchema } from "../../protocol/tokens.ts";
import * as view from "../../protocol/views.ts";
import { volumeSchema } from "../../protocol/volumes.ts";
import { STATUS_OF } from "../http/errors.ts";

const text = z.string();
const time = z.iso.datetime({ precision: 3 });

/** Its fields are not described, so that no client comes to depend on them. */
const dashboardData: z.ZodType<object> = z
  .looseObject({})
  .describe("Only for the dashboard of the same version: its fields may change");

export const RESULTS = {
  Admission: admissionSchema,
  DashboardData: dashboardData,
  KeyRotation: rotationSchema,
  OwnRotation: ownRotationSchema,
  Token: tokenSchema,
  Tokens: z.array(tokenSchema),
  NewToken: tokenSchema.extend({ token: text }),
  SignInCode: z.object({ code: text, expiresAt: time }),
  Session: z.object({ token: text, user: text, expiresAt: time }),
  SessionId: z.object({ id: text }),
  AuditPage: z.object({ entries: z.array(auditLineSchema), cursor: z.int().nullable() }),
  Job: view.jobSchema,
  JobId: z.object({ id: text }),
  Released: z.object({ released: z.int().nonnegative() }),
  Cancelled: z.object({ cancelled: z.int().nonnegative() }),
  JobPage: view.jobPageSchema,
  Schedule: scheduleSchema,
  SchedulePage: schedulePageSchema,
  Task: view.taskSchema,
  TaskPage: view.taskPageSchema,
  QueuePage: queuePageSchema,
  Top: topSchema,
  Why: answer.whySchema,
  InputReceipt: answer.inputReceiptSchema,
  StepPlaces: placesSchema,
  StepState: stepStatusSchema,
  StepEvents: stepEventsSchema,
  StepInputReceipt: z.object({ offset: z.int().nonnegative() }),
  Plan: answer.planSchema,
  UpdatePlan: updatePlanSchema,
  Volumes: z.array(volumeSchema),
  Secret: secretSchema,
  Secrets: z.array(secretSchema),
  TraefikRoutes: traefikRoutesSchema,
  Agent: view.agentSchema,
  AgentPage: answer.agentPageSchema,
  Name: z.object({ name: text }),
  Role: view.roleSchema,
  Roles: z.array(view.roleSchema),
  RoleChange: z.object({ role: view.roleSchema, warnings: z.array(text) }),
  RemovedRole: z.object({ name: text, warnings: z.array(text) }),
  RoleDefaults: view.roleDefaultsSchema,
  RoleDefaultsChange: z.object({ defaults: view.roleDefaultsSchema, warnings: z.array(text) }),
  RemovedUser: removedUserSchema,
  Frameworks: z.array(view.frameworkSchema),
  FrameworkTaskPage: z.object({ tasks: z.array(frameworkTaskSchema), cursor: text.nullable() }),
  Spawned: z.object({ id: text, job: text }),
  FrameworkId: z.object({ id: text }),
  Sent: sentSchema,
  Collected: collectedSchema,
  Image: view.imageSchema,
  Images: z.array(view.imageSchema),
  Usage: view.usageSchema,
  Status: answer.statusSchema,
  Health: z.object({ ok: z.boolean() }),
  OpenApi: z.looseObject({ openapi: text }),
  Error: z.object({ error: z.object({ code: z.enum(Object.keys(STATUS_OF)), message: text }) }),
};

export { JOB_FILE } from "../../job-file/schema.ts";
