/** What the batch journal holds of a job as it was submitted. */
import * as z from "zod";
import { SIGNAL_TARGETS, SIGNALS } from "../../../protocol/signals.ts";
import { notifyEvent } from "./outbox-format.ts";
import { flag, number, numbers, text, texts } from "./shorthands.ts";

const constraints = z.record(text, texts);
const port = z.union([text, number]);
export const appType = z.enum(["transactional", "big-data", "auto"]);
export const resources = z.record(text, number);
const pace = { everyMs: number.optional(), restartAfterMs: number.optional() };

export const componentSpec = z.object({
  name: text,
  command: texts,
  script: z.instanceof(Uint8Array).optional(),
  resources,
  indices: z.array(z.tuple([number, number, number])),
  maxRunning: number.optional(),
  entries: texts.optional(),
  replace: text.optional(),
  gang: flag,
  maxPerAgent: number.optional(),
  require: constraints,
  prefer: constraints,
  exclude: constraints.optional(),
  gpuType: z.array(text).optional(),
  whole: z.enum(["agent", "mem"]).optional(),
  spread: z.object({ perAgent: texts }).optional(),
  timeLimitMs: number.optional(),
  retries: number,
  graceMs: number,
  warn: z
    .object({ signal: z.enum(SIGNALS), to: z.enum(SIGNAL_TARGETS), beforeMs: number })
    .optional(),
  requeue: flag.optional(),
  umask: number.optional(),
  limits: z.record(text, number.nullable()).optional(),
  onPreempt: z.enum(["auto", "suspend", "checkpoint", "requeue"]).optional(),
  after: texts,
  afterAny: texts,
  env: z.record(text, text),
  secrets: z.record(text, text).optional(),
  cwd: text.optional(),
  stdout: text.optional(),
  stderr: text.optional(),
  append: flag.optional(),
  stdin: z.object({ terminal: z.object({ rows: number, columns: number }).optional() }).optional(),
  image: text.optional(),
  imageDigest: text.optional(),
  send: texts.optional(),
  collect: texts.optional(),
  mounts: z.array(z.object({ source: text, target: text, isReadOnly: flag })).optional(),
  ports: z.record(text, number.nullable()).optional(),
  framework: text.optional(),
  slurm: flag.optional(),
  slurmOptions: z.record(text, text).optional(),
  firstTaskId: number.optional(),
  service: flag.optional(),
  calls: texts.optional(),
  ready: z
    .union([
      z.object({ tcp: port, ...pace }),
      z.object({ http: port, path: text, ...pace }),
      z.object({ command: texts, ...pace }),
    ])
    .optional(),
  update: z
    .object({
      stableForMs: number,
      readyWithinMs: number,
      withdrawForMs: number,
      rollback: flag,
      surge: flag,
    })
    .partial()
    .optional(),
  volumes: texts.optional(),
  route: z.object({ host: text, port: text }).optional(),
});

export const identity = {
  ...{ id: number, user: text, key: text, submittedAt: number, bytes: number },
  origin: z
    .object({
      fingerprint: text.optional(),
      secret: text.optional(),
      ancestors: numbers.optional(),
    })
    .optional(),
};

export const jobSpec = z.object({
  name: text.optional(),
  role: text,
  priority: number,
  interactive: flag.optional(),
  hold: flag.optional(),
  shared: flag.optional(),
  notify: z.array(notifyEvent).optional(),
  type: appType.optional(),
  after: texts,
  afterAny: texts,
  afterFailure: texts.optional(),
  afterEach: texts.optional(),
  afterStart: texts.optional(),
  singleton: flag.optional(),
  begin: z.union([z.object({ at: number }), z.object({ inMs: number })]).optional(),
  components: z.array(componentSpec),
});

export const submission = z.object({ ...identity, spec: jobSpec });

export type StoredSubmission = z.infer<typeof submission>;
