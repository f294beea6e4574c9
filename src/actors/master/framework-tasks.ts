/**
 * What the leader knows of the tasks of users' frameworks, which keep no record that it could ask.
 * Those that run are its slots. Those that have ended it remembers, until it stands down.
 */
import { grantsOf } from "../../allocator/share-grants.ts";
import { BUILT_IN_FRAMEWORKS } from "../../protocol/address.ts";
import { keepNewest } from "../../protocol/collections.ts";
import type { FrameworkTask } from "../../protocol/framework-tasks.ts";
import type { RequestOf } from "../../protocol/requests.ts";
import { NONE, toQuantities } from "../../protocol/resources.ts";
import { isEnding, keyOf, PUBLIC_STATES, type Slot, type Update } from "../../protocol/slot.ts";
import { isoTime } from "../../protocol/time.ts";
import type { Agent, Lead, SeenTask } from "./lead.ts";

const MAX_SEEN_FRAMEWORKS = 200;
const MAX_SEEN_TASKS = 1000;
const MAX_MESSAGE_LENGTH = 200;
const NO_PORTS: number[] = [];

function sighting(
  { id, stored: { info } }: Agent,
  slot: Slot | null | undefined,
  update: Update,
): SeenTask {
  const { ports = NO_PORTS, resources = NONE } = slot ?? {};
  return { agentId: id, agent: info.name, host: info.host, ports, resources, update };
}

/** Notes an agent's updates on their way, and adds where each task is: a successor cannot know. */
export function passUpdates(
  lead: Lead,
  agent: Agent,
  framework: string,
  updates: Update[],
): Update[] {
  if (BUILT_IN_FRAMEWORKS.includes(framework)) return updates;
  const seen = lead.seenTasks.get(framework) ?? new Map<string, SeenTask>();
  const placed = updates.map((update) => {
    const slot = agent.slots.get(keyOf(framework, update.task))?.slot;
    const message = update.message?.slice(0, MAX_MESSAGE_LENGTH);
    const kept = message === update.message ? update : { ...update, message };
    const before = slot ? undefined : seen.get(update.task);
    const task = before ? { ...before, update: kept } : sighting(agent, slot, kept);
    const { host, ports } = task;
    if (update.state !== "dropped") {
      seen.delete(update.task);
      seen.set(update.task, task);
    }
    return Object.assign({}, update, { place: { agent: task.agent, host, ports } });
  });
  // The model checker would tell states apart by this, though it decides nothing.
  if (lead.config.link.heartbeatMs === Infinity) return placed;
  keepNewest(seen, MAX_SEEN_TASKS);
  lead.seenTasks.delete(framework);
  lead.seenTasks.set(framework, seen);
  keepNewest(lead.seenTasks, MAX_SEEN_FRAMEWORKS);
  return placed;
}

export function listFrameworkTasks(
  lead: Lead,
  { framework, only, after = "", limit }: RequestOf<"listFrameworkTasks">,
): FrameworkTask[] {
  const seen = lead.seenTasks.get(framework) ?? new Map<string, SeenTask>();
  const tasks = new Map<string, SeenTask>();
  // One that has neither a slot nor an outcome went with its agent, or with its framework.
  const gone = lead.frameworks.has(framework)
    ? ({ state: "lost", reason: "agent-lost" } as const)
    : ({ state: "cancelled", reason: "framework-removed" } as const);
  for (const [id, task] of seen)
    tasks.set(id, isEnding(task.update) ? task : { ...task, update: { ...task.update, ...gone } });
  for (const role of lead.allocator.roles.values()) {
    const share = role.shares.get(framework);
    for (const { slot, node } of share === undefined ? [] : grantsOf(share)) {
      const agent = lead.agents.get(node.id);
      if (slot === null || agent === undefined) continue;
      const id = slot.key.slice(keyOf(framework, "").length);
      const update = seen.get(id)?.update ?? {
        task: id,
        state: slot.suspended ? "suspended" : "running",
      };
      tasks.set(id, sighting(agent, slot, update));
    }
  }
  const ids = (only ?? [...tasks.keys()]).filter((id) => id > after && tasks.has(id)).sort();
  return ids.slice(0, limit).map((id) => showTask(tasks.get(id) as SeenTask));
}

function showTask({ update, resources, ...where }: SeenTask): FrameworkTask {
  const {
    task,
    state,
    exitCode = null,
    reason = null,
    message = null,
    startedAt,
    endedAt,
  } = update;
  return {
    ...{ id: task, state: PUBLIC_STATES[state], executor: null, ...where },
    ...{ resources: toQuantities(resources), exitCode, reason, message },
    startedAt: startedAt === undefined ? null : isoTime(startedAt),
    endedAt: endedAt === undefined ? null : isoTime(endedAt),
  };
}
