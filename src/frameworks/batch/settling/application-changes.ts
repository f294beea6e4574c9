/** What the records that only applications have do to their jobs. */

import type { Inference } from "../../../protocol/applications.ts";
import { keepNewest } from "../../../protocol/collections.ts";
import type { Instance } from "../state/application.ts";
import { type AppComponent, moveTask, resize } from "../state/component.ts";
import { type AppJob, componentOf } from "../state/job.ts";
import type { JobTable } from "../state/table.ts";
import { useVolumes } from "../state/volumes.ts";
import type { ApplicationRecord, RecordOf } from "../stored/format.ts";
import { loadInstance } from "../stored/jobs.ts";
import { retryTask } from "./outcomes.ts";
import { advanceRollout, beginRestart, beginRollback, beginUpdate } from "./rollouts.ts";

const MAX_VERDICTS = 10_000;

export function changeApplication(table: JobTable, job: AppJob, record: ApplicationRecord): void {
  switch (record.type) {
    case "scaled": {
      const at = job.components.findIndex(({ spec }) => spec.name === record.component);
      const component = job.components[at] as AppComponent;
      component.replicas.wanted = record.count;
      // A rollback does not undo it.
      for (const one of job.application.earlier.flatMap(({ components }) => components))
        if (one.spec.name === record.component && !one.spec.entries) one.count = record.count;
      return resize(component, at);
    }
    case "revised":
      return beginUpdate(table, job, record);
    case "reverted":
      return beginRollback(table, job, record);
    case "restarted":
      return beginRestart(job, record);
    case "rolloutMoved":
      return advanceRollout(table, job, record);
    case "volumesUsed":
      return useVolumes(table.volumes, job.user, record);
    case "instanceChanged":
      return changeInstance(table, job, record);
    case "inferred":
      job.application.inferred = record.inferred;
      return rememberVerdict(table, job, record.inferred);
    case "concluded":
      job.application.hasEnded = true;
  }
}

function changeInstance(table: JobTable, job: AppJob, record: RecordOf<"instanceChanged">): void {
  const { ordinal, task, at } = record;
  const component = componentOf(job, record);
  const { replicas } = component;
  const next = loadInstance(record.instance, record.component, ordinal);
  if (next.isSuccessor) replicas.successor ??= next;
  const instance = next.isSuccessor
    ? (replicas.successor as Instance)
    : replicas.instances[ordinal];
  if (instance === undefined) return;
  const { slot, deadlineMs } = instance;
  Object.assign(instance, next, { deadlineMs });
  if (slot !== null && instance.slot?.id !== slot.id)
    table.releasedSlots.set(slot.id, { agent: slot.agent.id, at });
  job.attempts = Math.max(job.attempts, instance.slot?.placement ?? 0);
  job.startedAt ??= instance.startedAt;
  if (next.isSuccessor) {
    if (next.state === "ended") replicas.successor = null;
  } else if (task === "takeOver") {
    replicas.successor = null;
    if (instance.attempt !== null) moveTask(component, ordinal, "launch");
  } else if (task === "cancel") {
    moveTask(component, ordinal, task);
  } else if (task === "retry") {
    retryTask(component, ordinal);
  }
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
