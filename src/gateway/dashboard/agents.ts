/** Agents in more detail than the map has: who has their resources, and what is wrong with them. */
import { ensure } from "../../protocol/collections.ts";
import type { Agent } from "../../protocol/views.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { compare } from "./agent-map.ts";
import { ifPrompt } from "./prompt.ts";
import type { AgentDetail, GpuPage, Troubles } from "./wire.ts";

const GPU_AGENTS_PER_PAGE = 12;
const MAX_TROUBLES = 50;
const GRAVEST_FIRST = ["unhealthy", "unreachable", "lost", "on-hold", "draining", "drained"];

export async function detailsOf(cluster: Cluster, agents: string[]): Promise<AgentDetail[]> {
  const tenancies = await cluster.master({ type: "listTenants", agents });
  const jobs = new Set(tenancies.flatMap(({ tenants }) => tenants.flatMap(({ job }) => job ?? [])));
  const users = new Map<string | null, string>();
  // Most are remembered. One at a time, lest questions pile up for a scheduler that is silent.
  const askAll = async (): Promise<void> => {
    for (const job of jobs) users.set(job, (await cluster.ownership(job)).user);
  };
  await ifPrompt(askAll());
  return tenancies.map((one) => ({
    ...one,
    tenants: one.tenants.map((tenant) => ({ ...tenant, user: users.get(tenant.job) })),
  }));
}

/** `text` is part of an agent's name, or of a model. */
export async function listGpus(
  cluster: Cluster,
  all: readonly Agent[],
  { text = "", cursor }: { text?: string | undefined; cursor?: string | undefined },
): Promise<GpuPage> {
  const part = text.toLowerCase();
  const has = (words = ""): boolean => words.toLowerCase().includes(part);
  const matching = all
    .filter(({ name, gpus }) => gpus && (has(name) || gpus.some(({ model }) => has(model))))
    .map(({ name }) => name);
  const left = matching.filter((name) => !cursor || compare(name, cursor) > 0).sort(compare);
  const names = left.slice(0, GPU_AGENTS_PER_PAGE);
  const agents = await detailsOf(cluster, names);
  const next = left.length > names.length ? (names.at(-1) ?? null) : null;
  return { agents, total: matching.length, cursor: next, models: countModels(all) };
}

function countModels(agents: readonly Agent[]): GpuPage["models"] {
  const models = new Map<string | null, GpuPage["models"][number]>();
  for (const { model = null, used, problem } of agents.flatMap(({ gpus = [] }) => gpus)) {
    const sum = ensure(models, model, () => ({ model, devices: 0, lent: 0, withdrawn: 0 }));
    sum.devices += 1;
    if (problem === undefined) sum.lent += used;
    else sum.withdrawn += 1;
  }
  return [...models.values()].sort((a, b) => b.devices - a.devices);
}

export function troublesOf(all: readonly Agent[]): Troubles {
  const rank = ({ state }: Agent): number => GRAVEST_FIRST.indexOf(state);
  const troubled = all
    .filter(({ state }) => state !== "active")
    .sort((a, b) => rank(a) - rank(b) || compare(a.name, b.name));
  const listed = troubled.slice(0, MAX_TROUBLES);
  return {
    agents: listed.map(({ name, state, reason }) => ({ name, state, reason })),
    total: troubled.length,
  };
}
