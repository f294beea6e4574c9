/** A user's updates, rollbacks and restarts of an application. */

import type { Turn } from "../../../actors/turn.ts";
import { type ComponentSpec, type JobSpec, taskCount } from "../../../protocol/job-spec.ts";
import { type Answer, type RequestOf, refusal } from "../../../protocol/requests.ts";
import {
  INHERITED_VARIABLES,
  type Inherited,
  type UpdatePlan,
} from "../../../protocol/rollouts.ts";
import { notesOn } from "../applications/supervisor.ts";
import { sharesSlot } from "../placing/programs.ts";
import { commit, type Scheduler } from "../scheduler.ts";
import { servingInstances } from "../state/application.ts";
import { type AppComponent, specAt } from "../state/component.ts";
import { toRestart } from "../state/instances.ts";
import { type AppJob, isApplication, type Job } from "../state/job.ts";
import { changesBetween, policyOf } from "../state/versions.ts";
import type { RecordOf } from "../stored/format.ts";
import { admit } from "./admission.ts";
import { whyLacking } from "./needs.ts";

/** Those that updates have removed count too, as ended attempts refer to them. */
const MAX_COMPONENTS_EVER = 1000;

type Refused = Answer<never> | undefined;
type Revision = Pick<RecordOf<"revised">, "appType" | "bytes" | "components"> & { kept: string[] };

export function isChangeable(job: Job): job is AppJob {
  return isApplication(job) && job.reason === null;
}

export function whyNoChange(job: Job): Answer<never> {
  return isApplication(job)
    ? refusal("conflict", `job ${job.id} is being cancelled`)
    : refusal("invalid", `job ${job.id} is no application: it was submitted with no type`);
}

export function revise(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  spec: JobSpec,
  inherited: Inherited | undefined,
): Refused {
  const revision = revisionOf(turn, scheduler, job, spec, inherited);
  if ("refusal" in revision) return revision;
  commit(scheduler, { type: "revised", job: job.id, at: turn.wallMs, ...revision.result });
  if (spec.shared !== undefined)
    commit(scheduler, { type: "shared", job: job.id, at: turn.wallMs, isShared: spec.shared });
  notesOn(scheduler.supervisor, job.id).askAtMs = -Infinity;
  return undefined;
}

function revisionOf(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  spec: JobSpec,
  inherited: Inherited | undefined,
): Answer<Revision> {
  if (!isChangeable(job)) return whyNoChange(job);
  if (spec.type === undefined) return refusal("invalid", "an application's file needs a type");
  for (const key of ["name", "role"] as const) {
    if ((spec[key] ?? job[key]) === job[key]) continue;
    return refusal("invalid", `the ${key} of job ${job.id} is ${job[key]}, and cannot change`);
  }
  const all = [...job.components.map((one) => one.spec), ...spec.components];
  if (new Set(all.map(({ name }) => name)).size > MAX_COMPONENTS_EVER) {
    const limit = `at most ${MAX_COMPONENTS_EVER} components over all its updates`;
    return refusal("full", `an application may have ${limit}: submit it anew`);
  }
  const whole = { ...spec, role: job.role, after: [], afterAny: [] };
  const admitted = admit(turn, scheduler, { user: job.user, key: "", spec: whole }, job);
  if ("refusal" in admitted) return admitted;
  const kept = new Set<string>();
  const components = admitted.result.spec.components.map((next) => {
    const before = inForce(job, next.name)?.spec;
    const names = before && inherited ? inheritedChanges(before, next, inherited) : [];
    for (const name of names) kept.add(name);
    return before && names.length > 0 ? { ...next, env: before.env } : next;
  });
  return {
    result: { appType: spec.type, bytes: admitted.result.bytes, components, kept: [...kept] },
  };
}

function inForce({ components }: AppJob, name: string): AppComponent | undefined {
  return components.find(({ spec, replicas }) => spec.name === name && !replicas.isRemoved);
}

/** The variables that differ, if nothing else does and all came from the submitter's shell. */
function inheritedChanges(
  before: ComponentSpec,
  next: ComponentSpec,
  inherited: Inherited,
): string[] {
  const changes = changesBetween(before, next);
  const names = INHERITED_VARIABLES.filter(
    (name) => changes.includes(`env.${name}`) && next.env[name] === inherited[name],
  );
  return names.length === changes.length ? names : [];
}

