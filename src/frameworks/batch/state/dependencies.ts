/** What a component waits for among its siblings: `after`, `afterAny` and `calls`. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { type Instance, isUpdating, servingInstances, withSuccessor } from "./application.ts";
import { type AppComponent, type Component, hasSucceeded, isOver, statusOf } from "./component.ts";
import { type AppJob, type Job, sibling } from "./job.ts";

export interface Dependency {
  readonly name: string;
  readonly until: keyof typeof PROGRESS;
  /** It will not be met, unless a retry or an update mends the sibling. */
  readonly hasFailed: boolean;
}

type Progress = "met" | "awaited" | "failed";

const PROGRESS = {
  "be ready": (other: Component): Progress => readiness(other as AppComponent),
  succeed: (other: Component): Progress =>
    hasSucceeded(other) ? "met" : isOver(other) ? "failed" : "awaited",
  end: (other: Component): Progress => (isOver(other) ? "met" : "awaited"),
};

/** A component is ready once each of its first instances has been, and while any instance is. */
function readiness(component: AppComponent): Progress {
  const instances = servingInstances(component.replicas);
  const serves = ({ state, ordinal }: Instance): boolean =>
    state === "ready" || statusOf(component, ordinal) === "succeeded";
  const awaited = instances.filter(({ isAwaited }) => isAwaited);
  if (
    awaited.length === 0 &&
    (instances.length === 0 || withSuccessor(instances, component.replicas).some(serves))
  )
    return "met";
  const hasEnded = ({ state }: Instance): boolean => state === "ended";
  return awaited.some(hasEnded) || instances.every(hasEnded) ? "failed" : "awaited";
}

export function unmetDependencies(job: Job, spec: ComponentSpec): Dependency[] {
  if (job.components.length === 1) return [];
  const unmet = (names: readonly string[], until: Dependency["until"]): Dependency[] =>
    names.flatMap((name) => {
      const progress = PROGRESS[until](sibling(job, name));
      return progress === "met" ? [] : { name, until, hasFailed: progress === "failed" };
    });
  return [
    ...unmet((job.application && spec.calls) ?? [], "be ready"),
    ...unmet(spec.after, "succeed"),
    ...unmet(spec.afterAny, "end"),
  ];
}

/**
 * What an instance of that spec waits for. A service that has served is not given up because a
 * sibling fails later, as a migration may in an update. But that update fails for it.
 */
export function awaitedBy(
  job: AppJob,
  { replicas, tries }: AppComponent,
  spec: ComponentSpec,
): { onTrial: Dependency[]; otherwise: Dependency[] } {
  const unmet = unmetDependencies(job, spec);
  const hasServed = ({ isAwaited, attempt, ordinal }: Instance): boolean =>
    !isAwaited && (attempt !== null || tries.has(ordinal));
  const isSpared = spec.service && unmet.length > 0 && replicas.instances.some(hasServed);
  const otherwise = isSpared ? unmet.filter(({ hasFailed }) => !hasFailed) : unmet;
  return { onTrial: isUpdating(job.application) ? unmet : otherwise, otherwise };
}

/** Each after all that it waits for. Those in a cycle, or that wait for one, are left out. */
export function inStartOrder(specs: readonly ComponentSpec[]): ComponentSpec[] {
  const ordered = new Map<string, ComponentSpec>();
  const isNext = ({ name, calls = [], after, afterAny }: ComponentSpec): boolean =>
    !ordered.has(name) && [...calls, ...after, ...afterAny].every((other) => ordered.has(other));
  for (let next = specs.find(isNext); next; next = specs.find(isNext)) ordered.set(next.name, next);
  return [...ordered.values()];
}
