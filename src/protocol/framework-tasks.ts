/** The tasks of users' frameworks, as the leader has seen them. */
import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { Fields } from "./fields.ts";
import { TASK_STATES } from "./states.ts";

const text = z.string();
const time = z.iso.datetime({ precision: 3 }).nullable();

const fields = {
  id: text,
  state: z.enum(TASK_STATES),
  /** The custom executor that it runs in, if any. */
  executor: text.nullable(),
  agent: text,
  agentId: text,
  host: text,
  ports: z.array(z.int()),
  resources: z.record(text, z.number()).readonly().describe("By resource; mem is in MiB"),
  exitCode: z.int().nullable(),
  reason: text.nullable(),
  message: text.nullable(),
  startedAt: time,
  endedAt: time,
};
export const frameworkTaskSchema = z.object(fields);
export interface FrameworkTask extends Fields<typeof fields> {}

/** In order of the ids that agents know them by. `after` is the last of the previous page. */
export const listFrameworkTasks = needs(
  "framework-tasks",
  z.object({
    type: z.literal("listFrameworkTasks"),
    framework: text,
    only: z.array(text).max(16).optional(),
    after: text.optional(),
    limit: z.int().positive().max(5000),
  }),
);
