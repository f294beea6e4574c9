/** The limits of an application, and what the scheduler relies on. Job files say it in kinder words. */

import { MAX_APP_COMPONENTS, MAX_APP_INSTANCES } from "../../../protocol/applications.ts";
import { type ComponentSpec, type JobSpec, taskCount } from "../../../protocol/job-spec.ts";
import { inStartOrder } from "../state/dependencies.ts";

export const TOO_MANY_INSTANCES = `an application may have at most ${MAX_APP_INSTANCES} instances`;

export function applicationProblem({ components, interactive }: JobSpec): string | undefined {
  if (interactive) return "an application cannot be interactive";
  if (components.length > MAX_APP_COMPONENTS) {
    return `an application may have at most ${MAX_APP_COMPONENTS} components`;
  }
  if (components.reduce((sum, spec) => sum + taskCount(spec), 0) > MAX_APP_INSTANCES) {
    return TOO_MANY_INSTANCES;
  }
  const byName = new Map(components.map((spec) => [spec.name, spec]));
  if (byName.size < components.length) return "two components have the same name";
  const volumes = components.flatMap(({ volumes = [] }) => volumes);
  if (new Set(volumes).size < volumes.length) return "a volume is named twice";
  for (const spec of components) {
    const problem = componentProblem(spec, byName);
    if (problem !== undefined) return `component ${spec.name} ${problem}`;
  }
  for (const { name } of inStartOrder(components)) byName.delete(name);
  if (byName.size === 0) return undefined;
  return `${[...byName.keys()].join(", ")} could never start, for a cycle or an unknown component`;
}

function componentProblem(
  spec: ComponentSpec,
  siblings: ReadonlyMap<string, ComponentSpec>,
): string | undefined {
  const endless = [...spec.after, ...spec.afterAny].find((other) => siblings.get(other)?.service);
  if (endless !== undefined) return `comes after ${endless}, a service, which never ends`;
  const { ready, ports = {}, indices } = spec;
  const port = ready && ("tcp" in ready ? ready.tcp : "http" in ready ? ready.http : undefined);
  if (typeof port === "string" && !Object.hasOwn(ports, port)) return `has no port ${port}`;
  if (spec.update?.surge && spec.volumes) return "cannot surge, as it has volumes";
  const isCounted = indices.length === 1 && indices[0]?.[0] === 0 && indices[0][2] === 1;
  const [refused] =
    Object.entries({
      array: !isCounted || spec.maxRunning !== undefined,
      gang: spec.gang,
      stdin: spec.stdin !== undefined,
      framework: spec.framework !== undefined,
      "onPreempt: checkpoint": spec.onPreempt === "checkpoint",
    }).find(([, isUsed]) => isUsed) ?? [];
  return refused && `uses ${refused}, which an application cannot`;
}
