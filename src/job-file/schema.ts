/** The usual spelling of a job, for editors and openapi.json. The parser accepts more. */

import * as z from "zod";
import { APP_TYPES } from "../protocol/applications.ts";
import { NOTIFY_EVENTS } from "../protocol/job-spec.ts";
import { LIMIT_NAMES } from "../protocol/limits.ts";
import { PREEMPTION_WAYS } from "../protocol/slot.ts";
import type { ComponentFile, JobFile } from "./job.ts";

const text = z.string();
const count = z.int().nonnegative();
const scalar = z.union([text, z.number(), z.boolean()]);
const nameOrNumber = z.union([text, count]);
const oneOrMore = (item: z.ZodType): z.ZodType => z.union([item, z.array(item)]);
const command = z.union([z.array(scalar).min(1), text]);
const constraints = z.record(text, oneOrMore(scalar));
const duration = z.union([text, z.literal(0)]);
const pace = {
  every: text.optional().describe("Between checks; 2s by default"),
  restartAfter: text
    .optional()
    .describe("Of failing checks, once it has been ready; 60s by default"),
};

const componentKeys = {
  command: command.describe("A list is run as it is; a string, by sh -c"),
  script: z
    .union([text, z.strictObject({ base64: text })])
    .describe("In place of command: a whole file that starts with #!"),
  args: z.array(scalar).describe("The arguments of script"),
  cpus: z.number().positive().describe("For each task, exact to 0.001; 1 by default"),
  mem: text.describe(
    "For each task, like 512M, 2G or all; by default neither reserved nor limited",
  ),
  gpus: z
    .number()
    .positive()
    .describe("For each task: whole GPUs, or a part of one, exact to 0.001"),
  gpuType: oneOrMore(nameOrNumber).describe("The models of GPU that will do, like a100"),
  resources: z.record(text, z.union([z.number(), text])).describe("Named resources of each task"),
  array: oneOrMore(nameOrNumber).describe("Like 1-100:2,200%8: indices, a step, 8 at once"),
  entries: z.array(scalar).min(1).describe("A task for each, which finds it in ALLOT_ENTRY"),
  replace: text.describe("A marker in the arguments, which the entry takes the place of"),
  count: z.int().positive().describe("How many tasks, indexed from 0"),
  gang: z
    .union([z.boolean(), z.int().positive()])
    .describe("All tasks start together, or none does; a number also gives the count"),
  maxPerAgent: z.int().positive().describe("At most so many of its tasks on one agent"),
  require: constraints.describe("Agent attributes, each with the values that will do"),
  prefer: constraints.describe("Agent attributes that are worth a short wait"),
  exclude: constraints.describe("Keeps off agents that have any of these values"),
  exclusive: z.boolean().describe("Each task has an agent to itself"),
  spread: z
    .strictObject({ perAgent: oneOrMore(text).optional() })
    .describe("In a Slurm script: gang counts ranks, on as many agents as it takes"),
  timeLimit: text.describe("Like 90s, 1h30m or 01:30:00"),
  retries: count.describe("Further attempts for a task that fails or is lost; 0 by default"),
  grace: z.union([text, z.literal(0)]).describe("From SIGTERM to SIGKILL; 10s by default"),
  warn: text.describe("Like USR1@5m: a signal so long before the time limit"),
  requeue: z
    .boolean()
    .describe("True: a lost task runs again. False: not even a preempted one does"),
  umask: text.describe("In octal, like 027"),
  limits: z
    .partialRecord(z.enum(LIMIT_NAMES), z.union([count, z.literal("unlimited")]))
    .describe("Soft resource limits, in seconds, bytes or counts"),
  onPreempt: z.enum(PREEMPTION_WAYS).describe("How a task makes way for more entitled work"),
  after: oneOrMore(nameOrNumber).describe(
    "Jobs, or in a component siblings, that must succeed first",
  ),
  afterAny: oneOrMore(nameOrNumber).describe("The same, but they may end in any way"),
  env: z
    .union([z.record(text, scalar), z.array(text)])
    .describe("A map, or a list of K=V and of names to take from the submitter"),
  envAll: z.boolean().describe("Pass on the submitter's whole environment. Not over HTTP"),
  secrets: z.record(text, text).describe("By variable, the name of the secret that it gets"),
  cwd: text.describe("A directory on the agent, or sandbox"),
  stdout: text.describe("A file on the agent; may hold {job}, {component} and {index}"),
  stderr: text.describe("A file on the agent; may hold {job}, {component} and {index}"),
  append: z.boolean().describe("Add to those files; by default only a later attempt does"),
  image: text.describe("Run in a container of this image"),
  send: oneOrMore(text).describe(
    "Files and folders to copy into the sandbox. Over HTTP, digests from /v1/files",
  ),
  collect: oneOrMore(text).describe("Patterns of what to keep from the sandbox when a task ends"),
  mounts: oneOrMore(text).describe("With image: folders of the agent's, each as SRC[:DST][:ro]"),
  ports: z
    .union([oneOrMore(text), z.record(text, count.nullable())])
    .describe("Names of ports to assign, or a map in which a number fixes one"),
  slurm: z.boolean().describe("Run it as sbatch would, with the SLURM_ variables of its job"),
  slurmOptions: z.record(text, text).describe("By long name, for squeue and sacct to show"),
  service: z.boolean().describe("In an application: it is kept running"),
  calls: oneOrMore(text).describe("In an application: siblings whose addresses it gets"),
  ready: z
    .union([
      z.strictObject({ tcp: nameOrNumber, ...pace }),
      z.strictObject({ http: nameOrNumber, path: text.optional(), ...pace }),
      z.strictObject({ command, ...pace }),
    ])
    .describe("In an application: how to tell that it is ready"),
  update: z
    .strictObject({
      stableFor: duration.describe("A new instance must stay ready this long; 10s by default"),
      readyWithin: text.describe("A new instance must get ready within this; 60s by default"),
      withdrawFor: duration.describe("From when callers are told that it is going, to SIGTERM"),
      rollback: z.boolean().describe("An update that fails is undone; true by default"),
      surge: z.boolean().describe("Start a successor before an instance stops"),
    })
    .partial()
    .describe("In an application: how its instances are replaced"),
  volumes: oneOrMore(text).describe("In an application: folders that outlive instance and job"),
  route: z
    .strictObject({ host: text, port: nameOrNumber.optional() })
    .describe("Of a service: the host name by which a proxy reaches one of its ports"),
} satisfies Record<keyof ComponentFile, z.ZodType>;

