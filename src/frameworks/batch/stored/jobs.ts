/** Jobs between their form in memory and their stored one. */
import { pack, unpack } from "../../../protocol/codec.ts";
import type { Instance } from "../state/application.ts";
import { type Component, NO_STATUSES } from "../state/component.ts";
import { createJob, type Job, orNone, type Submission } from "../state/job.ts";
import { packedJobFormat } from "./format.ts";
import type { StoredComponent, StoredInstance, StoredJob } from "./job-format.ts";
import type { StoredSubmission } from "./spec-format.ts";

export function storeJob(job: Job): StoredJob {
  const { id, user, key, submittedAt, bytes, name, role, isInteractive, priority } = job;
  const { startedAt, endedAt, reason, after, afterAny, attempts, results, agents, retryKeys } = job;
  return {
    ...{ id, user, key, submittedAt, bytes, name, role, isInteractive, priority },
    ...{ startedAt, endedAt, reason, after, afterAny, attempts, results, agents, retryKeys },
    ...(job.isOnHold && { isOnHold: true }),
    ...(job.isShared && { isShared: true }),
    ...(job.conditions.length > 0 && { conditions: [...job.conditions] }),
    ...(job.awaitsNamesakes && { awaitsNamesakes: true }),
    ...(job.beginAt !== undefined && { beginAt: job.beginAt }),
    ...(job.notify && { notify: job.notify, hasToldBegin: job.hasToldBegin }),
    origin: job.origin,
    components: job.components.map(storeComponent),
    live: Array.from(job.live, ([attempt, { component, ordinal, agent, ports, resources }]) => [
      attempt,
      { component, ordinal, agent, ports, resources },
    ]),
    application: job.application,
  };
}

export function loadJob(stored: StoredJob | StoredSubmission): Job {
  if ("spec" in stored) return createJob(stored);
  return {
    id: stored.id,
    user: stored.user,
    key: stored.key,
    submittedAt: stored.submittedAt,
    bytes: stored.bytes,
    origin: stored.origin,
    name: stored.name,
    role: stored.role,
    isInteractive: stored.isInteractive,
    priority: stored.priority,
    isOnHold: stored.isOnHold === true,
    isShared: stored.isShared === true,
    notify: stored.notify,
    hasToldBegin: stored.hasToldBegin === true,
    startedAt: stored.startedAt,
    endedAt: stored.endedAt,
    reason: stored.reason,
    after: stored.after,
    afterAny: stored.afterAny,
    conditions: orNone(stored.conditions),
    awaitsNamesakes: stored.awaitsNamesakes === true,
    beginAt: stored.beginAt,
    components: stored.components.map(loadComponent),
    attempts: stored.attempts,
    live: new Map(stored.live.map(([attempt, one]) => [attempt, { ...one, phase: "launching" }])),
    results: { pages: stored.results.pages ?? [], tail: stored.results.tail },
    agents: stored.agents,
    retryKeys: stored.retryKeys,
    application: stored.application,
  };
}

function storeComponent({ statuses, tries, replicas, ...rest }: Component): StoredComponent {
  return {
    ...rest,
    fates: statuses,
    // It may have passed retries that wait, and those waits are not stored.
    cursor: 0,
    tries: [...tries],
    replicas: replicas && {
      ...replicas,
      instances: replicas.instances.map(storeInstance),
      successor: replicas.successor && {
        ...storeInstance(replicas.successor),
        ordinal: replicas.successor.ordinal,
      },
    },
  };
}

function loadComponent(
  { fates, tries, replicas, ...rest }: StoredComponent,
  at: number,
): Component {
  const instances = replicas?.instances.map((one, ordinal) => loadInstance(one, at, ordinal)) ?? [];
  return {
    ...rest,
    // Copied, as they are a view of a whole snapshot.
    statuses: fates.length === 0 ? NO_STATUSES : new Uint8Array(fates),
    tries: new Map(tries),
    replicas: replicas && {
      ...replicas,
      instances,
      successor:
        replicas.successor && loadInstance(replicas.successor, at, replicas.successor.ordinal),
    },
  };
}

export function storeInstance(instance: Instance): StoredInstance {
  const { component: _, ordinal: __, deadlineMs: ___, ...stored } = instance;
  return stored;
}

export function loadInstance(stored: StoredInstance, component: number, ordinal: number): Instance {
  return { ...stored, component, ordinal, deadlineMs: Infinity };
}

export function packJob(stored: StoredJob | StoredSubmission): Uint8Array {
  return pack(packedJobFormat.write(stored));
}

/** Smaller than its job. It lists only the dependencies that are not met. */
export function packSubmission(submission: Submission, job: Job): Uint8Array {
  const { id, user, key, submittedAt, bytes, origin, spec } = submission;
  const { afterFailure, afterEach, afterStart, singleton, begin } = spec;
  if (afterFailure || afterEach || afterStart || singleton || begin) return packJob(storeJob(job));
  const unmet = { after: job.after.map(String), afterAny: job.afterAny.map(String) };
  return packJob({ id, user, key, submittedAt, bytes, origin, spec: { ...spec, ...unmet } });
}

/** Version 1 wrote no version into a packed job. */
export function unpackJob(bytes: Uint8Array): Job {
  const { version = 1, ...stored } = unpack(bytes) as { version?: unknown };
  return loadJob(packedJobFormat.readVersion(version, stored));
}
