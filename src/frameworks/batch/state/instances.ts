/** An instance as a part of its job. */
import type { ComponentSpec } from "../../../protocol/job-spec.ts";
import { type Instance, servingInstances, withSuccessor } from "./application.ts";
import { type AppComponent, type Component, specAt, triesOf } from "./component.ts";
import { type AppJob, componentOf, type Job } from "./job.ts";

export function specOfInstance(job: Job, instance: Instance): ComponentSpec {
  return specAt(componentOf(job, instance), instance.version);
}

/** Those in force, those that instances still run, and those that a failed update brings back. */
export function specsInUse({ components, application }: AppJob): ComponentSpec[] {
  const specs = components.flatMap((component) => {
    const { replicas } = component;
    const running = withSuccessor(replicas.instances, replicas).filter(
      ({ state }) => state !== "ended",
    );
    const versions = new Set(running.map(({ version }) => version));
    if (!replicas.isRemoved) versions.add(replicas.version);
    return Array.from(versions, (version) => specAt(component, version));
  });
  const base = application.isTentative ? application.earlier.at(-1) : undefined;
  for (const { spec } of base?.components ?? []) specs.push(spec);
  return specs;
}

export function nameOfInstance(job: Job, instance: Instance): string {
  return `${componentOf(job, instance).spec.name}[${instance.ordinal}]`;
}

export function isUntried(component: AppComponent, { ordinal, attempt }: Instance): boolean {
  return attempt === null && triesOf(component, ordinal).attempts === 0;
}

/** Such an attempt runs beside that of its task, and is not yet the one that counts. */
export function isSuccessors(job: Job, attempt: number, of: { component: number }): boolean {
  return componentOf(job, of).replicas?.successor?.attempt === attempt;
}

/** For a successor, the component as it will be once the instance that it replaces has ended. */
export function componentSeenBy(job: Job, instance: Instance): Component {
  const component = componentOf(job, instance);
  const { ordinal, isSuccessor } = instance;
  const { replicas } = component;
  if (!isSuccessor || replicas === undefined) return component;
  const tries = triesOf(component, ordinal);
  return {
    ...component,
    tries: new Map([[ordinal, { ...tries, attempts: tries.attempts + 1 }]]),
    replicas: { ...replicas, instances: replicas.instances.with(ordinal, instance) },
  };
}

interface Choice {
  readonly component?: string | undefined;
  readonly indices?: readonly number[] | undefined;
}

/** The instances that `job restart` names. Only services are restarted. */
export function toRestart({ components }: AppJob, { component, indices }: Choice): Instance[] {
  const named = indices && new Set(indices);
  return components
    .filter(({ spec, replicas }) => spec.service && !replicas.isRemoved)
    .filter(({ spec }) => spec.name === (component ?? spec.name))
    .flatMap(({ replicas }) => servingInstances(replicas))
    .filter(({ state, ordinal }) => state !== "ended" && (named?.has(ordinal) ?? true));
}
