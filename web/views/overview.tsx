import type { ComponentChildren, VNode } from "preact";
import type { AgentMap } from "../../src/gateway/dashboard/wire.ts";
import type { JobPage } from "../../src/protocol/views.ts";
import { linkTo } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import { counted, number, quantity, resourcesOf, resourceTitle } from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { AgentPicture } from "../parts/agent-map.tsx";
import { Empty, Loaded, Meter, Panel, useTitle } from "../parts/basics.tsx";
import { JobTable, NoJobsYet, useJobCounts } from "../parts/job-table.tsx";
import { Shares } from "../parts/shares.tsx";
import { UsePanel } from "../parts/use.tsx";
import { Warnings } from "../parts/warnings.tsx";

const MAX_ROLES = 6;
const MAX_JOBS = 8;

export function OverviewView(): VNode {
  const { roles } = useCluster();
  const jobs = useLive<JobPage>(`dashboard/jobs?limit=${MAX_JOBS}`);
  const map = useLive<AgentMap>("dashboard/agents", 2000);
  useTitle("Overview");
  return (
    <>
      <h1 class="unseen">Overview</h1>
      <Warnings />
      <Figures />
      <div class="columns">
        <UsePanel />
        <Panel title="Shares" tools={<a href={linkTo("sharing")}>All roles</a>}>
          <Shares roles={roles} limit={MAX_ROLES} />
        </Panel>
        <Panel title="Newest jobs" tools={<a href={linkTo("jobs")}>All jobs</a>}>
          <Loaded live={jobs}>
            {({ jobs }) => (jobs.length > 0 ? <JobTable jobs={jobs} isBrief /> : <NoJobsYet />)}
          </Loaded>
        </Panel>
        <Panel title="Agents" note="CPUs in use" tools={<a href={linkTo("agents")}>Map</a>}>
          <Loaded live={map}>
            {(data) =>
              data.groups.length > 0 ? (
                <AgentPicture map={data} show="cpus" fitHeight={270} />
              ) : (
                <Empty title="No agent has joined." />
              )
            }
          </Loaded>
        </Panel>
      </div>
    </>
  );
}

interface FigureProps {
  title: string;
  value: string;
  of?: string;
  link: string;
  children?: ComponentChildren;
}

function Figure({ title, value, of, link, children }: FigureProps): VNode {
  return (
    <a class="figure" href={link}>
      <span class="note">{title}</span>
      <span>
        <strong>{value}</strong> <span class="note">{of}</span>
      </span>
      <span class="note">{children}</span>
    </a>
  );
}

function Figures(): VNode {
  const { total, used, agents, readyAgents, agentsByState, roles, holds, offerCount } =
    useCluster();
  const counts = useJobCounts();
  const waiting = roles.reduce((sum, role) => sum + role.waiting, 0);
  const troubles = Object.entries(agentsByState).filter(([state]) => state !== "active");
  return (
    <div class="panel figures">
      {resourcesOf(total).map((name) => (
        <Figure
          key={name}
          title={resourceTitle(name)}
          value={quantity(name, used[name] ?? 0)}
          of={`of ${quantity(name, total[name] ?? 0)}`}
          link={linkTo("agents", { show: name })}
        >
          <Meter part={(used[name] ?? 0) / (total[name] ?? 0)} />
        </Figure>
      ))}
      <Figure
        title="Agents ready"
        value={number(readyAgents)}
        of={`of ${number(agents)}`}
        link={linkTo("agents")}
      >
        {troubles.map(([state, count]) => `${number(count)} ${state}`).join(", ") ||
          (agents > 0 ? "all active" : "none has joined")}
      </Figure>
      <Figure
        title="Jobs running"
        value={counts ? number(counts.running) : "–"}
        link={linkTo("jobs", { state: "running" })}
      >
        {counts && `${number(counts.pending)} pending`}
      </Figure>
      <Figure title="Tasks waiting" value={number(waiting)} link={linkTo("sharing")}>
        {counted(holds.length, "hold")}, {counted(offerCount, "offer")}
      </Figure>
    </div>
  );
}
