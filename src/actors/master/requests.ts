/** Answers gateways. */

import { explain } from "../../allocator/explain.ts";
import { borrowedBy } from "../../allocator/loans/borrowers.ts";
import { waitingTasks } from "../../allocator/state.ts";
import { BUILT_IN_FRAMEWORKS } from "../../protocol/address.ts";
import { freeGpus } from "../../protocol/gpu-room.ts";
import { gpusOf } from "../../protocol/gpus.ts";
import {
  type Answer,
  type MasterRequest,
  type RequestOf,
  refusal,
} from "../../protocol/requests.ts";
import { add, NONE, SCALE, toQuantities } from "../../protocol/resources.ts";
import type { TokenChange } from "../../protocol/tokens.ts";
import type * as view from "../../protocol/views.ts";
import type { Turn } from "../turn.ts";
import { agentsAfter, moveAgent, removeAgent, setDrain } from "./agents.ts";
import { takeCensus } from "./census.ts";
import { showDrain } from "./drains.ts";
import { listFrameworkTasks } from "./framework-tasks.ts";
import { moveFramework } from "./frameworks.ts";
import { resumeUnhealthy } from "./health.ts";
import { addImage, imagesOn, removeImage, showImage, vouchForImage } from "./images.ts";
import type { Agent, Framework, Lead } from "./lead.ts";
import { shownState, showOverview, showStatus } from "./overview.ts";
import { isExecutorBusy } from "./relay.ts";
import {
  removeRole,
  roleNames,
  setRole,
  setRoleDefaults,
  showResources,
  showRole,
  showRoleDefaults,
} from "./roles.ts";
import { showTenants } from "./tenants.ts";
import { changeTokens, isTokenChange, isTokenRead, readTokens } from "./tokens.ts";

const CHANGES = [
  "setRole",
  "setRoleDefaults",
  "removeRole",
  "drainAgent",
  "resumeAgent",
  "removeAgent",
  "removeFramework",
  "addImage",
  "removeImage",
] as const;
type Change = Extract<MasterRequest, { type: (typeof CHANGES)[number] }> | TokenChange;

export function isChange(request: MasterRequest): request is Change {
  return CHANGES.includes(request.type as (typeof CHANGES)[number]) || isTokenChange(request);
}

export function change(turn: Turn, lead: Lead, request: Change): Answer<unknown> {
  if (lead.stall !== null) return refusal("full", `the registry cannot be written: ${lead.stall}`);
  if (isTokenChange(request)) return changeTokens(turn, lead, request);
  if (request.type === "setRole") return setRole(turn, lead, request.name, request.change);
  if (request.type === "setRoleDefaults") return setRoleDefaults(turn, lead, request.change);
  if (request.type === "removeRole") return removeRole(turn, lead, request.name);
  if (request.type === "addImage") return addImage(turn, lead, request);
  if (request.type === "removeImage") return removeImage(turn, lead, request);
  if (request.type !== "removeFramework") return changeAgent(turn, lead, request);
  const { id } = request;
  const framework = lead.frameworks.get(id);
  if (framework === undefined) return refusal("not-found", `there is no framework ${id}`);
  if (BUILT_IN_FRAMEWORKS.includes(id)) return refusal("conflict", `framework ${id} is built in`);
  moveFramework(turn, lead, framework, "teardown");
  return { result: { id } };
}

function changeAgent(
  turn: Turn,
  lead: Lead,
  request: RequestOf<"drainAgent" | "resumeAgent" | "removeAgent">,
): Answer<unknown> {
  const { name } = request;
  const agent = lead.agentsByName.get(name);
  if (agent === undefined)
    return refusal("not-found", `no agent is named ${name}: see \`allot agent list\``);
  if (request.type === "removeAgent") {
    if (agent.slots.size > 0 && !lead.unreachable.has(agent)) {
      return refusal(
        "conflict",
        `agent ${name} is running tasks: drain it first, with \`allot agent drain\``,
      );
    }
    if (isExecutorBusy(turn, lead, agent)) {
      return refusal(
        "conflict",
        `the executor of agent ${name} is running tasks: start the agent again, or cancel them`,
      );
    }
    removeAgent(turn, lead, agent);
    return { result: { name } };
  }
  if (request.type === "resumeAgent") {
    setDrain(turn, lead, agent, { drain: null });
    resumeUnhealthy(turn, lead, agent);
    moveAgent(turn, lead, agent, "resume");
  } else if (request.at === undefined || request.at <= turn.wallMs) {
    setDrain(turn, lead, agent, { drain: { deadlineMs: request.deadlineMs } });
    moveAgent(turn, lead, agent, "drain");
  } else if (agent.isDrained) {
    const remedy = `to let it work until then, run \`allot agent resume ${name}\` first`;
    return refusal("conflict", `agent ${name} is out of use already: ${remedy}`);
  } else {
    const plannedDrain = { at: request.at, deadlineMs: request.deadlineMs };
    setDrain(turn, lead, agent, { drain: null, plannedDrain });
    moveAgent(turn, lead, agent, "tick");
  }
  return { result: showAgent(turn, lead, agent) };
}