export function planUpdate(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { spec, inherited }: RequestOf<"planUpdate">,
): Answer<UpdatePlan> {
  if (!isChangeable(job)) return whyNoChange(job);
  const revision = revisionOf(turn, scheduler, job, spec, inherited);
  if ("refusal" in revision) return revision;
  const { components: specs, kept } = revision.result;
  const components = specs.flatMap((next) => planComponent(inForce(job, next.name), next) ?? []);
  for (const { spec, replicas } of job.components) {
    if (replicas.isRemoved || specs.some(({ name }) => name === spec.name)) continue;
    const counts = { from: replicas.wanted, to: 0 };
    components.push({ name: spec.name, action: "remove", changes: [], ...counts, inPlace: false });
  }
  return { result: { components, kept } };
}

/** It compares with what the instances run, which after a failed update is not all the same. */
function planComponent(
  component: AppComponent | undefined,
  next: ComponentSpec,
): UpdatePlan["components"][number] | undefined {
  const about = { name: next.name, from: component?.replicas.wanted ?? 0, to: taskCount(next) };
  if (component === undefined) return { ...about, action: "add", changes: [], inPlace: false };
  const instances = servingInstances(component.replicas).slice(0, about.to);
  const versions = new Set(instances.map(({ version }) => version));
  const specs = Array.from(versions, (version) => specAt(component, version));
  const changes = [...new Set(specs.flatMap((spec) => changesBetween(spec, next)))];
  if (changes.length === 0)
    return about.from === about.to
      ? undefined
      : { ...about, action: "scale", changes, inPlace: true };
  const hasEnded = instances.every(({ state }) => state === "ended");
  const inPlace =
    !hasEnded && !policyOf(next).surge && specs.every((spec) => sharesSlot(spec, next));
  return { ...about, action: hasEnded ? "run-again" : "restart", changes, inPlace };
}

export function rollBack(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { key }: RequestOf<"rollBackJob">,
): Refused {
  if (!isChangeable(job)) return whyNoChange(job);
  if (job.retryKeys.includes(key)) return undefined;
  const specs = job.application.earlier.at(-1)?.components.map(({ spec }) => spec);
  if (specs === undefined) return refusal("conflict", `job ${job.id} has no earlier version`);
  const refused = whyLacking(scheduler.table, job, specs, job);
  if (refused !== undefined) return refused;
  commit(scheduler, { type: "reverted", job: job.id, at: turn.wallMs, key });
  notesOn(scheduler.supervisor, job.id).askAtMs = -Infinity;
  return undefined;
}

export function restart(
  turn: Turn,
  scheduler: Scheduler,
  job: Job,
  { key, component, indices }: RequestOf<"restartJob">,
): Refused {
  if (!isChangeable(job)) return whyNoChange(job);
  if (job.retryKeys.includes(key)) return undefined;
  const { rollout } = job.application;
  if (rollout?.state === "failed" && rollout.kind === "update") {
    const remedy = `update it again, or run \`allot job rollback ${job.id}\``;
    return refusal("conflict", `the last update of job ${job.id} failed: ${remedy}`);
  }
  const names = job.components.flatMap(({ spec, replicas }) =>
    spec.service && !replicas.isRemoved ? spec.name : [],
  );
  if (names.length === 0) return refusal("invalid", `job ${job.id} has no service to restart`);
  if (component !== undefined && !names.includes(component))
    return refusal(
      "invalid",
      `job ${job.id} has no service ${component}, but has ${names.join(", ")}`,
    );
  const found = new Set(toRestart(job, { component, indices }).map(({ ordinal }) => ordinal));
  const missing = indices?.find((index) => !found.has(index));
  if (missing !== undefined || found.size === 0) {
    const which = missing === undefined ? "" : ` ${missing}`;
    return refusal("invalid", `${component ?? `job ${job.id}`} has no instance${which} to restart`);
  }
  commit(scheduler, { type: "restarted", job: job.id, at: turn.wallMs, key, component, indices });
  return undefined;
}
