/** What the batch journal holds of applications' instances, rollouts and volumes. */
import * as z from "zod";
import { flag, number, text, texts } from "./shorthands.ts";

export const instanceFormat = z.object({
  state: z.enum([
    ...(["unplaced", "waiting", "starting", "ready", "unready", "restarting"] as const),
    ...(["withdrawing", "stopping", "backingOff", "ended"] as const),
  ]),
  version: number,
  slot: z
    .object({
      id: text,
      agent: z.object({ id: text, name: text, host: text }),
      ports: z.record(text, number),
      placement: number,
      version: number,
      isProven: flag,
    })
    .nullable(),
  attempt: number.nullable(),
  startedAt: number.nullable(),
  crashes: number,
  reason: text.nullable(),
  isAwaited: flag,
  isOnTrial: flag,
  fault: text.nullable(),
  isStale: flag,
  isSuccessor: flag,
  cause: z.enum(["rollout", "drain", "crashes"]).nullable(),
});

export const rolloutFormat = z.object({
  state: z.enum(["rolling", "rollingBack", "stuck", "done", "failed", "rolledBack", "cancelled"]),
  number,
  kind: z.enum(["update", "rollback", "restart"]),
  failure: text.nullable(),
  kept: texts,
  startedAt: number,
  endedAt: number.nullable(),
});

const ofJob = { job: number, at: number };

export const applicationRecords = [
  /** `task` is what the change means for the instance's task. With `takeOver`, its successor goes. */
  z.object({
    type: z.literal("instanceChanged"),
    ...ofJob,
    component: number,
    ordinal: number,
    instance: instanceFormat,
    task: z.enum(["cancel", "retry", "takeOver"]).optional(),
  }),
  /** By `job rollback`. */
  z.object({ type: z.literal("reverted"), ...ofJob, key: text }),
  z.object({
    type: z.literal("restarted"),
    ...ofJob,
    key: text,
    component: text.optional(),
    indices: z.array(number).optional(),
  }),
  z.object({
    type: z.literal("rolloutMoved"),
    ...ofJob,
    event: z.enum(["reject", "fail", "recover", "finish", "cancel"]),
    failure: text.optional(),
  }),
  /** News of an attempt that may be the first with these volumes. */
  z.object({
    type: z.literal("volumesUsed"),
    ...ofJob,
    names: texts,
    index: number,
    agent: text,
    news: z.enum(["launched", "started", "unstarted"]),
  }),
  z.object({ type: z.literal("volumeRemoved"), at: number, user: text, name: text }),
] as const;

export const volumesFormat = z.array(
  z.object({
    user: text,
    name: text,
    createdAt: number,
    /** By the index of the instance. */
    folders: z.array(
      z.tuple([
        number,
        z.object({ agent: text, state: z.enum(["claimed", "opened", "unsure", "made"]) }),
      ]),
    ),
  }),
);
