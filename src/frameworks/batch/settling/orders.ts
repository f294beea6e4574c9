/** Cancelling and requeueing some of a job's tasks. One that runs is judged once it has stopped. */
import {
  type Component,
  moveTask,
  ordinalOf,
  statusOf,
  type TaskOrder,
  triesOf,
} from "../state/component.ts";
import type { Job } from "../state/job.ts";

/** The ordinals of those with these indices. One member of a gang stands for all of it. */
export function namedTasks(component: Component, indices: readonly number[]): number[] {
  const ordinals = [...new Set(indices)].flatMap((index) => ordinalOf(component, index) ?? []);
  return component.spec.gang && ordinals.length > 0 ? everyTask(component) : ordinals;
}

function everyTask({ size }: Component): number[] {
  return Array.from({ length: size }, (_, ordinal) => ordinal);
}

function giveOrder(component: Component, ordinal: number, order: TaskOrder): void {
  component.tries.set(ordinal, { ...triesOf(component, ordinal), order });
}

export function cancellable(component: Component, indices: readonly number[]): number[] {
  return namedTasks(component, indices).filter((ordinal) => {
    const status = statusOf(component, ordinal);
    const isStopping = triesOf(component, ordinal).order === "cancel";
    return status === "pending" || (status === "launched" && !isStopping);
  });
}

export function cancelTasks(job: Job, indices: readonly number[]): void {
  for (const component of job.components) {
    for (const ordinal of cancellable(component, indices)) {
      giveOrder(component, ordinal, "cancel");
      if (statusOf(component, ordinal) === "pending") moveTask(component, ordinal, "cancel");
    }
    component.displaced = Math.min(component.displaced, component.counts.pending);
  }
}

/** Those that an agent has, and that nobody has cancelled. */
export function requeueable(job: Job, at: number, indices?: readonly number[]): number[] {
  const component = job.components[at] as Component;
  const live = [...job.live.values()].flatMap((one) => (one.component === at ? one.ordinal : []));
  const all = component.spec.gang && live.length > 0 ? everyTask(component) : live;
  return (indices ? namedTasks(component, indices) : all).filter(
    (ordinal) =>
      statusOf(component, ordinal) === "launched" && triesOf(component, ordinal).order !== "cancel",
  );
}

export function requeueTasks(job: Job, indices: readonly number[] | undefined): void {
  for (const [at, component] of job.components.entries())
    for (const ordinal of requeueable(job, at, indices)) giveOrder(component, ordinal, "requeue");
}
