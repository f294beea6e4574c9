/** Applications: jobs with a type, whose components are placed together and kept running. */

import * as z from "zod";
import { needs } from "./capabilities.ts";
import type { Fields } from "./fields.ts";
import type { Resources } from "./resources.ts";

export const APP_TYPES = ["transactional", "big-data", "auto"] as const;
export type AppType = (typeof APP_TYPES)[number];
/** The types that have a placement rule of their own. */
export type Rule = Exclude<AppType, "auto">;

export const MAX_APP_COMPONENTS = 100;
export const MAX_APP_INSTANCES = 1000;

/** A port is named as in the component's `ports`, or given as a number. */
const port = z.union([z.string(), z.int().positive()]);

/** The reason of a running task that was ready and is no longer; and of its end, if it stays so. */
export const NOT_READY = "not-ready";

const pace = {
  everyMs: needs("checks", z.int().positive().optional()),
  /** The scheduler restarts a service that was ready, and then is not for so long. */
  restartAfterMs: needs("checks", z.int().positive().optional()),
};

export const readySchema = z.union([
  z.object({ tcp: port, ...pace }),
  z.object({ http: port, path: z.string(), ...pace }),
  z.object({ command: z.array(z.string()).min(1), ...pace }),
]);

/** What a machine is really doing, whoever does it. */
export const loadSchema = z.object({
  /** CPUs kept busy, and MiB in use, as parts from 0 to 1 of the whole machine's. */
  cpus: z.number().nonnegative(),
  mem: z.number().nonnegative(),
  /** Received and sent. */
  networkBytesPerSecond: z.number().nonnegative(),
});
export type Load = z.infer<typeof loadSchema>;

/** One TCP socket of a task, by the kernel's own counters, which run from when it was opened. */
export interface Connection {
  /** As `address:port`. */
  local: string;
  remote: string;
  /** Whether the task accepted it, rather than made it. */
  isInbound: boolean;
  bytesSent: number;
  bytesReceived: number;
  /** Only segments that carried data. */
  segmentsSent: number;
  segmentsReceived: number;
}

/** What the monitor on an agent sees of one task. */
export interface Observation {
  task: string;
  /** CPUs kept busy lately, and MiB in use. */
  cpus: number;
  mem: number;
  networkBytesPerSecond: number;
  connections: Connection[];
}

/** What `type: auto` has concluded, and from what. */
const inferenceFields = {
  /** Null until there has been enough traffic to tell. */
  type: z.enum(APP_TYPES).exclude(["auto"]).nullable(),
  calls: z.array(
    z.object({
      from: z.string(),
      to: z.string(),
      bytes: z.number(),
      exchanges: z.number(),
      connections: z.number(),
    }),
  ),
  evidence: z.string(),
};
export const inferenceSchema = z.object(inferenceFields);
export interface Inference extends Fields<typeof inferenceFields> {}

/** Like instances that need a place. */
export interface Part {
  readonly component: string;
  readonly indices: readonly number[];
  readonly resources: Resources;
  readonly gpuType?: string[] | undefined;
  readonly require: Readonly<Record<string, string[]>>;
  readonly prefer: Readonly<Record<string, string[]>>;
  readonly maxPerAgent?: number | undefined;
  /** How many ports each is to be assigned. */
  readonly ports: number;
  readonly fixedPorts: readonly number[];
  readonly image?: string | undefined;
}

/** All that placement needs to know of an application. */
export interface Layout {
  readonly rule: Rule;
  readonly parts: readonly Part[];
  /** Its instances that have a place already, by the agent's name. */
  readonly placed: readonly { readonly component: string; readonly agent: string }[];
  readonly calls: readonly {
    readonly from: string;
    readonly to: string;
    readonly weight: number;
  }[];
}
