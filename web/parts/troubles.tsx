import type { VNode } from "preact";
import type { Troubles } from "../../src/gateway/dashboard/wire.ts";
import { partOf } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentLink, Empty, Loaded, Panel, State } from "./basics.tsx";
import { type Column, Table } from "./table.tsx";

const COLUMNS: Column<Troubles["agents"][number]>[] = [
  { title: "Agent", look: "lead", cell: ({ name }) => <AgentLink agent={name} /> },
  { title: "State", look: "bare", cell: ({ state }) => <State state={state} /> },
  { title: "Reason", look: "grow bare", cell: ({ reason }) => reason ?? "–" },
];

export function TroubledAgents(): VNode {
  const live = useLive<Troubles>("dashboard/troubles", 2000);
  const part = live.data && partOf(live.data.agents.length, live.data.total);
  return (
    <Panel title="Agents that take no work" note={part && `${part}; allot agent list has all`}>
      <Loaded live={live}>
        {({ agents }) =>
          agents.length > 0 ? (
            <Table rows={agents} columns={COLUMNS} keyOf={({ name }) => name} />
          ) : (
            <Empty title="There are none." />
          )
        }
      </Loaded>
    </Panel>
  );
}
