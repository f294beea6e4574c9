/** The shapes that openapi.json describes. The compiler holds each to the type that it mirrors. */
import * as z from "zod";
import type * as wire from "../../api/wire.ts";
import { admissionSchema } from "../../protocol/joining.ts";
import { JOB_STATES, TASK_STATES } from "../../protocol/requests.ts";
import type * as view from "../../protocol/views.ts";
import { DASHBOARD_RESULTS } from "../dashboard/results.ts";
import { STATUS_OF } from "../http/errors.ts";
import { TOKEN_RESULTS } from "./tokens.ts";
import { USAGE_RESULTS } from "./usage.ts";

const text = z.string();
const count = z.int().nonnegative();
const time = z.iso.datetime({ precision: 3 });
const quantities = z.record(text, z.number()).readonly().describe("By resource; mem is in MiB");
const mib = z.number().describe("MiB");
const placedType = z.enum(["transactional", "big-data"]);

const job: z.ZodType<view.Job> = z.object({
  id: text,
  name: text,
  user: text,
  role: text,
  state: z.enum(JOB_STATES),
  reason: text.nullable(),
  priority: z.int(),
  submittedAt: time,
  startedAt: time.nullable(),
  endedAt: time.nullable(),
  counts: z.record(z.enum(TASK_STATES), count),
  components: z.array(
    z.object({
      name: text,
      command: z.array(text),
      tasks: count,
      resources: quantities,
      gang: z.boolean(),
      timeLimitMs: count.nullable(),
      after: z.array(text).optional(),
      stdout: text.optional(),
      stderr: text.optional(),
      service: z.boolean().optional(),
      calls: z.array(text).optional(),
    }),
  ),
  type: placedType.optional(),
  inferred: z
    .object({
      type: placedType.nullable(),
      calls: z.array(
        z.object({
          from: text,
          to: text,
          bytes: z.number(),
          exchanges: z.number(),
          connections: z.number(),
        }),
      ),
      evidence: text,
    })
    .optional(),
});

const task: z.ZodType<view.Task> = z.object({
  component: text,
  index: count,
  entry: text.nullable(),
  state: z.enum(TASK_STATES),
  agent: text.nullable(),
  addresses: z.record(text, text),
  attempts: count,
  preemptions: count,
  exitCode: z.int().nullable(),
  reason: text.nullable(),
  message: text.nullable(),
  startedAt: time.nullable(),
  endedAt: time.nullable(),
  cpuSeconds: z.number().nullable(),
  peakMem: mib.nullable(),
});

const agent: z.ZodType<view.Agent> = z.object({
  id: text,
  name: text,
  state: text,
  host: text,
  isolation: z.enum(["cgroup-v2", "cgroup-v1", "process-group"]),
  total: quantities,
  used: quantities,
  attributes: z.record(text, text),
  images: z.array(text),
  measured: z
    .object({ cpus: z.number(), mem: z.number(), networkBytesPerSecond: z.number() })
    .describe("cpus and mem are parts, from 0 to 1, of the whole machine's")
    .nullable(),
  features: z.array(text),
  lanes: z.array(z.object({ resources: quantities, maxDurationMs: count })),
});

const role: z.ZodType<view.Role> = z.object({
  name: text,
  weight: z.number(),
  guarantee: quantities.nullable(),
  limit: quantities.nullable(),
  used: quantities,
  dominantShare: z.number(),
  waiting: count,
  reclaimAfterMs: count.nullable(),
  defaultMem: mib.nullable(),
  defaultTimeLimitMs: count.nullable(),
  maxTimeLimitMs: count.nullable(),
});

const framework: z.ZodType<view.Framework> = z.object({
  id: text,
  name: text,
  state: text,
  standbys: count,
  used: quantities,
  waiting: count,
});

const image: z.ZodType<view.Image> = z.object({
  name: text,
  digest: text,
  bytes: count,
  addedAt: time,
  user: text.optional().describe("Who added it"),
  agents: count.describe("How many hold it"),
});

const status: z.ZodType<wire.Status> = z.object({
  bus: z.enum(["nats", "embedded"]),
  url: text,
  mesosUrl: text.nullable(),
  leader: text,
  epoch: count,
  agents: count,
  readyAgents: count,
  total: quantities,
  used: quantities,
  user: text,
});

const why = z.object({
  reasons: z.array(z.object({ code: text, message: text })),
  expectedStartAt: time.nullable(),
  impossible: z.boolean(),
}) satisfies z.ZodType<wire.Why>;

const plan: z.ZodType<wire.Plan> = why.extend({
  startsNow: z.boolean(),
  placements: z.array(z.object({ component: text, index: count, agent: text })),
  preempts: z.array(text),
});

export const RESULTS = {
  Admission: admissionSchema,
  ...DASHBOARD_RESULTS,
  ...TOKEN_RESULTS,
  Job: job,
  JobId: z.object({ id: text }),
  JobPage: z.object({ jobs: z.array(job), cursor: text.nullable() }),
  Task: task,
  TaskPage: z.object({ tasks: z.array(task), cursor: count.nullable() }),
  Why: why,
  InputReceipt: z.object({ attempt: count.nullable(), offset: count }),
  Plan: plan,
  Agent: agent,
  AgentPage: z.object({ agents: z.array(agent), cursor: text.nullable() }),
  Name: z.object({ name: text }),
  Role: role,
  Roles: z.array(role),
  RoleChange: z.object({ role, warnings: z.array(text) }),
  Frameworks: z.array(framework),
  Spawned: z.object({ id: text, job: text }),
  FrameworkId: z.object({ id: text }),
  Image: image,
  Images: z.array(image),
  ...USAGE_RESULTS,
  Status: status,
  Health: z.object({ ok: z.boolean() }),
  OpenApi: z.looseObject({ openapi: text }),
  Error: z.object({ error: z.object({ code: z.enum(Object.keys(STATUS_OF)), message: text }) }),
};

export { JOB_FILE } from "../../job-file/schema.ts";
