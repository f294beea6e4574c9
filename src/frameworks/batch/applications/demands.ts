/** What an application asks of the master for the instances that have no place. */

import type { Turn } from "../../../actors/turn.ts";
import type { Layout, Part } from "../../../protocol/applications.ts";
import { append } from "../../../protocol/collections.ts";
import type { Demand } from "../../../protocol/demand.ts";
import { devicesIn, partOf as partOfGpu, timesGpusFit } from "../../../protocol/gpu-room.ts";
import type { ComponentSpec, Constraints } from "../../../protocol/job-spec.ts";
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
} from "../../../protocol/resources.ts";
import { commonDemand, unlessEmpty } from "../placing/demands.ts";
import { type Instance, ruleOf } from "../state/application.ts";
import { specOfInstance } from "../state/instances.ts";
import { type AppJob, componentOf, instancesOf, sibling } from "../state/job.ts";
import { itemsOf } from "./call-order.ts";

/** As many as an offer can hold. */
const MAX_PORTS = 1000;

function partOf(spec: ComponentSpec, indices: readonly number[], home: string | undefined): Part {
  const ports = Object.values(spec.ports ?? {});
  return {
    component: spec.name,
    indices,
    resources: spec.resources,
    gpuType: spec.gpuType,
    require: home === undefined ? spec.require : { ...spec.require, name: [home] },
    prefer: spec.prefer,
    maxPerAgent: spec.maxPerAgent,
    ports: ports.filter((port) => port === null).length,
    fixedPorts: ports.filter((port) => port !== null),
    image: spec.imageDigest,
  };
}

/** A successor may go beside the instance that it replaces, whatever `maxPerAgent` says. */
export function placedOf(job: AppJob, successor?: Instance): Layout["placed"] {
  return instancesOf(job).flatMap((one) => {
    const isReplaced = one.component === successor?.component && one.ordinal === successor.ordinal;
    const component = componentOf(job, one).spec.name;
    return one.slot === null || isReplaced ? [] : { component, agent: one.slot.agent.name };
  });
}

/** Of some that need a place. `homeOf` names the agent that an instance's volumes are on. */
export function layoutOf(
  job: AppJob,
  unplaced: readonly Instance[],
  placed: Layout["placed"],
  homeOf: (instance: Instance) => string | undefined,
): Layout {
  const alike = new Map<string, Instance[]>();
  for (const one of unplaced) append(alike, `${one.component} ${one.version} ${homeOf(one)}`, one);
  const parts = Array.from(alike.values(), (some) => {
    const first = some[0] as Instance;
    const indices = some.map(({ ordinal }) => ordinal);
    return partOf(specOfInstance(job, first), indices, homeOf(first));
  });
  return { rule: ruleOf(job.application), parts, placed, calls: edgesOf(job) };
}

/** A declared edge weighs one. One that was observed weighs as many more as it had exchanges. */
function edgesOf({ components, application }: AppJob): Layout["calls"] {
  const declared = components.flatMap(({ spec: { name, calls = [] }, replicas }) =>
    replicas.isRemoved ? [] : calls.map((to) => ({ from: name, to, weight: 1 })),
  );
  const observed = application.inferred?.calls ?? [];
  return [
    ...declared,
    ...observed.map(({ from, to, exchanges }) => ({ from, to, weight: exchanges })),
  ];
}

type Units = Pick<Demand, "resources" | "count">;

/** Wherever the instances fit, these units do, so no chance to place them is missed. */
function fineUnits(parts: readonly Part[]): Units {
  const common = parts.map(({ resources }) => resources).reduce(least);
  // With no resource in common, the first part must stand for all.
  const resources = isNone(common) ? (parts[0] as Part).resources : common;
  let count = 0;
  for (const part of parts) count += part.indices.length * unitsIn(resources, part.resources);
  return { resources, count };
}

/** A unit with a share of a GPU lies on one device. */
function unitsIn(unit: Resources, size: Resources): number {
  const { gpus = 0 } = size;
  const devices = Array<number>(devicesIn(gpus)).fill(partOfGpu(gpus));
  return Math.min(timesItFits(unit, size), unit.gpus ? timesGpusFit(devices, unit.gpus) : Infinity);
}

/** What a GPU must be for any instance at all to take it. */
function commonGpuType(parts: readonly Part[]): string[] | undefined {
  const lists = parts.filter(({ resources }) => resources.gpus).map(({ gpuType }) => gpuType);
  if (lists.length === 0 || lists.includes(undefined)) return undefined;
  return [...new Set(lists.flatMap((types) => types ?? []))];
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

/** The agents that `misfit` requires are asked for first, as only so many are offered. */
export function demandOf(
  turn: Turn,
  job: AppJob,
  { rule, parts }: Layout,
  misfit: Part | null,
  isCoarse = false,
): Demand {
  const ports = parts.reduce((sum, part) => sum + part.ports * part.indices.length, 0);
  const fixedPorts = [...new Set(parts.flatMap((part) => part.fixedPorts))];
  const specs = parts.map(({ component }) => sibling(job, component).spec);
  const preferences = [misfit?.require, ...parts.map(({ prefer }) => prefer)];
  const units = isCoarse ? coarseUnits(parts) : fineUnits(parts);
  return {
    id: `${job.id}`,
    ...commonDemand(turn, job, specs),
    ...units,
    gpuType: units.resources.gpus ? commonGpuType(parts) : undefined,
    user: `${job.user} ${rule}`,
    queue: rule,
    require: unlessEmpty(commonRequire(parts)),
    prefer: preferences.find(unlessEmpty),
    gang: true,
    choice: true,
    parts: parts.map(
      ({ component, indices, resources, gpuType, require, maxPerAgent, fixedPorts }) => ({
        name: component,
        count: indices.length,
        resources,
        gpuType,
        require,
        maxPerAgent,
        fixedPorts: [...fixedPorts],
      }),
    ),
    maxPerAgent: parts.length === 1 ? parts[0]?.maxPerAgent : undefined,
    ports: Math.min(MAX_PORTS, ports) || undefined,
    fixedPorts: fixedPorts.length > 0 ? fixedPorts : undefined,
    image: parts.find(({ image }) => image !== undefined)?.image,
  };
}
