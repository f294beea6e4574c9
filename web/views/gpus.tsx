import type { VNode } from "preact";
import type { GpuPage } from "../../src/gateway/dashboard/wire.ts";
import { useAddress, withQuery } from "../lib/address.ts";
import { counted, number } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentLink, Empty, Loaded, Meter, PageHead, Panel, State } from "../parts/basics.tsx";
import { Filter } from "../parts/filter.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { Devices } from "../parts/tenants.tsx";

const MODEL_COLUMNS: Column<GpuPage["models"][number]>[] = [
  { title: "Model", look: "lead", cell: ({ model }) => model ?? "Not known" },
  { title: "Use", look: "grow bare", cell: (it) => <Meter part={it.lent / it.devices} /> },
  { title: "Devices", look: "number", cell: ({ devices }) => number(devices) },
  { title: "Lent", look: "number", cell: ({ lent }) => number(lent) },
  { title: "Withdrawn", look: "number", cell: ({ withdrawn }) => withdrawn || "–" },
];

export function GpusView(): VNode {
  const { q: text, cursor } = useAddress().params;
  const live = useLive<GpuPage>(withQuery("dashboard/gpus", { text, cursor }), 2000);
  return (
    <>
      <PageHead title="GPUs">
        <Filter param="q" label="Agent or model" />
      </PageHead>
      <Loaded live={live}>
        {({ models, agents, total, cursor: next }) =>
          models.length === 0 ? (
            <Empty title="No agent has a GPU." />
          ) : (
            <>
              <Panel title="Models">
                <Table rows={models} columns={MODEL_COLUMNS} keyOf={({ model }) => model ?? ""} />
              </Panel>
              <Panel
                title="Devices"
                note={`on ${agents.length < total ? `${number(agents.length)} of ` : ""}${counted(total, "agent")}`}
              >
                {agents.map((one) => (
                  <section key={one.agent.name} class="padded" aria-label={one.agent.name}>
                    <h3 class="tools">
                      <AgentLink agent={one.agent.name} />
                      {one.agent.state !== "active" && <State state={one.agent.state} />}
                    </h3>
                    <Devices {...one} />
                  </section>
                ))}
                {total === 0 && <Empty title="No agent or model matches." />}
                <Pager cursor={cursor} next={next} words={["First", "Next"]} />
              </Panel>
            </>
          )
        }
      </Loaded>
    </>
  );
}
