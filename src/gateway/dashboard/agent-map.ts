import { append } from "../../protocol/collections.ts";
import type { Agent } from "../../protocol/views.ts";
import type { AgentMap, MappedAgent } from "./wire.ts";

const MAX_GROUPS = 200;

/** As people count: agent-2 comes before agent-10. */
let collator: Intl.Collator | undefined;
export function compare(a: string, b: string): number {
  collator ??= new Intl.Collator("en", { numeric: true });
  return collator.compare(a, b);
}

interface MapQuery {
  /** A resource, or `load` for the percentage of the machine's CPUs that is really busy. */
  readonly show: string;
  readonly by?: string | undefined;
  readonly name?: string | undefined;
}

export function mapAgents(all: readonly Agent[], { show, by, name = "" }: MapQuery): AgentMap {
  const attributes = attributesToGroupBy(all);
  const key = attributes.find((attribute) => attribute === by);
  const part = name.toLowerCase();
  const groups = new Map<string | null, MappedAgent[]>();
  for (const agent of all) {
    if (!agent.name.toLowerCase().includes(part)) continue;
    const value = key === undefined ? null : (agent.attributes[key] ?? null);
    append(groups, value, [agent.name, agent.state, ...measure(agent, show)]);
  }
  return {
    attributes,
    groups: [...groups]
      .sort(([a], [b]) => Number(a === null) - Number(b === null) || compare(a ?? "", b ?? ""))
      .map(([name, agents]) => ({ name, agents: agents.sort(([a], [b]) => compare(a, b)) })),
  };
}

function measure({ used, total, measured }: Agent, show: string): [used: number, total: number] {
  if (show !== "load") return [used[show] ?? 0, total[show] ?? 0];
  return measured ? [Math.round(measured.cpus * 100), 100] : [0, 0];
}

function attributesToGroupBy(agents: readonly Agent[]): string[] {
  const values = new Map<string, Set<string>>();
  for (const { attributes } of agents) {
    for (const [key, value] of Object.entries(attributes)) {
      if (key !== "name") values.set(key, (values.get(key) ?? new Set<string>()).add(value));
    }
  }
  return [...values].flatMap(([key, { size }]) => (size <= MAX_GROUPS ? key : [])).sort();
}
