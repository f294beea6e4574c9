/** An active agent that says it cannot start tasks is unhealthy: it is not lent, and its tasks run on. */
import { setUsable } from "../../allocator/nodes.ts";
import { log, type Turn } from "../turn.ts";
import { type Agent, type Lead, tellAgent } from "./lead.ts";
import { rescindOn } from "./offers.ts";

const MAX_REASON_LENGTH = 500;

export function setLent(turn: Turn, lead: Lead, agent: Agent, isActive: boolean): void {
  const { node } = agent;
  rescindOn(turn, lead, agent);
  if (node !== null) setUsable(lead.allocator, node, isActive && node.problem === null);
}

export function setProblem(turn: Turn, lead: Lead, agent: Agent, problem: string | null): void {
  const { node } = agent;
  if (node === null || node.problem === problem) return;
  node.problem = problem?.slice(0, MAX_REASON_LENGTH) ?? null;
  if (problem === null) log(turn, "info", "an agent has recovered", { agent: node.name });
  else log(turn, "warn", "an agent is unhealthy", { agent: node.name, problem: node.problem });
  setLent(turn, lead, agent, agent.state === "active");
}

/** If it is not mended, the first task that cannot start there shows that, at no cost to the task. */
export function resumeUnhealthy(turn: Turn, lead: Lead, agent: Agent): void {
  if (!agent.node?.problem) return;
  setProblem(turn, lead, agent, null);
  tellAgent(lead, agent, { type: "resumed" });
}
