import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import type { Health, Member } from "../../src/api/health.ts";
import { number } from "../lib/format.ts";
import { Loaded, PageHead, Panel, State } from "../parts/basics.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { TroubledAgents } from "../parts/troubles.tsx";
import { HealthContext, Warnings } from "../parts/warnings.tsx";

const MEMBER_COLUMNS: Column<Member & { kind: string }>[] = [
  { title: "Name", look: "lead", cell: ({ name }) => name },
  { title: "Service", look: "bare", cell: ({ kind }) => kind },
  { title: "State", look: "bare", cell: ({ state }) => <State state={state} /> },
  { title: "Host", cell: ({ host }) => host ?? "–" },
  { title: "Version", cell: ({ version }) => version ?? "–" },
];

const VERSION_COLUMNS: Column<Health["versions"][number]>[] = [
  { title: "Service", look: "lead", cell: ({ service }) => service },
  { title: "Version", cell: ({ version }) => version },
  { title: "Running", look: "number", cell: ({ count }) => number(count) },
];

function membersOf({ masters, schedulers, replicas }: Health) {
  const kinds = { master: masters, scheduler: schedulers, "NATS server": replicas };
  return Object.entries(kinds).flatMap(([kind, all]) => all.map((one) => ({ ...one, kind })));
}

export function HealthView(): VNode {
  return (
    <>
      <PageHead title="Health" />
      <Warnings />
      <Loaded live={useContext(HealthContext)}>
        {(health) => (
          <div class="columns">
            <Panel title="Services" note={health.warnings.length === 0 && "no warnings"}>
              <Table rows={membersOf(health)} columns={MEMBER_COLUMNS} keyOf={(_, at) => at} />
            </Panel>
            <Panel title="Versions">
              <Table rows={health.versions} columns={VERSION_COLUMNS} keyOf={(_, at) => at} />
            </Panel>
          </div>
        )}
      </Loaded>
      <TroubledAgents />
    </>
  );
}
