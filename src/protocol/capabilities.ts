/**
 * How the protocol changes. Whatever the wire has gained since the first release is marked, in its
 * schema, with the capability that brought it. Peers state their capabilities as they connect, and
 * all else follows from the marks. See "Changing the protocol" in docs/architecture.md.
 */
import type * as z from "zod";

/** Work passes these in turn. */
const PEERS = ["scheduler", "master", "agent", "executor"] as const;
export type Peer = (typeof PEERS)[number];

/**
 * `does` completes "this agent is too old to". `upTo` is the last peer that needs it for such work.
 * Once released, a name stays for good.
 */
export const CAPABILITIES = {
  capabilities: { does: "say what it can do", upTo: "executor" },
  "job-holds": { does: "put jobs on hold", upTo: "scheduler" },
  "token-holds": { does: "keep tokens on hold", upTo: "master" },
  permits: { does: "freeze its tasks when it is cut off", upTo: "executor" },
  health: { does: "move tasks off an agent that cannot start them", upTo: "executor" },
  "job-control": { does: "defer, requeue or resize tasks, or cancel only some", upTo: "scheduler" },
  "agent-choice": { does: "exclude agents, lend them whole or spread ranks", upTo: "master" },
  signals: { does: "send signals to tasks", upTo: "executor" },
  limits: { does: "set a task's umask and resource limits", upTo: "executor" },
  queue: { does: "list the tasks of many jobs", upTo: "scheduler" },
  steps: { does: "run steps", upTo: "executor" },
  pacing: { does: "slow a terminal to its reader", upTo: "executor" },
  checks: { does: "check readiness as often as asked", upTo: "executor" },
  rollouts: { does: "try, roll back or restart an application's instances", upTo: "scheduler" },
  drains: { does: "move services off an agent that is drained", upTo: "master" },
  files: { does: "send and collect files", upTo: "executor" },
  mounts: { does: "mount folders in containers", upTo: "executor" },
  volumes: { does: "keep volumes", upTo: "executor" },
  routes: { does: "give services host names", upTo: "scheduler" },
  secrets: { does: "keep secrets", upTo: "scheduler" },
  "shared-jobs": { does: "share a job with its role", upTo: "scheduler" },
  "read-only": { does: "make read-only tokens", upTo: "master" },
  "token-expiry": { does: "make tokens that expire", upTo: "master" },
  schedules: { does: "keep schedules", upTo: "master" },
  notifications: { does: "send notifications", upTo: "scheduler" },
  "job-tokens": { does: "let a job call the cluster", upTo: "scheduler" },
  fingerprints: { does: "tell a repeated submission from another job", upTo: "scheduler" },
  "live-use": { does: "measure running tasks", upTo: "executor" },
  "images-in-use": { does: "say which images its jobs need", upTo: "scheduler" },
  gpus: { does: "lend GPUs by model or in shares", upTo: "agent" },
  "own-data": { does: "keep each agent to its own tasks' data", upTo: "executor" },
  "role-defaults": { does: "give roles defaults, or remove one", upTo: "master" },
  "usage-until": { does: "end a period of usage", upTo: "scheduler" },
  loans: { does: "let a task borrow CPUs that are held", upTo: "executor" },
  "framework-tasks": { does: "say where a framework's tasks are", upTo: "master" },
  tenants: { does: "say who has an agent's resources", upTo: "master" },
  "user-search": { does: "find jobs by a part of their user's name", upTo: "scheduler" },
  census: { does: "say which version it is, and how it fares", upTo: "master" },
  "planned-drains": { does: "drain an agent at a set time", upTo: "master" },
  "submit-and-wait": { does: "wait for a job in the request that submits it", upTo: "scheduler" },
  proposals: { does: "take an accept together with its demand", upTo: "master" },
  advice: { does: "say what would start a job sooner", upTo: "master" },
} as const satisfies Record<string, { does: string; upTo: Peer }>;

export type Capability = keyof typeof CAPABILITIES;

/** What every peer of this release states. The first release states nothing. */
export const OWN_CAPABILITIES = Object.keys(CAPABILITIES) as Capability[];

export function isCapability(name: string): name is Capability {
  return Object.hasOwn(CAPABILITIES, name);
}

export function reaches(name: string, peer: Peer): name is Capability {
  return isCapability(name) && PEERS.indexOf(CAPABILITIES[name].upTo) >= PEERS.indexOf(peer);
}

/** Such as "too old to run steps and mount folders". */
export function tooOldTo(names: readonly string[]): string {
  const deeds = names.map((name) => (isCapability(name) ? CAPABILITIES[name].does : name));
  return `too old to ${deeds.join(" and ")}`;
}

export interface Mark {
  readonly capability?: Capability;
  /** The capabilities that a value calls for. */
  uses(value: never): readonly string[];
  /** Only some values do, as the schema itself is older. */
  readonly isPartial?: boolean;
  readonly isExtra?: boolean;
}

export const MARKS = new WeakMap<z.core.$ZodType, readonly Mark[]>();

/** On a copy, as schemas are shared. Mark last: `describe`, `max` and their like drop the mark. */
export function marked<Schema extends z.ZodType>(schema: Schema, mark: Mark): Schema {
  const copy = schema.clone();
  MARKS.set(copy, [...(MARKS.get(schema) ?? []), mark]);
  return copy;
}

/**
 * Marks an optional field, a message or a request that must be obeyed, and so is never sent to a
 * peer without the capability. With `isNew`, it marks only new values of an older field.
 */
export function needs<Schema extends z.ZodType>(
  capability: Capability,
  schema: Schema,
  isNew?: (value: NonNullable<z.infer<Schema>>) => boolean,
): Schema {
  const uses = (value: never) => (isNew === undefined || isNew(value) ? [capability] : []);
  return marked(schema, { capability, uses, isPartial: isNew !== undefined });
}

/** Marks an optional field or a message that an older peer does as well without, and is spared. */
export function extra<Schema extends z.ZodType>(capability: Capability, schema: Schema): Schema {
  return marked(schema, { capability, uses: () => [capability], isExtra: true });
}
