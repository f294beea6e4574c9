/**
 * KILL and RECONCILE. After a failover they may name a task that no agent has reported yet, so a
 * task is called unknown only once the agent that was named, or else every agent, has answered.
 */
import { track } from "../../actors/framework/driver.ts";
import type { Turn } from "../../actors/turn.ts";
import type { Update } from "../../protocol/slot.ts";
import type { TaskName } from "./messages.ts";
import type { MesosScheduler, MesosTask } from "./state.ts";
import { isTaskId } from "./task-info.ts";
import { moveTask, sendStatus, stateOf, statusOf, takeUpdate } from "./tasks.ts";

/** Further ones go unanswered, as Mesos allows, and the framework asks again. */
const MAX_QUESTIONS = 100_000;
/** An agent lists its started tasks when asked about any. With this first, an id is no task's. */
const PROBE = "/";

export function reportTask(turn: Turn, state: MesosScheduler, task: MesosTask): void {
  const told = task.statuses[task.acknowledged]?.state ?? stateOf(task);
  const status = statusOf(turn, task, { state: told, reason: "REASON_RECONCILIATION" });
  sendStatus(state, { ...status, executor_id: { value: task.id } });
}

/** `agents` are those that are not lost. */
export function lookUp(
  turn: Turn,
  state: MesosScheduler,
  names: readonly TaskName[],
  kills: boolean,
  agents: ReadonlySet<string>,
): void {
  for (const name of names) pose(turn, state, name, kills, agents);
  if (!names.some(({ task_id, agent_id }) => !agent_id && state.questions.has(task_id.value)))
    return;
  for (const agent of agents) {
    if (state.surveyed.has(agent)) continue;
    state.surveyed.add(agent);
    state.awaited.add(agent);
    askAgent(state, agent, PROBE + agent);
  }
}

function pose(
  turn: Turn,
  state: MesosScheduler,
  { task_id: { value: id }, agent_id }: TaskName,
  kills: boolean,
  agents: ReadonlySet<string>,
): void {
  const { questions } = state;
  const earlier = questions.get(id);
  if (earlier !== undefined) earlier.kills ||= kills;
  if (earlier !== undefined || (questions.size >= MAX_QUESTIONS && !state.tasks.has(id))) return;
  const agentId = agent_id?.value;
  questions.set(id, { agentId, kills });
  if (state.tasks.has(id) || !isTaskId(id)) return answer(turn, state, id);
  if (agentId === undefined) return;
  if (agents.has(agentId)) askAgent(state, agentId, id);
  else answer(turn, state, id);
}

function askAgent({ driver }: MesosScheduler, agent: string, id: string): void {
  track(driver, id, agent);
  driver.unreconciled.add(agent);
}

/** Every update comes through here, as it may answer a question. */
export function hearUpdate(
  turn: Turn,
  state: MesosScheduler,
  agentId: string | undefined,
  update: Update,
): void {
  const { task: id, state: told, reason } = update;
  if (id.startsWith(PROBE)) {
    state.awaited.delete(id.slice(PROBE.length));
    return;
  }
  const isUnknown = !state.tasks.has(id) && (told === "dropped" || reason === "agent-lost");
  if (!isUnknown) takeUpdate(turn, state, agentId, update);
  answer(turn, state, id);
}

/** At the end of a step, as an agent's answer to a probe comes before the rest of its list. */
export function answerSurveyed(turn: Turn, state: MesosScheduler): void {
  if (state.awaited.size > 0) return;
  for (const [id, { agentId }] of state.questions)
    if (agentId === undefined) answer(turn, state, id);
}

function answer(turn: Turn, state: MesosScheduler, id: string): void {
  const question = state.questions.get(id);
  if (question === undefined) return;
  state.questions.delete(id);
  const { agentId, kills } = question;
  const task = state.tasks.get(id);
  if (task === undefined) {
    const told = agentId === undefined ? "TASK_UNKNOWN" : "TASK_GONE";
    const verdict = {
      state: told,
      reason: "REASON_RECONCILIATION",
      message: "The task is unknown",
    };
    sendStatus(state, statusOf(turn, { id, agentId }, verdict));
  } else if (!kills) {
    reportTask(turn, state, task);
  } else if ((agentId ?? task.agentId) === task.agentId) {
    moveTask(turn, state, task, "kill");
  }
}