export const JOB_FILE = z
  .strictObject({
    $schema: text.describe("For editors. allot passes over it"),
    name: text.describe("The job's name in lists"),
    role: text.describe("Whose share it uses; by default, the user's name"),
    priority: z.int().describe("Higher goes first, among the jobs of one user"),
    interactive: z.boolean().describe("Starts ahead of batch work, preempting it if it must"),
    shared: z
      .boolean()
      .describe("Its role may read its logs, scale, restart, roll back and cancel"),
    hold: z.boolean().describe("Starts no task until it is released"),
    notify: z
      .union([text, z.array(z.enum(NOTIFY_EVENTS))])
      .describe("When to tell its user: any of begin, end and fail"),
    begin: text.describe("Not before then: like 2h, 22:00 or 2030-01-31T22:00"),
    afterFailure: oneOrMore(nameOrNumber).describe("Jobs that must fail first"),
    afterEach: oneOrMore(nameOrNumber).describe("Each task waits for its index in these jobs"),
    afterStart: oneOrMore(nameOrNumber).describe("Jobs that must start first"),
    singleton: z.boolean().describe("Waits for its user's earlier jobs of the same name"),
    type: z.enum(APP_TYPES).describe("Makes it an application, placed all or nothing"),
    components: z
      .record(text, z.strictObject(componentKeys).partial())
      .describe("By name. A job of one may put that one's keys at its top"),
    ...componentKeys,
  } satisfies Record<keyof JobFile | "$schema", z.ZodType>)
  .partial();

/** Draft 7 is the newest that all editors read. */
export function jobFileSchema(): object {
  return z.toJSONSchema(JOB_FILE.meta({ title: "An allot job" }), { target: "draft-7" });
}
