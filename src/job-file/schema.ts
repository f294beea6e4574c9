/** The usual spelling of a job, for editors, openapi.json and docs/reference. The parser accepts more. */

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
  every: text.optional().describe("The pause between checks; 2s by default"),
  restartAfter: text
    .optional()
    .describe(
      "Restart a service that was ready, once its checks fail for this long; 60s by default",
    ),
};

const componentKeys = {
  command: command.describe("What each task runs. A list is run as it is, and a string by `sh -c`"),
  script: z
    .union([text, z.strictObject({ base64: text.describe("The file, if it is not text") })])
    .describe("In place of `command`: a whole file that starts with `#!`"),
  args: z.array(scalar).describe("The arguments of `script`"),
  cpus: z.number().positive().describe("CPUs for each task, exact to 0.001; 1 by default"),
  mem: text.describe(
    "Memory for each task, like 512M or 2G, or `all` of an agent's. By default none is reserved",
  ),
  gpus: z
    .number()
    .positive()
    .describe("GPUs for each task: whole ones, or a part of one, exact to 0.001"),
  gpuType: oneOrMore(nameOrNumber).describe("The models of GPU that will do, like a100"),
  resources: z
    .record(text, z.union([z.number(), text]))
    .describe("Named resources for each task, like `{licence: 1}`"),
  array: oneOrMore(nameOrNumber).describe(
    "A task for each index. `1-100:2,200%8` is every second index to 100, and 200, with 8 running at once. An index that is named twice runs once",
  ),
  entries: z
    .array(scalar)
    .min(1)
    .describe("A task for each entry, indexed from 0. The task finds its entry in ALLOT_ENTRY"),
  replace: text.describe(
    "A marker in the arguments, to be replaced by the entry. `command` must be a list",
  ),
  count: z.int().positive().describe("How many tasks, indexed from 0; 1 by default"),
  gang: z
    .union([z.boolean(), z.int().positive()])
    .describe(
      "All tasks start together or not at all, and all end if one fails. A number also gives the count",
    ),
  maxPerAgent: z.int().positive().describe("At most so many of its tasks on one agent"),
  require: constraints.describe(
    "Run only on agents with these attributes, each with the values that will do",
  ),
  prefer: constraints.describe("Wait a little for agents with these attributes"),
  exclude: constraints.describe(
    "Keep off agents that have any of these values, like `{name: node3}`",
  ),
  exclusive: z.boolean().describe("Each task has an agent to itself"),
  spread: z
    .strictObject({
      perAgent: oneOrMore(text)
        .optional()
        .describe("What each agent needs only once, like `[mem]`"),
    })
    .describe("In a Slurm job: `gang` counts ranks, on as many agents as it takes"),
  timeLimit: text.describe(
    "End a task after this long, like 90s or 1h30m. By default the role's, or none",
  ),
  retries: count.describe("Further attempts for a task that fails or is lost; 0 by default"),
  grace: z
    .union([text, z.literal(0)])
    .describe("The time from SIGTERM to SIGKILL when a task is ended; 10s by default"),
  warn: text.describe(
    "A signal before the time limit. `USR1@5m` goes to the first process, and `all:USR1@5m` to every process",
  ),
  requeue: z
    .boolean()
    .describe(
      "If true, a lost task runs again without using a retry. If false, not even a preempted one does",
    ),
  umask: text.describe("In octal, like 027; by default the agent's"),
  limits: z
    .partialRecord(z.enum(LIMIT_NAMES), z.union([count, z.literal("unlimited")]))
    .describe(
      "Soft resource limits in seconds, bytes or counts, like `{nofile: 4096, stack: unlimited}`; by default the agent's",
    ),
  onPreempt: z
    .enum(PREEMPTION_WAYS)
    .describe(
      "How a task makes way for other work. The default, `auto`, takes the way that loses least",
    ),
  after: oneOrMore(nameOrNumber).describe(
    "Start once these jobs have succeeded, or else be cancelled. Inside a component, it names other components",
  ),
  afterAny: oneOrMore(nameOrNumber).describe("Like `after`, but they may end in any way"),
  env: z
    .union([z.record(text, scalar), z.array(text)])
    .describe(
      "Variables to set: a map, or a list of `K=V`. A name alone in the list passes on your own value",
    ),
  envAll: z
    .boolean()
    .describe(
      "Pass on your environment, except what describes your machine, login or job. Not over HTTP",
    ),
  secrets: z.record(text, text).describe("For each variable, the name of the secret that it gets"),
  cwd: text.describe(
    "Where tasks run: a directory on the agent, or `sandbox`. By default where you ran `allot`, or in a container the image's",
  ),
  stdout: text.describe(
    "A file on the agent for the output, whose folders are made if need be. It may hold {job}, {component} and {index}",
  ),
  stderr: text.describe("Like `stdout`, for the error output"),
  append: z
    .boolean()
    .describe(
      "Add to the files of `stdout` and `stderr`. By default the first attempt empties them",
    ),
  image: text.describe(
    "Run in a container of this image, without your PATH. With no `command`, the image's own runs",
  ),
  send: oneOrMore(text).describe(
    "Files and folders to copy into the sandbox, which becomes the default `cwd`. Over HTTP, digests from /v1/files",
  ),
  collect: oneOrMore(text).describe("Patterns of what to keep from the sandbox when a task ends"),
  mounts: oneOrMore(text).describe(
    "Folders of the agent's for a container to see, each as SRC[:DST][:ro]",
  ),
  ports: z
    .union([oneOrMore(text), z.record(text, count.nullable())])
    .describe(
      "Names of ports to assign, or a map in which a number fixes one. Only one task with a fixed port fits on a host",
    ),
  slurm: z
    .boolean()
    .describe(
      "Run it as sbatch would, with Slurm's variables and `%` patterns. In a gang only the first task runs it",
    ),
  slurmOptions: z
    .record(text, text)
    .describe("The options that a Slurm job was made from, for squeue and sacct to show"),
  service: z.boolean().describe("In an application: keep the component's tasks running"),
  calls: oneOrMore(text).describe(
    "In an application: components that must be ready first, and whose addresses it gets",
  ),
  ready: z
    .union([
      z.strictObject({
        tcp: nameOrNumber.describe(
          "A port that must accept connections: a name in `ports`, or a number",
        ),
        ...pace,
      }),
      z.strictObject({
        http: nameOrNumber.describe("A port that must answer an HTTP request"),
        path: text.optional().describe("What the `http` check asks for; `/` by default"),
        ...pace,
      }),
      z.strictObject({ command: command.describe("A command that must succeed"), ...pace }),
    ])
    .describe("In an application: how to tell that it is ready"),
  update: z
    .strictObject({
      stableFor: duration.describe("A new instance must stay ready this long; 10s by default"),
      readyWithin: text.describe("A new instance must get ready within this; 60s by default"),
      withdrawFor: duration.describe(
        "How long an instance goes on serving after its callers are told that it is going",
      ),
      rollback: z.boolean().describe("An update that fails is undone; true by default"),
      surge: z.boolean().describe("Start a successor before an instance stops; false by default"),
    })
    .partial()
    .describe("In an application: how its instances are replaced"),
  volumes: oneOrMore(text).describe(
    "In an application: names of folders that outlive the job, each in `ALLOT_VOLUME_<NAME>`",
  ),
  route: z
    .strictObject({
      host: text.describe("The host name"),
      port: nameOrNumber.optional().describe("Which port, if the service has several"),
    })
    .describe("Of a service: the host name by which a proxy reaches one of its ports"),
} satisfies Record<keyof ComponentFile, z.ZodType>;

