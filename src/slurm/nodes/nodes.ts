/** Agents as Slurm's nodes, and the partitions that their attributes make. */
import strftime from "strftime";
import type { Api } from "../../client/api.ts";
import { compareHosts } from "../../job-file/sbatch/hostlist.ts";
import { valuesOf, WHOLE_CLUSTER } from "../../protocol/attributes.ts";
import { append } from "../../protocol/collections.ts";
import type { Agent } from "../../protocol/views.ts";
import type { Amounts } from "../text/values.ts";

export interface Node {
  readonly agent: Agent;
  readonly name: string;
  readonly total: Amounts;
  readonly used: Amounts;
  readonly base: "down" | "idle" | "allocated" | "mixed";
  /** It is offered no work. */
  readonly isDrained: boolean;
  readonly isResponding: boolean;
}

export interface Partition {
  readonly name: string;
  readonly isDefault: boolean;
  readonly nodes: readonly Node[];
  /** Those of the user's own role. Undefined if it has none. */
  readonly maxSeconds: number | undefined;
  readonly defaultSeconds: number | undefined;
}

function amountsIn(
  { cpus = 0, mem = 0, gpus = 0 }: Agent["total"],
  round: (n: number) => number,
): Amounts {
  return { cpus: round(cpus), mem: round(mem), gpus: round(gpus) };
}

function nodeOf(agent: Agent): Node {
  const { name, state } = agent;
  const total = amountsIn(agent.total, Math.ceil);
  const used = amountsIn(agent.used, Math.ceil);
  const use = used.cpus === 0 ? "idle" : used.cpus < total.cpus ? "mixed" : "allocated";
  const isResponding = state !== "lost" && state !== "unreachable";
  const isDrained = isResponding && state !== "active";
  return {
    agent,
    name,
    total,
    used,
    base: state === "lost" ? "down" : use,
    isDrained,
    isResponding,
  };
}

export async function listNodes(api: Api): Promise<Node[]> {
  const nodes: Node[] = [];
  for await (const agent of api.listAgents()) nodes.push(nodeOf(agent));
  return nodes.sort((a, b) => compareHosts(a.name, b.name));
}

/** In order of name, with the default last. */
export async function listPartitions(api: Api): Promise<Partition[]> {
  const [nodes, { user }, roles] = await Promise.all([
    listNodes(api),
    api.status(),
    api.listRoles(),
  ]);
  const declared = new Map<string, Node[]>();
  for (const node of nodes) {
    for (const name of valuesOf(node.agent.attributes.partition)) append(declared, name, node);
  }
  const role = roles.find(({ name }) => name === user);
  const seconds = (ms: number | null | undefined) => (ms ? Math.ceil(ms / 1000) : undefined);
  const others = [...declared.keys()].filter((name) => name !== WHOLE_CLUSTER).sort();
  return [...others, WHOLE_CLUSTER].map((name) => ({
    name,
    isDefault: name === WHOLE_CLUSTER,
    nodes: declared.get(name) ?? nodes,
    maxSeconds: seconds(role?.maxTimeLimitMs),
    defaultSeconds: seconds(role?.defaultTimeLimitMs),
  }));
}

/** As sinfo's `%T`, like `mixed`, `draining` or `down*`. */
export function stateOf({ base, isDrained, isResponding }: Node): string {
  const drained = base === "idle" ? "drained" : "draining";
  return `${isDrained ? drained : base}${isResponding ? "" : "*"}`;
}

/** Like `idle+drain`. */
export function wholeStateOf({ base, isDrained, isResponding }: Node): string {
  return `${base}${isDrained ? "+drain" : ""}${isResponding ? "" : "+not_responding"}`;
}

/** Why it takes no work, if it does not, or soon will not. */
export function reasonOf({ agent, isDrained, isResponding }: Node): string | undefined {
  if (!isResponding) return "Not responding";
  if (isDrained) return agent.reason ?? agent.state;
  // Without the year and the seconds, it fits the 20 columns that sinfo gives a reason.
  return agent.drainAt && `drain at ${strftime("%m-%dT%H:%M", new Date(agent.drainAt))}`;
}

export const featuresOf = ({ agent }: Node): string => agent.attributes.features ?? "(null)";

/** Its GPUs and named resources, like `gpu:a100:4,fpga:1`. */
export function gresOf({ agent }: Node, amounts = agent.total): string {
  const names = Object.keys(agent.total).filter((name) => name !== "cpus" && name !== "mem");
  const items = names.flatMap((name) =>
    name === "gpus" ? gpuItemsOf(agent, amounts !== agent.total) : `${name}:${amounts[name] ?? 0}`,
  );
  return items.join() || "(null)";
}

/** Such as `gpu:a100-sxm4-80gb:2`, in a spelling that `--gres` takes. A share counts as a device. */
function gpuItemsOf({ gpus, total, used }: Node["agent"], isUsed: boolean): string[] {
  if (gpus === undefined) return [`gpu:${(isUsed ? used : total).gpus ?? 0}`];
  const counts = new Map<string, number>();
  for (const gpu of gpus.filter(({ problem }) => problem === undefined)) {
    const type = gpu.model
      ?.toLowerCase()
      .replace(/^nvidia /, "")
      .replaceAll(" ", "_");
    const name = type === undefined ? "gpu" : `gpu:${type}`;
    counts.set(name, (counts.get(name) ?? 0) + (isUsed ? Math.ceil(gpu.used) : 1));
  }
  return Array.from(counts, ([name, count]) => `${name}:${count}`);
}

/** Undefined until it has reported them. */
export function loadOf({ agent, total }: Node): { cpus: number; freeMem: number } | undefined {
  if (agent.measured === null) return undefined;
  const { cpus, mem } = agent.measured;
  return { cpus: cpus * total.cpus, freeMem: Math.round((1 - mem) * total.mem) };
}
