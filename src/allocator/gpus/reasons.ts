/** Puts into words why a node's GPUs will not do, where their sum does not tell. */
import { describeAmount, fits } from "../../protocol/resources.ts";
import { gpuTasksIn } from "../fits.ts";
import type { Node, QueuedDemand } from "../state.ts";

/** To follow what it needs. Empty if any will do. */
export function describeGpus({ demand }: QueuedDemand): string {
  return demand.gpuType ? ` (GPU type ${demand.gpuType.join(" or ")})` : "";
}

const MAX_MODELS_NAMED = 10;

/** If none of the nodes that are large enough has enough GPUs of its types. */
export function describeNoSuchGpus(
  { demand, fit }: QueuedDemand,
  nodes: readonly Node[],
  which: string,
): string | undefined {
  const { gpuType, resources } = demand;
  if (gpuType === undefined || !resources.gpus) return undefined;
  const able = nodes.filter((node) => gpuTasksIn(fit, node, node.stock) > 0);
  if (able.some((node) => fits(resources, node.total))) return undefined;
  const needs = `needs ${describeAmount("gpus", resources.gpus)} of type ${gpuType.join(" or ")}`;
  if (able.length > 0) return `${needs}, but each ${which} that has as much is too small otherwise`;
  const models = new Set(nodes.flatMap(({ gpus }) => gpus.flatMap(({ model }) => model ?? [])));
  const named = [...models].sort().slice(0, MAX_MODELS_NAMED).join(", ");
  const known = named ? `the models are ${named}` : "none states the model of a GPU";
  return `${needs}, but no ${which} has as much; ${known}`;
}

/** Completes "2 agents are". With `isShort`, some sum is lacking too, and says it better. */
export function whyNoGpus({ fit }: QueuedDemand, node: Node, isShort: boolean): string | undefined {
  if (gpuTasksIn(fit, node, node.stock) === 0) return "without enough GPUs of that type";
  if (isShort || gpuTasksIn(fit, node, node.free) > 0) return undefined;
  if (gpuTasksIn({ ...fit, gpuTypes: [] }, node, node.free) > 0)
    return "short of free GPUs of that type";
  return "short of free GPUs, as what is free is split between devices";
}
