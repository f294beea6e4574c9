/** What the records that only applications have do to their jobs. */

import type { Inference } from "../../../protocol/applications.ts";
import { keepNewest } from "../../../protocol/collections.ts";
import { taskCount } from "../../../protocol/job-spec.ts";
import { type AppComponent, createAppComponent, moveTask, resize } from "../state/component.ts";
import { type AppJob, componentOf } from "../state/job.ts";
import { addLoad } from "../state/load.ts";
import type { JobTable } from "../state/table.ts";
import type { ApplicationRecord, RecordOf } from "../stored/format.ts";
import { loadInstance } from "../stored/jobs.ts";
import { retryTask } from "./outcomes.ts";

const MAX_VERDICTS = 10_000;

export function changeApplication(table: JobTable, job: AppJob, record: ApplicationRecord): void {
  switch (record.type) {
    case "scaled": {
      const at = job.components.findIndex(({ spec }) => spec.name === record.component);
      const component = job.components[at] as AppComponent;
      component.replicas.wanted = record.count;
      return resize(component, at);
    }
    case "revised":
      addLoad(table.loads, job, -1);
      job.bytes = record.bytes;
      addLoad(table.loads, job, 1);
      return revise(job, record);
    case "instanceChanged":
      return changeInstance(table, job, record);
    case "inferred":
      job.application.inferred = record.inferred;
      return rememberVerdict(table, job, record.inferred);
    case "concluded":
      job.application.hasEnded = true;
  }
}

function revise({ application, components }: AppJob, record: RecordOf<"revised">): void {
  application.type = record.appType;
  const version = ++application.version;
  const specs = new Map(record.components.map((spec) => [spec.name, spec]));
  for (const [at, component] of components.entries()) {
    const { replicas } = component;
    const spec = specs.get(component.spec.name);
    specs.delete(component.spec.name);
    replicas.isRemoved = spec === undefined;
    replicas.wanted = spec === undefined ? 0 : taskCount(spec);
    if (spec !== undefined) {
      const inUse = new Set(replicas.instances.flatMap((one) => [one.version, one.slot?.version]));
      const all = [...replicas.former, { version: replicas.version, spec: component.spec }];
      replicas.former = all.filter((one) => inUse.has(one.version));
      replicas.version = version;
      component.spec = spec;
    }
    resize(component, at);
  }
  for (const spec of specs.values())
    components.push(createAppComponent(spec, components.length, version));
}

function changeInstance(table: JobTable, job: AppJob, record: RecordOf<"instanceChanged">): void {
  const { ordinal, task, at } = record;
  const component = componentOf(job, record);
  const instance = component.replicas.instances[ordinal];
  if (instance === undefined) return;
  const { slot, deadlineMs } = instance;
  Object.assign(instance, loadInstance(record.instance, record.component, ordinal), { deadlineMs });
  if (slot !== null && instance.slot === null)
    table.releasedSlots.set(slot.id, { agent: slot.agent.id, at });
  job.attempts = Math.max(job.attempts, instance.slot?.placement ?? 0);
  job.startedAt ??= instance.startedAt;
  if (task === "cancel") moveTask(component, ordinal, task);
  if (task === "retry") retryTask(component, ordinal);
  resize(component, record.component);
}

function rememberVerdict({ verdicts }: JobTable, job: AppJob, inferred: Inference): void {
  const { verdictKey } = job.application;
  if (verdictKey === null || inferred.type === null) return;
  const evidence = `remembered from job ${job.id}: ${inferred.evidence}`;
  verdicts.delete(verdictKey);
  verdicts.set(verdictKey, { ...inferred, evidence });
  keepNewest(verdicts, MAX_VERDICTS);
}
