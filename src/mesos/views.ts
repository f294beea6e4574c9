/** The read-only views: the operator API's, and the older ones under /master. */

import { type Resource, rolesOf } from "../frameworks/mesos/messages.ts";
import { toAttributes, toResources } from "../frameworks/mesos/resources.ts";
import { isConnected, type MesosScheduler, type MesosTask } from "../frameworks/mesos/state.ts";
import { stateOf } from "../frameworks/mesos/tasks.ts";
import type * as view from "../protocol/views.ts";

/** The release whose API this follows. Clients parse it as dotted integers. */
export const VERSION = "1.11.0";

export interface Picture {
  readonly masterInfo: { readonly id: string; readonly pid: string; readonly hostname: string };
  readonly agents: readonly view.Agent[];
  readonly frameworks: readonly MesosScheduler[];
  readonly retired: readonly MesosScheduler[];
}

export function showTask(framework: MesosScheduler, task: MesosTask): object {
  const { name, id, agentId, resources, statuses } = task;
  const ids = {
    task_id: { value: id },
    framework_id: { value: framework.id },
    agent_id: { value: agentId },
  };
  return { name, ...ids, state: stateOf(task), resources, statuses };
}

/** By the call's type in lower case. */
export function operatorViews({
  masterInfo,
  agents,
  frameworks,
  retired,
}: Picture): Record<string, () => object> {
  const get_tasks = (): object => ({
    tasks: frameworks.flatMap((one) => [...one.tasks.values()].map((task) => showTask(one, task))),
    completed_tasks: [...frameworks, ...retired].flatMap((one) =>
      one.completed.map((task) => showTask(one, task)),
    ),
  });
  const get_frameworks = (): object => ({
    frameworks: frameworks.map((one) => {
      const active = isConnected(one);
      return { framework_info: one.info, active, connected: active, recovered: false };
    }),
  });
  const get_agents = (): object => ({
    agents: agents.map(({ id, host, total, used, attributes, state }) => ({
      agent_info: {
        id: { value: id },
        hostname: host,
        resources: toResources(total),
        attributes: toAttributes(attributes),
      },
      active: state === "active",
      version: VERSION,
      total_resources: toResources(total),
      allocated_resources: toResources(used),
    })),
  });
  return {
    get_health: () => ({ healthy: true }),
    get_version: () => ({ version_info: { version: VERSION } }),
    get_master: () => ({ master_info: masterInfo }),
    get_tasks,
    get_frameworks,
    get_agents,
    get_state: () => ({
      get_tasks: get_tasks(),
      get_executors: {},
      get_frameworks: get_frameworks(),
      get_agents: get_agents(),
    }),
  };
}

function oldResources(resources: readonly Resource[]): object {
  const pairs = resources.map(({ name, scalar, ranges }) => {
    const listed = ranges?.range.map(({ begin, end }) => `${begin}-${end}`);
    return [name, scalar?.value ?? `[${listed?.join(", ")}]`];
  });
  return { cpus: 0, mem: 0, disk: 0, gpus: 0, ...Object.fromEntries(pairs) };
}

function oldTask(framework: MesosScheduler, task: MesosTask): object {
  return {
    id: task.id,
    name: task.name,
    framework_id: framework.id,
    slave_id: task.agentId,
    state: stateOf(task),
    resources: oldResources(task.resources),
    statuses: task.statuses.map(({ state, timestamp }) => ({ state, timestamp })),
  };
}

function oldFramework(framework: MesosScheduler) {
  const { id, info, tasks, completed } = framework;
  return {
    id,
    name: info.name,
    user: info.user,
    role: info.role ?? "*",
    roles: rolesOf(info),
    failover_timeout: info.failover_timeout ?? 0,
    active: isConnected(framework),
    connected: isConnected(framework),
    tasks: [...tasks.values()].map((task) => oldTask(framework, task)),
    completed_tasks: completed.map((task) => oldTask(framework, task)),
  };
}

/** By path, less any `/master`. */
export function oldViews(picture: Picture): Record<string, () => object> {
  const { masterInfo, agents } = picture;
  const active = agents.filter(({ state }) => state === "active");
  const slaves = () => ({
    slaves: agents.map(({ id, host, total, used, attributes, state }) => ({
      id,
      hostname: host,
      resources: oldResources(toResources(total)),
      used_resources: oldResources(toResources(used)),
      attributes,
      active: state === "active",
      version: VERSION,
    })),
  });
  const frameworks = () => ({
    frameworks: picture.frameworks.map(oldFramework),
    completed_frameworks: picture.retired.map(oldFramework),
  });
  const sum = (of: "total" | "used", name: string): number =>
    agents.reduce((all, agent) => all + (agent[of][name] ?? 0), 0);
  const state = (): object => ({
    version: VERSION,
    ...{ id: masterInfo.id, pid: masterInfo.pid, hostname: masterInfo.hostname },
    ...{
      leader: masterInfo.pid,
      leader_info: masterInfo,
      activated_slaves: active.length,
      flags: {},
    },
    ...slaves(),
    ...frameworks(),
  });
  return {
    "/state": state,
    "/state.json": state,
    "/slaves": slaves,
    "/frameworks": frameworks,
    "/tasks": () => ({
      tasks: Object.values(frameworks())
        .flat()
        .flatMap((one) => [...one.tasks, ...one.completed_tasks]),
    }),
    "/metrics/snapshot": () => ({
      "master/elected": 1,
      "master/slaves_active": active.length,
      "master/frameworks_active": picture.frameworks.filter(isConnected).length,
      ...Object.fromEntries(
        ["cpus", "mem", "gpus"].flatMap((name) =>
          (["total", "used"] as const).map((of) => [`master/${name}_${of}`, sum(of, name)]),
        ),
      ),
    }),
  };
}
