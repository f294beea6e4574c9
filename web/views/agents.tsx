import type { VNode } from "preact";
import type { AgentMap } from "../../src/gateway/dashboard/wire.ts";
import type { Agent } from "../../src/protocol/views.ts";
import { linkWith, useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import {
  amounts,
  duration,
  number,
  percent,
  quantity,
  resourcesOf,
  resourceTitle,
} from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Action } from "../parts/action.tsx";
import { AgentPicture } from "../parts/agent-map.tsx";
import { Choice, Empty, Facts, Loaded, Meter, PageHead, Panel, State } from "../parts/basics.tsx";
import { Filter, Select } from "../parts/filter.tsx";
import { TimelinePanel } from "./timeline.tsx";

const MAP_HEIGHT = 620;

export function AgentsView(): VNode {
  const { params } = useAddress();
  const { total, agents, agentsByState } = useCluster();
  const shows = resourcesOf(total).map((name) => [name, resourceTitle(name)] as const);
  const options = [...shows, ["load", "Measured load"] as const];
  const show = options.find(([name]) => name === params.show)?.[0] ?? "cpus";
  const query = { show, by: params.by, name: params.q };
  const live = useLive<AgentMap>(withQuery("dashboard/agents", query), 2000);
  const attributes = live.data?.attributes ?? [];
  const states = Object.entries(agentsByState).map(([state, count]) => `${number(count)} ${state}`);
  return (
    <>
      <PageHead title="Agents">
        {attributes.length > 0 && (
          <Select param="by" label="Group by" none="No grouping" options={attributes} />
        )}
        <Filter param="q" label="Name" />
      </PageHead>
      <div class={params.agent === undefined ? undefined : "columns with-detail"}>
        <Panel
          title="Map"
          note={states.join(", ")}
          tools={<Choice label="Fill by" param="show" value={show} options={options} />}
        >
          <Loaded live={live}>
            {(map) => {
              if (map.groups.length > 0) {
                return (
                  <AgentPicture map={map} show={show} fitHeight={MAP_HEIGHT} params={params} />
                );
              }
              if (agents > 0) return <Empty title="No agent matches." />;
              return (
                <Empty title="No agent has joined.">
                  Start one with <code>allot agent start</code>.
                </Empty>
              );
            }}
          </Loaded>
        </Panel>
        {params.agent !== undefined && (
          <div key={params.agent}>
            <AgentPanel name={params.agent} />
            <TimelinePanel agent={params.agent} />
          </div>
        )}
      </div>
    </>
  );
}

function AgentPanel({ name }: { name: string }): VNode {
  const live = useLive<Agent>(`dashboard/agents/${encodeURIComponent(name)}`);
  return (
    <Panel title={name} tools={<a href={linkWith({ agent: null })}>Close</a>}>
      <Loaded live={live}>{(agent) => <AgentFacts agent={agent} />}</Loaded>
    </Panel>
  );
}

function AgentFacts({ agent }: { agent: Agent }): VNode {
  const { total, used, measured, lanes } = agent;
  const attributes = Object.entries(agent.attributes).filter(([key]) => key !== "name");
  return (
    <>
      <div class="padded tools spread">
        <State state={agent.state} />
        {useCluster().admin && <AgentAction agent={agent} />}
      </div>
      <ul class="shares">
        {resourcesOf(total).map((name) => (
          <li key={name}>
            <span>{resourceTitle(name)}</span>
            <span />
            <span>
              {quantity(name, used[name] ?? 0)}{" "}
              <span class="note">of {quantity(name, total[name] ?? 0)}</span>
            </span>
            <Meter part={(used[name] ?? 0) / (total[name] ?? 0)} />
          </li>
        ))}
      </ul>
      <Facts
        facts={[
          ["Host", agent.host],
          ["Isolation", agent.isolation],
          ["Machine's CPUs", measured && `${percent(measured.cpus)} busy`],
          ["Machine's memory", measured && `${percent(measured.mem)} in use`],
          ["Attributes", attributes.map((pair) => pair.join("=")).join(", ")],
          ["Features", agent.features.join(", ")],
          ["Images", agent.images.join(", ")],
          [
            "Lanes",
            lanes
              .map((it) => `${amounts(it.resources)} for ${duration(it.maxDurationMs)}`)
              .join("; "),
          ],
        ]}
      />
    </>
  );
}

function AgentAction({ agent: { name, state } }: { agent: Agent }): VNode | null {
  const path = `agents/${encodeURIComponent(name)}`;
  if (state === "active") {
    return (
      <Action label="Drain" question={`Drain ${name}?`} path={`${path}/drain`}>
        Its tasks run to their end, and no more start on it.
      </Action>
    );
  }
  if (!["draining", "drained", "unhealthy"].includes(state)) return null;
  return (
    <Action label="Resume" question={`Resume ${name}?`} path={`${path}/resume`}>
      Tasks start on it again.
    </Action>
  );
}
