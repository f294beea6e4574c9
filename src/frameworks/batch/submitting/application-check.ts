/** What makes a job fit to be an application. */

import { MAX_APP_COMPONENTS, MAX_APP_INSTANCES } from "../../../protocol/applications.ts";
import { type ComponentSpec, type JobSpec, taskCount } from "../../../protocol/job-spec.ts";
import { inStartOrder, namesAwaitedBy } from "../state/dependencies.ts";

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
  for (const spec of components) {
    const problem = componentProblem(spec, byName);
    if (problem !== undefined) return `component ${spec.name} ${problem}`;
  }
  for (const { name } of inStartOrder(components)) byName.delete(name);
  if (byName.size === 0) return undefined;
  // Each of those left waits for another of them, so any walk comes round.
  const walk: string[] = [];
  let [name = ""] = byName.keys();
  while (!walk.includes(name)) {
    walk.push(name);
    name =
      namesAwaitedBy(byName.get(name) as ComponentSpec).find((other) => byName.has(other)) ?? "";
  }
  const cycle = [...walk.slice(walk.indexOf(name)), name];
  return `a cycle, which could never start: ${cycle.join(" waits for ")}`;
}

function componentProblem(
  spec: ComponentSpec,
  siblings: ReadonlyMap<string, ComponentSpec>,
): string | undefined {
  const unknown = namesAwaitedBy(spec).find((other) => !siblings.has(other));
  if (unknown !== undefined) return `waits for ${unknown}, and there is no such component`;
  const endless = [...spec.after, ...spec.afterAny].find((other) => siblings.get(other)?.service);
  if (endless !== undefined) return `comes after ${endless}, a service, which never ends`;
  const { ready, ports = {}, indices } = spec;
  const port = ready && ("tcp" in ready ? ready.tcp : "http" in ready ? ready.http : undefined);
  if (typeof port === "string" && !Object.hasOwn(ports, port)) return `has no port ${port}`;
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
