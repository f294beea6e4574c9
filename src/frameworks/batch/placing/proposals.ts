/**
 * Jobs that come one after another are mostly offered the agent that the last one left. So such a
 * job is stored together with an attempt there, which the master takes if its pass agrees.
 */
import { propose } from "../../../actors/framework/actions.ts";
import type { Turn } from "../../../actors/turn.ts";
import type { Offer } from "../../../protocol/demand.ts";
import { fits } from "../../../protocol/resources.ts";
import { isEnding, type Update } from "../../../protocol/slot.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Component } from "../state/component.ts";
import type { Job, LiveAttempt } from "../state/job.ts";
import { demandFor, runnable, unlessEmpty } from "./demands.ts";
import { launchesOn } from "./launches.ts";

/** Later, the agent may be gone. Its attempt would then be in doubt if the proposal met a failover. */
const FORESEEN_FOR_MS = 1000;

/** One task, which any agent with room could run. */
function isPlain({ components: [first, second] }: Job): boolean {
  const { size, spec } = first as Component;
  if (second !== undefined || size !== 1 || spec.gang || spec.whole || spec.ports) return false;
  const constraints = unlessEmpty(spec.require) ?? unlessEmpty(spec.prefer) ?? spec.exclude;
  return constraints === undefined && !spec.resources.gpus && spec.imageDigest === undefined;
}

/** After news of an attempt. */
export function noteVacancy(
  { nowMs }: Turn,
  scheduler: Scheduler,
  { job, live, update }: { job: Job; live: LiveAttempt; update: Update },
): void {
  if (!isEnding(update)) return;
  const agent = job.agents[live.agent];
  const { resources } = (job.components[live.component] as Component).spec;
  const isRepeat = scheduler.vacancy?.agent.id === agent?.id;
  const untilMs = isRepeat ? nowMs + FORESEEN_FOR_MS : -Infinity;
  const hasExited = update.reason === "exit";
  scheduler.vacancy = agent && hasExited && isPlain(job) ? { agent, resources, untilMs } : null;
}

/** Launches a new job's task at once, if its offer can be foreseen. Call it before `syncJob`. */
export function proposeJob(turn: Turn, scheduler: Scheduler, job: Job): void {
  const { vacancy, driver, table } = scheduler;
  if (vacancy === null || turn.nowMs >= vacancy.untilMs) return;
  // Whatever waits goes first. And a master of another release might refuse the demand itself.
  const isFirst = driver.demands.size === 0 && scheduler.unstated.length === 0;
  if (!isFirst || driver.state !== "active" || driver.dialer.channel?.otherRelease !== null) return;
  // A job that waits for this one's start would take the attempt for it.
  if (job.attempts > 0 || !isPlain(job) || table.dependents.has(job.id)) return;
  const { agent, resources } = vacancy;
  const { spec } = job.components[0] as Component;
  if (!fits(spec.resources, resources) || runnable(scheduler, job, 0) === 0) return;

  vacancy.untilMs = -Infinity;
  const demand = demandFor(turn, scheduler, job, 0);
  const foreseen: Offer = {
    id: "",
    demand: demand.id,
    agent: agent.name,
    agentId: agent.id,
    host: agent.host,
    attributes: {},
    resources: spec.resources,
  };
  const [launch] = launchesOn(turn, scheduler, job, 0, [foreseen]);
  const task = launch?.slots[0]?.task;
  if (task) propose(driver, { demand, agent: agent.id, program: launch.program, task });
}
