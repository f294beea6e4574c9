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

type View = (picture: Picture) => object;

export function showTask(framework: MesosScheduler, task: MesosTask): object {
  const { name, id, agentId, resources, statuses } = task;
  const ids = {
    task_id: { value: id },
    framework_id: framework.info.id,
    agent_id: { value: agentId },
  };
  return { name, ...ids, state: stateOf(task), resources, statuses };
}

const getTasks: View = ({ frameworks, retired }) => ({
  tasks: frameworks.flatMap((one) => [...one.tasks.values()].map((task) => showTask(one, task))),
  completed_tasks: [...frameworks, ...retired].flatMap((one) =>
    one.completed.map((task) => showTask(one, task)),
  ),
});

const getFrameworks: View = ({ frameworks }) => ({
  frameworks: frameworks.map((one) => ({
    framework_info: one.info,
    ...linkOf(one),
    recovered: false,
  })),
});

const getAgents: View = ({ agents }) => ({
  agents: agents.map(({ id, host: hostname, total, used, attributes, state }) => {
    const resources = toResources(total);
    return {
      agent_info: { id: { value: id }, hostname, resources, attributes: toAttributes(attributes) },
      active: state === "active",
      version: VERSION,
      total_resources: resources,
      allocated_resources: toResources(used),
    };
  }),
});

export const getState: View = (picture) => ({
  get_tasks: getTasks(picture),
  get_executors: {},
  get_frameworks: getFrameworks(picture),
  get_agents: getAgents(picture),
});

/** By the call's type in lower case. */
export const OPERATOR_VIEWS = new Map<string, View>([
  ["get_health", () => ({ healthy: true })],
  ["get_version", () => ({ version_info: { version: VERSION } })],
  ["get_master", ({ masterInfo }) => ({ master_info: masterInfo })],
  ["get_tasks", getTasks],
  ["get_frameworks", getFrameworks],
  ["get_agents", getAgents],
  ["get_state", getState],
]);

function linkOf(framework: MesosScheduler): object {
  return { active: isConnected(framework), connected: isConnected(framework) };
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
    ...linkOf(framework),
    tasks: [...tasks.values()].map((task) => oldTask(framework, task)),
    completed_tasks: completed.map((task) => oldTask(framework, task)),
  };
}

const oldAgents: View = ({ agents }) => ({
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

const oldFrameworks: View = ({ frameworks, retired }) => ({
  frameworks: frameworks.map(oldFramework),
  completed_frameworks: retired.map(oldFramework),
});

const oldTasks: View = ({ frameworks, retired }) => ({
  tasks: [...frameworks, ...retired]
    .map(oldFramework)
    .flatMap((one) => [...one.tasks, ...one.completed_tasks]),
});

const oldState: View = (picture) => {
  const { id, pid, hostname } = picture.masterInfo;
  const master = {
    version: VERSION,
    id,
    pid,
    hostname,
    leader: pid,
    leader_info: picture.masterInfo,
  };
  const lists = { ...oldAgents(picture), ...oldFrameworks(picture) };
  return { ...master, activated_slaves: countActive(picture), flags: {}, ...lists };
};

const metrics: View = (picture) => {
  const shown: Record<string, number> = {
    "master/elected": 1,
    "master/slaves_active": countActive(picture),
    "master/frameworks_active": picture.frameworks.filter(isConnected).length,
  };
  for (const name of ["cpus", "mem", "gpus"]) {
    for (const of of ["total", "used"] as const)
      shown[`master/${name}_${of}`] = picture.agents.reduce(
        (sum, one) => sum + (one[of][name] ?? 0),
        0,
      );
  }
  return shown;
};

function countActive({ agents }: Picture): number {
  return agents.filter(({ state }) => state === "active").length;
}

/** By path, less any `/master`. */
export const OLD_VIEWS = new Map<string, View>([
  ["/state", oldState],
  ["/state.json", oldState],
  ["/slaves", oldAgents],
  ["/frameworks", oldFrameworks],
  ["/tasks", oldTasks],
  ["/metrics/snapshot", metrics],
]);