export const JOB_FILE = z
  .strictObject({
    $schema: text.describe("Where an editor finds the schema. allot ignores it"),
    name: text.describe("The job's name in lists"),
    role: text.describe("Whose share it uses; by default, the user's name"),
    priority: z.int().describe("Higher goes first, among the jobs of one user; 0 by default"),
    interactive: z
      .boolean()
      .describe(
        "Starts ahead of batch work, preempting it if it must. The time limit is then 2h by default",
      ),
    shared: z
      .boolean()
      .describe(
        "Everyone in its role may read its logs, and scale, restart, roll back or cancel it",
      ),
    hold: z.boolean().describe("Starts no task until it is released"),
    notify: z
      .union([text, z.array(z.enum(NOTIFY_EVENTS))])
      .describe("When to tell its user: any of begin, end and fail"),
    begin: text.describe("Start no sooner than this time, like 2h, 22:00 or 2030-01-31T22:00"),
    afterFailure: oneOrMore(nameOrNumber).describe(
      "Start once these jobs have failed, or else be cancelled",
    ),
    afterEach: oneOrMore(nameOrNumber).describe(
      "Each task starts once the task of its index in these jobs has succeeded, or else is cancelled",
    ),
    afterStart: oneOrMore(nameOrNumber).describe("Start once these jobs have started"),
    singleton: z.boolean().describe("Waits for its user's earlier jobs of the same name to end"),
    type: z.enum(APP_TYPES).describe("Makes it an application, placed all or nothing"),
    components: z
      .record(text, z.strictObject(componentKeys).partial())
      .describe("The components, by name"),
    ...componentKeys,
  } satisfies Record<keyof JobFile | "$schema", z.ZodType>)
  .partial();

/** Draft 7 is the newest that all editors read. */
export function jobFileSchema(): object {
  return z.toJSONSchema(JOB_FILE.meta({ title: "An allot job" }), { target: "draft-7" });
}
