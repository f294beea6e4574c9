import * as z from "zod";
import { loadSchema, MAX_APP_INSTANCES } from "./applications.ts";
import { extra, marked, needs } from "./capabilities.ts";
import { hasShare } from "./gpu-room.ts";
import { constraintsSchema, gpuTypeSchema, wholeSchema } from "./job-spec.ts";
import { isNone, resourcesSchema } from "./resources.ts";

export const PLAIN_NAME = /^[^\s\p{C}]{1,128}$/u;
export const PLAIN_NAME_RULE = "must be 1 to 128 characters, with no space or control character";
export const nameSchema = z.string().regex(PLAIN_NAME, PLAIN_NAME_RULE);

export const MAX_CHOICES = 64;
export const MAX_AVOIDED = 1024;

/** The ports that the master assigns: below those that the kernel hands out by itself. */
export const FIRST_PORT = 20_000;
export const ASSIGNED_PORTS = 12_000;

export function isAssignedPort(port: number): boolean {
  return port >= FIRST_PORT && port < FIRST_PORT + ASSIGNED_PORTS;
}

/** A constraint that only agents with that feature meet. */
export function featureLabel(feature: "containers" | "dumps"): string {
  return `allot/${feature}`;
}

const someResources = needs(
  "gpus",
  resourcesSchema.refine((all) => !isNone(all), "must not be empty"),
  hasShare,
);

const partSchema = z.object({
  name: z.string(),
  resources: someResources,
  gpuType: gpuTypeSchema,
  count: z.int().positive(),
  require: constraintsSchema,
  maxPerAgent: z.int().positive().optional(),
  fixedPorts: z.array(z.int().positive()),
});

/** Like tasks that could run now, as the master sees them. Stating it again replaces it. */
export const demandSchema = z.object({
  id: z.string(),
  role: nameSchema,
  /** Of each task. */
  resources: someResources,
  gpuType: gpuTypeSchema,
  /** Tasks not yet launched. Zero withdraws the demand. */
  count: z.int().nonnegative(),
  /** The job that it is part of, for explanations. */
  job: z.string().optional(),
  user: z.string().optional(),
  /** Demands of one framework in different queues never wait for each other. */
  queue: z.string().optional(),
  /** How long it has waited already. */
  ageMs: z.number().nonnegative().optional(),
  /** Breaks ties of age: lower goes first. */
  order: z.number().optional(),
  /** Higher goes first, among the demands of one user. */
  priority: z.int().optional(),
  /** The longest that a task may run. */
  durationMs: z.number().positive().optional(),
  /** How long a task is likely to run. It orders the queue, and promises nothing. */
  expectedMs: z.number().positive().optional(),
  require: constraintsSchema.optional(),
  prefer: constraintsSchema.optional(),
  exclude: needs("agent-choice", constraintsSchema.optional()),
  /** Each offer is for all of that on its agent. */
  whole: needs("agent-choice", wholeSchema.optional()),
  /** For a gang: those of `resources` that its tasks on one agent need only once between them. */
  perAgent: needs("agent-choice", z.array(z.string()).optional()),
  /** Names of agents that it keeps off, unless no others could hold it, even once they are free. */
  avoid: extra("health", z.array(z.string()).max(MAX_AVOIDED).optional()),
  /** All `count` tasks are offered at once, or none is. */
  gang: z.boolean().optional(),
  maxPerAgent: z.int().positive().optional(),
  /** Goes ahead of batch work, and preempts it if it must. */
  interactive: z.boolean().optional(),
  /** How often its tasks were preempted so far, and how long that has kept them waiting. */
  preemptions: z.int().nonnegative().optional(),
  preemptedMs: z.number().nonnegative().optional(),
  /** Some of the waiting tasks were preempted, so it goes ahead of its role's new work. */
  displaced: z.boolean().optional(),
  /** Its tasks may start on CPUs that are held for others, and be frozen when those are needed. */
  mayBorrow: extra("loans", z.boolean().optional()),
  /** With no duration of its own, it still wants offers that have a maximum. */
  takesLanes: z.boolean().optional(),
  /** Offers hold all that is free on an agent, `resources` being the least; as in Mesos. */
  openEnded: z.boolean().optional(),
  /** Its tasks are short, so it asks whether they may queue in their slots. */
  queues: z.boolean().optional(),
  /**
   * For a gang whose framework places it itself: once it fits, it is offered all that is free on
   * the most idle agents, up to MAX_CHOICES of them beyond those that it needs.
   */
  choice: z.boolean().optional(),
  /** With a choice, where `resources` and `count` only stand in for unlike tasks: what those are. */
  parts: z.array(partSchema).max(MAX_APP_INSTANCES).optional(),
  /** Ports to assign: for each task or, if it is open-ended or has a choice, for each offer. */
  ports: z.int().nonnegative().max(1000).optional(),
  /** Ports that each task needs on its host. With a choice, offers say which of them are taken. */
  fixedPorts: z.array(z.int().positive()).optional(),
  /** A digest. Only agents that run containers will do, and those that have it are tried first. */
  image: z.string().optional(),
  /** The capabilities that its tasks need: see `needsOfWork`. */
  needs: marked(z.array(z.string()).optional(), { uses: (names: string[]) => names }),
});

export type Demand = z.infer<typeof demandSchema>;

export const offerSchema = z.object({
  id: z.string(),
  demand: z.string(),
  agent: z.string(),
  agentId: z.string(),
  host: z.string(),
  attributes: z.record(z.string(), z.string()),
  resources: resourcesSchema,
  /** A task that runs longer on these resources is killed. */
  maxDurationMs: z.number().positive().optional(),
  /** No other task on that host has these. A gang's first offer has one more, for its leader. */
  ports: z.array(z.int()).optional(),
  takenPorts: z.array(z.int()).optional(),
  /** Missing until the agent has measured it. */
  load: loadSchema.optional(),
  /** With a choice: all that the agent has, and whether it has the demand's image. */
  total: resourcesSchema.optional(),
  hasImage: z.boolean().optional(),
  /** With a choice: each of the agent's GPUs, and the thousandths of it that are offered. */
  gpus: extra(
    "gpus",
    z.array(z.object({ model: z.string().optional(), free: z.int() })).optional(),
  ),
  /** The demand would avoid some agents, but it has nowhere else to go. */
  isLastResort: extra("health", z.boolean().optional()),
  /** Further tasks may queue in its slots. */
  mayQueue: z.boolean().optional(),
});

export type Offer = z.infer<typeof offerSchema>;
