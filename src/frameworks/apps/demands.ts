/** What an application asks of the master for the instances that have no place. */
import type { Inference, Layout, Part } from "../../protocol/applications.ts";
import type { Assignment } from "../../protocol/assignments.ts";
import type { Demand } from "../../protocol/demand.ts";
import type { ComponentSpec, Constraints } from "../../protocol/job-spec.ts";
import {
  add,
  dominantShare,
  excess,
  fits,
  isNone,
  least,
  type Resources,
  subtract,
  timesItFits,
} from "../../protocol/resources.ts";
import { itemsOf } from "../batch/applications/call-order.ts";
import { unlessEmpty } from "../tasks.ts";
import { ruleOf } from "./application.ts";

/** As many as an offer can hold. */
const MAX_PORTS = 1000;

export function partOf(spec: ComponentSpec, indices: readonly number[]): Part {
  const ports = Object.values(spec.ports ?? {});
  return {
    component: spec.name,
    indices,
    resources: spec.resources,
    require: spec.require,
    prefer: spec.prefer,
    maxPerAgent: spec.maxPerAgent,
    ports: ports.filter((port) => port === null).length,
    fixedPorts: ports.filter((port) => port !== null),
    image: spec.imageDigest,
  };
}

/** A declared call weighs one. One that was observed weighs as many more as it had exchanges. */
export function layoutOf(
  assignment: Assignment,
  inferred: Inference | null,
  parts: readonly Part[],
  placed: Layout["placed"],
): Layout {
  const declared = assignment.components.flatMap(({ spec }) =>
    (spec.calls ?? []).map((to) => ({ from: spec.name, to, weight: 1 })),
  );
  const observed = (inferred?.calls ?? []).map(({ from, to, exchanges }) => ({
    from,
    to,
    weight: exchanges,
  }));
  return { rule: ruleOf(assignment, inferred), parts, placed, calls: [...declared, ...observed] };
}

/** Of an application that has not started. */
export function firstLayout(assignment: Assignment): Layout {
  const parts = assignment.components
    .filter(({ count }) => count > 0)
    .map(({ spec, count }) => partOf(spec, [...Array(count).keys()]));
  return layoutOf(assignment, assignment.verdict, parts, []);
}

type Units = Pick<Demand, "resources" | "count">;

/** Wherever the instances fit, these units do, so no chance to place them is missed. */
function fineUnits(parts: readonly Part[]): Units {
  const common = parts.map(({ resources }) => resources).reduce(least);
  // With no resource in common, the first part must stand for all.
  const resources = isNone(common) ? (parts[0] as Part).resources : common;
  let count = 0;
  for (const part of parts) count += part.indices.length * timesItFits(resources, part.resources);
  return { resources, count };
}

/** Wherever these units fit, the instances do, so a hold for them gathers room that can be used. */
function coarseUnits(parts: readonly Part[]): Units {
  const resources = parts
    .map((part) => part.resources)
    .reduce((most, one) => add(most, excess(one, most)));
  const sizeOf = (part: Part): number => dominantShare(part.resources, resources);
  const units: Resources[] = [];
  for (const { part } of itemsOf(parts.toSorted((a, b) => sizeOf(b) - sizeOf(a)))) {
    const found = units.findIndex((left) => fits(part.resources, left));
    const at = found < 0 ? units.length : found;
    units[at] = subtract(units[at] ?? resources, part.resources);
  }
  return { resources, count: units.length };
}

export function isUniform(parts: readonly Part[]): boolean {
  return parts.every((one) => parts.every((other) => fits(one.resources, other.resources)));
}

/** What an agent must have to take any instance at all. */
function commonRequire(parts: readonly Part[]): Constraints {
  const names = Object.keys(parts[0]?.require ?? {}).filter((name) =>
    parts.every(({ require }) => name in require),
  );
  return Object.fromEntries(
    names.map((name) => [name, [...new Set(parts.flatMap(({ require }) => require[name] ?? []))]]),
  );
}

interface Asking {
  readonly wallMs: number;
  readonly isCoarse: boolean;
  /** The agents that it requires are asked for first, as only so many are offered. */
  readonly misfit: Part | null;
}

export function demandOf(
  { job, user, role, priority, submittedAt }: Assignment,
  { rule, parts }: Layout,
  { wallMs, isCoarse, misfit }: Asking,
): Demand {
  const ports = parts.reduce((sum, part) => sum + part.ports * part.indices.length, 0);
  const fixedPorts = [...new Set(parts.flatMap((part) => part.fixedPorts))];
  const preferences = [misfit?.require, ...parts.map(({ prefer }) => prefer)];
  return {
    id: `${job}`,
    role,
    ...(isCoarse ? coarseUnits(parts) : fineUnits(parts)),
    job: `${job}`,
    user: `${user} ${rule}`,
    queue: rule,
    ageMs: Math.max(0, wallMs - submittedAt),
    order: job,
    priority: priority || undefined,
    require: unlessEmpty(commonRequire(parts)),
    prefer: preferences.find(unlessEmpty),
    gang: true,
    choice: true,
    parts: parts.map(({ component, indices, resources, require, maxPerAgent, fixedPorts }) => ({
      name: component,
      count: indices.length,
      resources,
      require,
      maxPerAgent,
      fixedPorts: [...fixedPorts],
    })),
    maxPerAgent: parts.length === 1 ? parts[0]?.maxPerAgent : undefined,
    ports: Math.min(MAX_PORTS, ports) || undefined,
    fixedPorts: fixedPorts.length > 0 ? fixedPorts : undefined,
    image: parts.find(({ image }) => image !== undefined)?.image,
  };
}
