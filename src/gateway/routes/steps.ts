/** Passes a client's orders for a step to the executor of one task. It keeps nothing of them. */
import { constants } from "node:os";
import * as z from "zod";
import {
  claimRequestSchema,
  placeNameSchema,
  type StepState,
  startRequestSchema,
} from "../../api/steps.ts";
import { type Address, address, BATCH_ID, BUILT_IN_FRAMEWORKS } from "../../protocol/address.ts";
import { MAX_PAGE, MAX_WAIT_MS, type Request, type Results } from "../../protocol/requests.ts";
import { SCALE } from "../../protocol/resources.ts";
import {
  type StepOrder,
  type StepRef,
  type StepStatus,
  stepIdSchema,
  stepOrdersOf,
  stepStreamsOf,
} from "../../protocol/steps.ts";
import { ANSWER_TIMEOUT_MS } from "../cluster/cluster.ts";
import { HttpError } from "../http/errors.ts";
import { aboutJob, json, type RouteContext } from "../http/route.ts";
import { duration, flag, integer } from "../http/words.ts";
import { sizeOf, terminalQuery } from "./attachment.ts";

/** Well within the bus's largest message. */
const MAX_START_BYTES = 768 << 10;

const about = { step: stepIdSchema, place: placeNameSchema };
const aboutStep = z.strictObject(about);
const wait = duration.pipe(z.number().max(MAX_WAIT_MS)).optional();

type Context = RouteContext<z.infer<typeof aboutStep>, unknown>;

/** A place names its job, which is all that the gateway must check: it needs no scheduler. */
function locate({ query, target }: Context): { agentId: string; ref: StepRef } {
  const [, framework = "", task = "", job, agentId = ""] =
    /^(\w+):((\d+)\.\d+):(.+)$/.exec(query.place) ?? [];
  if (job !== target || !BUILT_IN_FRAMEWORKS.includes(framework)) {
    throw new HttpError("invalid", `place: not one of job ${target}`);
  }
  return { agentId, ref: { framework, task, step: query.step } };
}

async function ask<T extends Request>(context: Context, to: Address, request: T) {
  const timeoutMs = ANSWER_TIMEOUT_MS + (("waitMs" in request && request.waitMs) || 0);
  const { services, signal } = context;
  const answer = await services.logRequester.request(to, request, { timeoutMs, signal });
  if ("result" in answer) return answer.result as Results[T["type"]];
  const { code, message } = answer.refusal;
  throw new HttpError(code, code === "unavailable" ? `the task's agent: ${message}` : message);
}

type Details<Order> = Order extends unknown ? Omit<Order, keyof StepRef> : never;

async function order(context: Context, details: Details<StepOrder>): Promise<StepState> {
  const { agentId, ref } = locate(context);
  const answer: Promise<StepStatus> = ask(context, stepOrdersOf(agentId), { ...details, ...ref });
  const mayBeFirst = ["keepStep", "claimStep", "startStep"].includes(details.type);
  const [{ state, has, number, grants }] = await Promise.all([
    answer,
    mayBeFirst && refuseOld(context),
  ]);
  return {
    state,
    has: has ? { cpus: has.cpus / SCALE, gpus: has.gpus } : null,
    number: number ?? null,
    grants: grants?.map(({ task, gpus }) => ({ place: task, gpus })) ?? null,
  };
}

/** An older executor does not hear orders at all. Where it takes input, it shows that it is old. */
async function refuseOld(context: Context): Promise<void> {
  const { agentId, ref } = locate(context);
  await ask(context, address("input", agentId), { type: "keepStep", ...ref }).catch((error) => {
    if (error instanceof HttpError && error.code === "conflict") throw error;
  });
}

const path = "/v1/jobs/{job}/steps";
const common = { access: "owner", query: aboutStep, result: "StepState" } as const;

