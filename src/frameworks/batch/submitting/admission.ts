/** Whether a job may be submitted, and as what. */

import { settingsOfRole } from "../../../actors/framework/driver.ts";
import type { Turn } from "../../../actors/turn.ts";
import { pack } from "../../../protocol/codec.ts";
import { nameSchema } from "../../../protocol/demand.ts";
import {
  type ComponentSpec,
  DEPENDENCY_KEYS,
  type JobSpec,
  MAX_TASKS_PER_JOB,
  taskCount,
} from "../../../protocol/job-spec.ts";
import {
  type Answer,
  type RequestOf,
  type RoleSettings,
  refusal,
} from "../../../protocol/requests.ts";
import { isNone } from "../../../protocol/resources.ts";
import { formatDuration } from "../../../protocol/time.ts";
import { secretFor } from "../placing/tokens.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Job, Submission } from "../state/job.ts";
import { whyFull } from "../state/load.ts";
import { isOutboxFull } from "../state/outbox.ts";
import type { JobTable } from "../state/table.ts";
import { withTaskIds } from "../state/task-ids.ts";
import { applicationProblem } from "./application-check.ts";
import { findJobId } from "./names.ts";
import { whyLacking } from "./needs.ts";

/** A job that submits its own successor would otherwise make the list grow for ever. */
const MAX_ANCESTORS = 16;
const INTERACTIVE_TIME_LIMIT_MS = 2 * 3_600_000;
/** Each name costs a search of all jobs. */
const MAX_NAMED = 32;

export function timeLimitProblem(
  role: string,
  settings: RoleSettings | undefined,
  ms: number | undefined,
): string | undefined {
  const maxMs = settings?.maxTimeLimitMs ?? Infinity;
  if (ms === undefined || ms <= maxMs) return undefined;
  return `a time limit of ${formatDuration(ms)} is above the maximum of role ${role}, ${formatDuration(maxMs)}`;
}

/** `replaced` is the application of which this is to be the new spec. */
export function admit(
  turn: Turn,
  { table, driver, seed }: Scheduler,
  { user, key, spec, fingerprint, parent }: Omit<RequestOf<"submit">, "type">,
  replaced?: Job,
): Answer<Submission> {
  const role = spec.role ?? user;
  const settings = settingsOfRole(driver, role);
  const badRole = nameSchema.safeParse(role).error?.issues[0];
  if (badRole !== undefined) return refusal("invalid", `a role's name ${badRole.message}`);
  const problem = findProblem(spec, role, settings) ?? (spec.type && applicationProblem(spec));
  if (problem !== undefined) return refusal("invalid", problem);
  const found = findDependencies(table, user, spec);
  if ("refusal" in found) return found;
  const dependencies = found.result;
  const bytes = pack(spec).length;
  const more = replaced
    ? { jobs: 0, apps: 0, bytes: bytes - replaced.bytes }
    : { jobs: 1, apps: spec.type === undefined ? 0 : 1, bytes };
  const full = whyFull(table.loads, user, more);
  if (full !== undefined) return refusal("full", full);
  if (spec.notify && !replaced && isOutboxFull(table.outbox, user))
    return refusal("full", "too many notifications wait: try later, or without --notify");
  const lacking = whyLacking(table, { user, role }, spec.components, replaced);
  if (lacking !== undefined) return lacking;
  const unknown = spec.components.find(
    ({ image }) => image !== undefined && !driver.images.has(image),
  );
  if (unknown !== undefined) {
    return refusal("invalid", `no image is named ${unknown.image}: see \`allot image list\``);
  }
  const components = spec.components.map((component) => ({
    ...withDefaults(component, settings, spec.interactive === true),
    imageDigest: component.image && driver.images.get(component.image),
  }));
  const submitter = parent === undefined ? undefined : table.jobs.get(Number(parent));
  if (parent !== undefined && submitter === undefined)
    return refusal("forbidden", `job ${parent} has ended, and can submit no more`);
  const ancestors =
    submitter && [submitter.id, ...(submitter.origin?.ancestors ?? [])].slice(0, MAX_ANCESTORS);
  const secret = seed && secretFor(seed, table.nextId);
  if (components.some(({ warn, timeLimitMs, slurm }) => warn && !timeLimitMs && !slurm))
    return refusal("invalid", "warn: the job has no time limit to be warned of");
  const submittedAt = Math.round(turn.wallMs);
  return {
    result: {
      id: table.nextId,
      user,
      key,
      submittedAt,
      bytes,
      origin: { fingerprint, secret, ancestors },
      spec: { ...spec, ...dependencies, role, components: withTaskIds(table.nextId, components) },
    },
  };
}

type Dependencies = Partial<Pick<JobSpec, (typeof DEPENDENCY_KEYS)[number]>>;

/** With ids in place of names. */
function findDependencies(table: JobTable, user: string, spec: JobSpec): Answer<Dependencies> {
  const dependencies: Dependencies = {};
  for (const kind of DEPENDENCY_KEYS) {
    const names = spec[kind];
    if (names === undefined) continue;
    if (names.length > MAX_NAMED && names.filter((name) => !/^\d+$/.test(name)).length > MAX_NAMED)
      return refusal("invalid", `${kind}: at most ${MAX_NAMED} jobs may be given by name`);
    const ids: string[] = [];
    for (const name of names) {
      const found = findJobId(table, user, name);
      if ("refusal" in found) return refusal("invalid", `${kind}: ${found.refusal.message}`);
      if (kind === "afterEach" && table.applications.has(found.result))
        return refusal("invalid", `${kind}: job ${found.result} is an application`);
      ids.push(`${found.result}`);
    }
    dependencies[kind] = ids;
  }
  return { result: dependencies };
}

/** The gateway has checked the job already. This keeps a wrong one from ever being stored. */
function findProblem(
  { components }: JobSpec,
  role: string,
  settings: RoleSettings | undefined,
): string | undefined {
  const names = new Set(components.map(({ name }) => name));
  let tasks = 0;
  for (const spec of components) {
    tasks += taskCount(spec);
    if (spec.indices.some(([first, last]) => last < first)) return "an array runs backwards";
    if (isNone(spec.resources)) return `component ${spec.name} asks for no resources`;
    const unknown = [...spec.after, ...spec.afterAny].find((name) => !names.has(name));
    if (unknown !== undefined) return `there is no component ${unknown}`;
    const problem = timeLimitProblem(role, settings, spec.timeLimitMs);
    if (problem !== undefined) return problem;
  }
  return tasks > MAX_TASKS_PER_JOB
    ? `a job may have at most ${MAX_TASKS_PER_JOB} tasks`
    : undefined;
}

function withDefaults(
  spec: ComponentSpec,
  settings: RoleSettings | undefined,
  isInteractive: boolean,
): ComponentSpec {
  const { defaultMem, defaultTimeLimitMs, maxTimeLimitMs } = settings ?? {};
  const usualMs = isInteractive
    ? Math.min(INTERACTIVE_TIME_LIMIT_MS, maxTimeLimitMs ?? Infinity)
    : ((spec.service ? undefined : defaultTimeLimitMs) ?? maxTimeLimitMs);
  const needsMem = defaultMem !== undefined && spec.resources.mem === undefined && !spec.whole;
  return {
    ...spec,
    resources: needsMem ? { ...spec.resources, mem: defaultMem } : spec.resources,
    timeLimitMs: spec.timeLimitMs ?? usualMs,
  };
}