export function read(turn: Turn, lead: Lead, request: Exclude<MasterRequest, Change>): unknown {
  if (isTokenRead(request)) return readTokens(turn, lead, request);
  switch (request.type) {
    case "status":
      return showStatus(lead);
    case "overview":
      return showOverview(lead, turn.nowMs);
    case "census":
      return takeCensus(lead);
    case "listAgents":
      return agentsAfter(lead, request.after, request.limit).map((agent) =>
        showAgent(turn, lead, agent),
      );
    case "listTenants":
      return request.agents
        .flatMap((name) => lead.agentsByName.get(name) ?? [])
        .map((one) => ({
          agent: showAgent(turn, lead, one),
          ...showTenants(lead, one, turn.nowMs),
        }));
    case "listRoles":
      return roleNames(lead).map((name) => showRole(lead, name));
    case "showRoleDefaults":
      return showRoleDefaults(lead);
    case "vouchForImage":
      return vouchForImage(lead, request);
    case "listFrameworks":
      return [...lead.frameworks.values()].map((framework) => showFramework(lead, framework));
    case "listFrameworkTasks":
      return listFrameworkTasks(lead, request);
    case "listImages":
      return [...lead.registry.images].map(([name, stored]) => showImage(lead, name, stored));
    case "explain":
      return explain(
        lead.allocator,
        request.framework,
        request.demands,
        turn.nowMs,
        request.advises,
      );
  }
}

function showAgent(turn: Turn, lead: Lead, agent: Agent): view.Agent {
  const {
    id,
    node,
    stored: { info },
  } = agent;
  return {
    id,
    name: info.name,
    state: shownState(agent),
    ...(node?.problem && { reason: node.problem }),
    ...showDrain(turn, agent),
    version: agent.version,
    executorVersion: agent.executorVersion,
    host: info.host,
    isolation: info.isolation,
    ifCutOff: lead.registry.agents.get(id)?.isGuarded ? "freezes" : "runs-on",
    total: showResources(info.resources),
    used: showResources(node ? add(node.used, borrowedBy(node.grants)) : NONE, info.resources),
    gpus: showGpus(agent),
    attributes: { ...info.attributes, name: info.name },
    images: imagesOn(lead, node),
    measured: node?.load ?? null,
    features: info.features ?? [],
    lanes: info.lanes.map((lane) => ({ ...lane, resources: toQuantities(lane.resources) })),
  };
}

function showGpus({ slots, stored }: Agent): view.Agent["gpus"] {
  const gpus = gpusOf(stored.info);
  if (gpus.length === 0) return undefined;
  const lent = [...slots.values()].flatMap(({ slot }) => slot ?? []);
  const free = freeGpus(
    gpus.map(() => ({})),
    lent,
  );
  return gpus.map((gpu, at) => ({ ...gpu, used: (SCALE - (free[at] as number)) / SCALE }));
}

function showFramework(
  { allocator }: Lead,
  { id, stored, state, standbys }: Framework,
): view.Framework {
  let used = borrowedBy(allocator.borrowers, ({ share }) => share.framework === id);
  let waiting = 0;
  for (const role of allocator.roles.values()) used = add(used, role.shares.get(id)?.used ?? NONE);
  for (const queued of allocator.demands.get(id)?.values() ?? []) {
    if (!queued.demand.openEnded && !queued.borrower) waiting += waitingTasks(queued);
  }
  return {
    id,
    name: stored.name,
    state,
    standbys: standbys.size,
    used: showResources(used),
    waiting,
  };
}
