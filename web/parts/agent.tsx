/** One agent: what it has, who has that, and what an admin can do with it. */
import type { VNode } from "preact";
import type { AgentDetail } from "../../src/gateway/dashboard/wire.ts";
import type { Agent } from "../../src/protocol/views.ts";
import { linkWith } from "../lib/address.ts";
import { useCluster } from "../lib/cluster.ts";
import {
  amounts,
  clock,
  duration,
  percent,
  quantity,
  resourcesOf,
  resourceTitle,
} from "../lib/format.ts";
import { useLive } from "../lib/live.ts";
import { Action, type Field } from "./action.tsx";
import { Facts, Loaded, Meter, Panel, State } from "./basics.tsx";
import { Devices, Tenants } from "./tenants.tsx";

const DEADLINE: Field = {
  ...{ name: "deadline", label: "Deadline", placeholder: "none" },
  hint: "Like 30m or 2h, from the drain's start. What still runs then is stopped, and queued again.",
};
const START: Field = {
  ...{ name: "at", label: "Begin at", isTime: true },
  hint: "Now, if this is left empty. Until then, only tasks that will end in time start there.",
};

export function AgentPanel({ name }: { name: string }): VNode {
  const live = useLive<AgentDetail>(`dashboard/agents/${encodeURIComponent(name)}`);
  const { admin, isReadOnly } = useCluster();
  return (
    <Panel title={name} tools={<a href={linkWith({ agent: null })}>Close</a>}>
      <Loaded live={live}>
        {(detail) => (
          <>
            <div class="padded tools spread">
              <State state={detail.agent.state} />
              {admin && !isReadOnly && <AgentActions {...detail.agent} />}
            </div>
            <Notices {...detail.agent} />
            <Tenants {...detail} />
            <Resources {...detail.agent} />
            {detail.agent.gpus && (
              <div class="padded">
                <Devices {...detail} />
              </div>
            )}
            <AgentFacts {...detail.agent} />
          </>
        )}
      </Loaded>
    </Panel>
  );
}

function Notices({ state, reason, drainAt, drainDeadlineAt }: Agent): VNode {
  return (
    <>
      {reason && <p class="notice problem">{reason}</p>}
      {drainAt && (
        <p class="notice">
          It drains at {clock(drainAt)}. Until then, only tasks that will end in time start here.
        </p>
      )}
      {(state === "draining" || drainAt) && (
        <p class="notice">
          {drainDeadlineAt
            ? `What still runs at ${clock(drainDeadlineAt)} is stopped, and queued again.`
            : "The drain has no deadline, so it waits for as long as tasks run."}
        </p>
      )}
    </>
  );
}

function Resources({ total, used }: Agent): VNode {
  return (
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
  );
}

function AgentFacts(agent: Agent): VNode {
  const { measured, version, executorVersion } = agent;
  const attributes = Object.entries(agent.attributes).filter(([key]) => key !== "name");
  const lanes = agent.lanes.map(
    ({ resources, maxDurationMs }) => `${amounts(resources)} for ${duration(maxDurationMs)}`,
  );
  return (
    <Facts
      facts={[
        ["Host", agent.host],
        ["Isolation", agent.isolation],
        ["Machine's CPUs", measured && `${percent(measured.cpus)} busy`],
        ["Machine's memory", measured && `${percent(measured.mem)} in use`],
        ["Version", version],
        ["Executor's version", executorVersion !== version && executorVersion],
        ["Attributes", attributes.map((pair) => pair.join("=")).join(", ")],
        ["Features", agent.features.join(", ")],
        ["Images", agent.images.join(", ")],
        ["Lanes", lanes.join("; ")],
      ]}
    />
  );
}

function AgentActions({ name, state, drainAt }: Agent): VNode {
  const path = `agents/${encodeURIComponent(name)}`;
  const isDrained = state === "draining" || state === "drained";
  return (
    <span class="tools">
      {(state === "active" || state === "unhealthy") && (
        <Action
          label="Drain"
          question={`Drain ${name}?`}
          path={`${path}/drain`}
          fields={[DEADLINE, START]}
        >
          No more tasks start on it, and its services move to other agents. Other tasks run to their
          end, unless you give a deadline.
        </Action>
      )}
      {state === "draining" && (
        <Action
          label="Set deadline"
          question={`Set a deadline for ${name}?`}
          path={`${path}/drain`}
          fields={[DEADLINE]}
        >
          The drain begins anew, with this deadline in place of any that it had.
        </Action>
      )}
      {(isDrained || state === "unhealthy" || drainAt) && (
        <Action label="Resume" question={`Resume ${name}?`} path={`${path}/resume`}>
          Tasks start on it again.
        </Action>
      )}
    </span>
  );
}
