/** For `type: auto`: asks the agents' monitors about an application's connections, in rounds. */
import { type Address, APPS_ID, address } from "../../../protocol/address.ts";
import type { Observation } from "../../../protocol/applications.ts";
import { append } from "../../../protocol/collections.ts";
import { commit } from "../scheduler.ts";
import { attemptId, componentOf, instancesOf } from "../state/job.ts";
import { infer, observe, type Sample, supersedes } from "./inference.ts";
import type { Context } from "./instances.ts";
import type { Supervisor } from "./supervisor.ts";

const OBSERVE_MS = 2000;

/** The id of a request starts with its job's. */
export function hearFromMonitor({ notes }: Supervisor, id: string, result: unknown): void {
  const round = notes.get(Number.parseInt(id, 10))?.observations;
  if (round === undefined || !Array.isArray(result)) return;
  for (const observation of result as Observation[]) round.set(observation.task, observation);
}

/** Judges what the monitors have answered since the last round, and asks again as `from`. */
export function sampleTraffic({ turn, scheduler, job, notes }: Context, from: Address): void {
  const { traffic, observations, observeAtMs } = notes;
  const running = (job.application.type === "auto" ? instancesOf(job) : []).flatMap((instance) => {
    const { attempt, slot } = instance;
    const component = componentOf(job, instance).spec.name;
    return attempt && slot ? [{ task: attemptId(job, attempt), component, ...slot }] : [];
  });
  const isDue = observeAtMs === Infinity ? running.length > 0 : turn.nowMs >= observeAtMs;
  if (!isDue) return;
  notes.observeAtMs = running.length > 0 ? turn.nowMs + OBSERVE_MS : Infinity;
  const samples: Sample[] = [];
  const listeners = new Map<number, string>();
  const byAgent = new Map<string, string[]>();
  for (const { task, component, agent, ports } of running) {
    const connections = observations.get(task)?.connections;
    if (connections !== undefined) samples.push({ task, component, host: agent.host, connections });
    for (const port of Object.values(ports)) listeners.set(port, component);
    append(byAgent, agent.id, task);
  }
  const live = new Set(running.map(({ task }) => task));
  for (const task of traffic.tasks.keys()) if (!live.has(task)) traffic.tasks.delete(task);
  observe(traffic, samples, listeners, turn.nowMs);
  const inferred = infer(traffic);
  if (supersedes(inferred, job.application.inferred))
    commit(scheduler, { type: "inferred", job: job.id, at: turn.wallMs, inferred });
  observations.clear();
  for (const [agent, tasks] of byAgent) {
    const request = { type: "observe", framework: APPS_ID, tasks } as const;
    const frame = { type: "request", id: `${job.id} ${agent} ${turn.nowMs}`, request } as const;
    turn.effects.push({ type: "send", from, to: address("monitor", agent), frame });
  }
}