export const STEP_ROUTES = [
  json({
    id: "listStepPlaces",
    method: "GET",
    path: `${path}/places`,
    summary: "The job's running tasks, in which a step can start.",
    access: "owner",
    query: z.strictObject({ component: z.string().optional(), task: integer(0).optional() }),
    result: "StepPlaces",
    async answer(context) {
      const { component, task: index } = context.query;
      const page = await context.cluster.batch({
        ...{ type: "listAttempts", ...aboutJob(context), only: { component, index } },
        ...{ cursor: Number.MAX_SAFE_INTEGER, limit: MAX_PAGE },
      });
      // An older scheduler lists them all.
      const places = page.running
        .filter((one) => (component ?? one.component) === one.component)
        .filter((one) => (index ?? one.index) === one.index)
        .sort((a, b) => a.component.localeCompare(b.component) || a.index - b.index)
        .map(({ id, agentId, component, index, agent }) => {
          return {
            place: `${page.framework ?? BATCH_ID}:${id}:${agentId}`,
            component,
            index,
            agent,
          };
        });
      return { job: page.job, places };
    },
  }),
  json({
    ...common,
    id: "claimStep",
    method: "POST",
    path: `${path}/claim`,
    summary: "Ask a gang's first task for CPUs and GPUs that the gang's other steps leave free.",
    query: z.strictObject({ ...about, wait }),
    body: claimRequestSchema,
    answer(context) {
      const { wants, among, patienceMs } = context.body;
      const amounts = (one: { cpus: number; gpus: number }) => ({
        cpus: Math.round(one.cpus * SCALE),
        gpus: one.gpus,
      });
      const claim = {
        wants: wants.map((one) => ({ ...amounts(one), task: one.place })),
        among: among.map((one) => ({ ...amounts(one), task: one.place })),
      };
      return order(context, { type: "claimStep", claim, patienceMs, waitMs: context.query.wait });
    },
  }),
  json({
    ...common,
    id: "startStep",
    method: "POST",
    path,
    summary: "Start a step's ranks in one task. However often it is asked, they start once.",
    body: startRequestSchema,
    answer(context) {
      const { patienceMs, ...part } = context.body;
      if (new Set(part.ranks.map(({ rank }) => rank)).size < part.ranks.length) {
        throw new HttpError("invalid", "ranks: a rank is given twice");
      }
      if (Buffer.byteLength(JSON.stringify(part)) > MAX_START_BYTES) {
        const limit = `${MAX_START_BYTES >> 10} KiB`;
        throw new HttpError("too-large", `the step's command and variables are over ${limit}`);
      }
      return order(context, { type: "startStep", part, patienceMs });
    },
  }),
  json({
    ...common,
    id: "showStep",
    method: "GET",
    path,
    summary: "A step's state in one task. Asking shows that its client lives.",
    answer: (context) => order(context, { type: "keepStep" }),
  }),
  json({
    ...common,
    id: "readStep",
    method: "GET",
    path: `${path}/output`,
    summary: "The output and exits of a step's ranks in one task. They block while it is not read.",
    query: z.strictObject({ ...about, cursor: integer(0).prefault("0"), wait }),
    result: "StepEvents",
    async answer(context) {
      const { agentId, ref } = locate(context);
      const { cursor, wait: waitMs } = context.query;
      const request = { type: "readStep", ...ref, cursor, waitMs } as const;
      const page = await ask(context, stepStreamsOf(agentId), request);
      const events = page.events.map((event) => {
        if (event.type === "exit") return event;
        const { bytes, ...source } = event;
        return { ...source, base64: Buffer.from(bytes).toString("base64") };
      });
      return { events, cursor: page.cursor };
    },
  }),
  json({
    ...common,
    id: "writeStep",
    method: "POST",
    path: `${path}/input`,
    summary: "Send input to one rank of a step, from `offset` on.",
    query: z.strictObject({
      ...about,
      rank: integer(0).prefault("0"),
      stream: z.enum(["stdin", "socket"]).default("stdin"),
      offset: integer(0).prefault("0"),
      last: flag.optional(),
      ...terminalQuery,
    }),
    body: "bytes",
    result: "StepInputReceipt",
    answer(context) {
      const { agentId, ref } = locate(context);
      const { rank, stream, offset, last: isLast } = context.query;
      const bytes = context.body as Uint8Array<ArrayBuffer>;
      const input = { rank, stream, offset, bytes, isLast, size: sizeOf(context.query) };
      return ask(context, stepStreamsOf(agentId), { type: "writeStep", ...ref, ...input });
    },
  }),
  json({
    ...common,
    id: "signalStep",
    method: "POST",
    path: `${path}/signal`,
    summary: "Signal a step's processes in one task. `serial` must be higher than the last one.",
    body: z.strictObject({
      signal: z.enum(Object.keys(constants.signals)),
      serial: z.int().positive(),
    }),
    answer: (context) => order(context, { type: "signalStep", ...context.body }),
  }),
  json({
    ...common,
    id: "stopStep",
    method: "POST",
    path: `${path}/stop`,
    summary:
      "Send a step SIGTERM in one task, and SIGKILL 5 s later. Its output can still be read.",
    answer: (context) => order(context, { type: "stopStep" }),
  }),
  json({
    ...common,
    id: "closeStep",
    method: "DELETE",
    path,
    summary: "Kill what is left of a step in one task, give back its claim, and drop its output.",
    answer: (context) => order(context, { type: "closeStep" }),
  }),
];
