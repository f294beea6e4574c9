/** What the records of updates, rollbacks and restarts do to an application. */

import { taskCount } from "../../../protocol/job-spec.ts";
import { advance } from "../../../statecharts/chart.ts";
import { rolloutChart } from "../../../statecharts/rollout.ts";
import {
  type Application,
  type EarlierVersion,
  isUnderWay,
  type Rollout,
  withSuccessor,
} from "../state/application.ts";
import { createAppComponent, resize } from "../state/component.ts";
import { toRestart } from "../state/instances.ts";
import { type AppJob, instancesOf } from "../state/job.ts";
import { addLoad } from "../state/load.ts";
import type { JobTable } from "../state/table.ts";
import { changesBetween, isEqual } from "../state/versions.ts";
import type { RecordOf } from "../stored/format.ts";

/** Versions to go back to. The latest is kept whatever its size. */
const MAX_EARLIER = 10;
const MAX_EARLIER_BYTES = 2 ** 20;
const MAX_KEYS = 16;

type Version = Omit<EarlierVersion, "label">;

export function beginUpdate(table: JobTable, job: AppJob, record: RecordOf<"revised">): void {
  const { application } = job;
  const { appType: type, bytes, at, kept = [] } = record;
  const components = record.components.map((spec) => ({ spec, count: taskCount(spec) }));
  const next = { type, bytes, components };
  const isNew = !isInForce(job, next);
  // So that a request which is repeated does not cut short the wait for the first.
  if (!isNew && application.rollout?.state === "rolling") return;
  if (isNew) {
    if (!application.isTentative)
      remember(application, { ...inForce(job), label: application.label });
    application.isTentative = true;
    application.label = application.version + 2;
    putInForce(table, job, next, true);
  }
  begin(application, "update", at, kept);
}

export function beginRollback(
  table: JobTable,
  job: AppJob,
  { at, key }: RecordOf<"reverted">,
): void {
  job.retryKeys = [...job.retryKeys, key].slice(-MAX_KEYS);
  revert(table, job);
  begin(job.application, "rollback", at);
}

/** It joins a rollout that is under way. */
export function beginRestart(job: AppJob, record: RecordOf<"restarted">): void {
  job.retryKeys = [...job.retryKeys, record.key].slice(-MAX_KEYS);
  for (const instance of toRestart(job, record)) instance.isStale = true;
  if (!isUnderWay(job.application.rollout)) begin(job.application, "restart", record.at);
}

export function advanceRollout(
  table: JobTable,
  job: AppJob,
  record: RecordOf<"rolloutMoved">,
): void {
  const { application } = job;
  const { rollout } = application;
  if (rollout === null) return;
  rollout.failure ??= record.failure ?? null;
  for (const action of advance(rolloutChart, rollout, { type: record.event })) {
    if (action === "revert") revert(table, job);
    else if (action === "keepVersion") application.isTentative = false;
    else if (action === "end") rollout.endedAt = record.at;
    else for (const instance of instancesOf(job)) instance.isStale = false;
  }
}

function begin(
  application: Application,
  kind: Rollout["kind"],
  at: number,
  kept: string[] = [],
): void {
  const number = (application.rollout?.number ?? 0) + 1;
  const fresh = { state: rolloutChart.initial, failure: null, startedAt: at, endedAt: null };
  application.rollout = { ...fresh, number, kind, kept };
}

function inForce({ application, bytes, components }: AppJob): Version {
  const kept = components.filter(({ replicas }) => !replicas.isRemoved);
  const counted = kept.map(({ spec, replicas }) => ({ spec, count: replicas.wanted }));
  return { type: application.type, bytes, components: counted };
}

function isInForce(job: AppJob, next: Version): boolean {
  const byName = ({ type, components }: Version): unknown => [
    type,
    Object.fromEntries(
      components.map(({ spec, count }) => [spec.name, { ...spec, indices: count }]),
    ),
  ];
  return isEqual(byName(inForce(job)), byName(next));
}

function remember({ earlier }: Application, version: EarlierVersion): void {
  earlier.push(version);
  const older = (): number => earlier.slice(0, -1).reduce((sum, { bytes }) => sum + bytes, 0);
  while (earlier.length > MAX_EARLIER || older() > MAX_EARLIER_BYTES) earlier.shift();
}

function revert(table: JobTable, job: AppJob): void {
  const { application } = job;
  const earlier = application.earlier.pop();
  if (earlier === undefined) return;
  application.isTentative = false;
  application.label = earlier.label;
  // Instances that an update has dropped would run afresh, though they may have ended before it.
  const components = earlier.components.map(({ spec, count }) => {
    const { size = 0 } = job.components.find((one) => one.spec.name === spec.name) ?? {};
    return { spec, count: spec.service ? count : Math.min(count, size) };
  });
  putInForce(table, job, { ...earlier, components }, false);
}

/** With `triesNew`, the instances that it adds of a new or changed component are on trial. */
function putInForce(table: JobTable, job: AppJob, next: Version, triesNew: boolean): void {
  const { application, components } = job;
  addLoad(table.loads, job, -1);
  job.bytes = next.bytes;
  addLoad(table.loads, job, 1);
  application.type = next.type;
  const version = ++application.version;
  const wanted = new Map(next.components.map((one) => [one.spec.name, one]));
  for (const [name, { spec }] of wanted) {
    if (components.some((one) => one.spec.name === name)) continue;
    const added = createAppComponent({ ...spec, indices: [] }, components.length, version);
    added.replicas.isRemoved = true;
    components.push(added);
  }
  for (const [at, component] of components.entries()) {
    const { replicas, size } = component;
    const { spec, count = 0 } = wanted.get(component.spec.name) ?? {};
    const isChanged =
      spec && (replicas.isRemoved || changesBetween(component.spec, spec).length > 0);
    const instances = withSuccessor(replicas.instances, replicas);
    for (const instance of instances) instance.fault = null;
    replicas.isRemoved = spec === undefined;
    replicas.wanted = count;
    if (spec !== undefined) {
      const inUse = new Set(instances.flatMap((one) => [one.version, one.slot?.version]));
      const all = [...replicas.former, { version: replicas.version, spec: component.spec }];
      replicas.former = all.filter((one) => inUse.has(one.version));
      replicas.version = version;
      component.spec = spec;
    }
    resize(component, at);
    for (const added of replicas.instances.slice(size)) added.isOnTrial = triesNew && !!isChanged;
  }
}
