/** How the agents fare, for `status` and metrics: one look at each, and an answer of bounded size. */
import { BATCH_ID } from "../../protocol/address.ts";
import { type Census, MAX_NAMED_AGENTS, type TroubledAgents } from "../../protocol/census.ts";
import type { Channel } from "../link/channel.ts";
import type { Agent, Lead } from "./lead.ts";

/** Agents state their own versions, so there may be any number. */
const MAX_VERSIONS = 50;

export function takeCensus(lead: Lead): Census {
  const none = (): TroubledAgents => ({ count: 0, named: [] });
  const [silent, unhealthy, filling] = [none(), none(), none()];
  const counts = { agent: new Map<string, number>(), executor: new Map<string, number>() };
  for (const agent of lead.agents.values()) {
    const { state, node, disk } = agent;
    if (state === "unreachable" || state === "lost") {
      // A machine that was drained is meant to be switched off.
      if (!agent.isDrained) note(silent, agent);
      continue;
    }
    if (state === "active" && node?.problem) note(unhealthy, agent, node.problem);
    if (disk) note(filling, agent, `${Math.floor(disk.freeBytes / 2 ** 20)} MiB free`);
    tally(counts.agent, agent.version);
    tally(counts.executor, agent.executorVersion);
  }
  const versions = (["agent", "executor"] as const).flatMap((service) =>
    Array.from(counts[service], ([version, count]) => ({ service, version, count })),
  );
  const masters = [...lead.registry.tokens].flatMap(([token, { master, isRevoked, isOnHold }]) =>
    master === undefined || isRevoked || isOnHold ? [] : { name: master, token },
  );
  return { silent, unhealthy, filling, versions, oldSchedulers: oldSchedulers(lead), masters };
}

function note(troubled: TroubledAgents, agent: Agent, detail?: string): void {
  troubled.count += 1;
  if (troubled.count <= MAX_NAMED_AGENTS)
    troubled.named.push({ name: agent.stored.info.name, detail });
}

function tally(counts: Map<string, number>, version: string | undefined): void {
  if (version === undefined) return;
  const count = counts.get(version);
  if (count !== undefined || counts.size < MAX_VERSIONS) counts.set(version, (count ?? 0) + 1);
}

function oldSchedulers({ frameworks }: Lead): Census["oldSchedulers"] {
  const batch = frameworks.get(BATCH_ID);
  if (batch === undefined) return [];
  const isOld = (channel: Channel | null): boolean =>
    channel?.otherRelease?.capabilities.includes("census") === false;
  return [batch.channel, ...Array.from(batch.standbys.values(), ({ channel }) => channel)]
    .filter(isOld)
    .map((channel) => ({ isActive: channel === batch.channel }));
}
