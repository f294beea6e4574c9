import type { VNode } from "preact";
import type { AgentMap } from "../../src/gateway/dashboard/wire.ts";
import { useAddress, withQuery } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { number, resourcesOf, resourceTitle } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentPanel } from "../parts/agent.tsx";
import { AgentPicture } from "../parts/agent-map.tsx";
import { Choice, Empty, Loaded, PageHead, Panel } from "../parts/basics.tsx";
import { Filter, Select } from "../parts/filter.tsx";
import { TroubledAgents } from "../parts/troubles.tsx";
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
        <div>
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
          {(agentsByState.active ?? 0) < agents && <TroubledAgents />}
        </div>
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
