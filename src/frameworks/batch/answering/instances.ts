/** For `why`: what holds up an application's instances, and its rollout. */

import { formatDuration } from "../../../protocol/time.ts";
import type * as view from "../../../protocol/views.ts";
import { describeEnd } from "../applications/attempts.ts";
import { restartAfterMs } from "../applications/clocks.ts";
import { awaitedByNext, findOnTrial } from "../applications/rollout.ts";
import { onDrainedAgents } from "../applications/successors.ts";
import type { Scheduler } from "../scheduler.ts";
import { type Instance, isUnderWay, withSuccessor } from "../state/application.ts";
import type { AppComponent } from "../state/component.ts";
import { awaitedBy } from "../state/dependencies.ts";
import { nameOfInstance, specOfInstance } from "../state/instances.ts";
import type { AppJob } from "../state/job.ts";
import { latestRows, positionOf } from "../state/results.ts";
import { pauseAfter } from "../state/setbacks.ts";
import { policyOf } from "../state/versions.ts";
import { homeOf } from "../state/volumes.ts";

/** Names the first instance that is held up in each way. */
export function reasonsOfInstances(
  { table, supervisor: { driver } }: Scheduler,
  job: AppJob,
  component: AppComponent,
): view.Reason[] {
  const { spec, replicas } = component;
  const instances = withSuccessor(replicas.instances, replicas);
  const reasons: view.Reason[] = [];
  const say = (code: string, one: Instance, rest: string): unknown =>
    reasons.push({ code, message: `${nameOfInstance(job, one)} ${rest}` });
  const waiting = instances.find(({ state }) => state === "waiting");
  const awaited = waiting && awaitedBy(job, component, specOfInstance(job, waiting));
  for (const { name, until } of awaited?.otherwise ?? [])
    reasons.push({
      code: "dependency",
      message: `component ${spec.name} waits for ${name} to ${until}`,
    });
  const starting = instances.find(
    ({ state, startedAt }) => state === "starting" && startedAt !== null,
  );
  if (starting) say("not-ready", starting, "runs, and has not passed its ready check");
  const unready = instances.find(({ state }) => state === "unready" || state === "restarting");
  if (unready) {
    const then = spec.service
      ? `, and is restarted after ${formatDuration(restartAfterMs(spec))} of that`
      : "";
    say("not-ready", unready, `fails its ready check, so it gets no calls${then}`);
  }
  const failed = instances.find(({ state }) => state === "backingOff");
  if (failed) {
    const position = positionOf(failed.component, failed.ordinal);
    const [, , , , , , reason, exitCode] =
      latestRows(job.results, position, position).get(position) ?? [];
    const pause = `${pauseAfter(failed.crashes) / 1000} s`;
    say(
      "back-off",
      failed,
      `ended (${describeEnd(reason, exitCode)}), and starts again after ${pause}`,
    );
  }
  const away = instances.find((one) => one.state === "unplaced" && homeOf(table.volumes, job, one));
  if (away)
    say(
      "volume",
      away,
      `waits for agent ${homeOf(table.volumes, job, away)}, which has its volume`,
    );
  const [drained] = onDrainedAgents({ driver, job }, component);
  if (drained) {
    const how = specOfInstance(job, drained).volumes
      ? "stays until the deadline, as its volume is there"
      : replicas.successor?.slot === null
        ? "moves once another agent has room"
        : "moves in its turn, with another instance ready";
    say("drain", drained, `is on ${drained.slot?.agent.name}, which is being drained, and ${how}`);
  }
  return reasons;
}

export function reasonsOfRollout(job: AppJob): view.Reason[] {
  const { rollout, label } = job.application;
  if (rollout === null) return [];
  const { kind, state, failure } = rollout;
  const reasons: view.Reason[] = [];
  if (failure !== null) {
    const outcome = {
      rollingBack: `It is being rolled back to version ${label}`,
      stuck: `It is being rolled back to version ${label}, which fails too`,
      rolledBack: `It was rolled back to version ${label}`,
    }[state as string];
    const message = `the ${kind} failed: ${failure}. ${outcome ?? "It goes no further"}`;
    reasons.push({ code: "update-failed", message });
  }
  const awaited = isUnderWay(rollout) && !job.isOnHold && awaitedByRollout(job);
  const what = state === "rolling" ? kind : "rollback";
  if (awaited)
    reasons.push({ code: "rolling", message: `the ${what} goes no further until ${awaited}` });
  return reasons;
}

function awaitedByRollout(job: AppJob): string | undefined {
  const components = job.components.filter(({ replicas }) => !replicas.isRemoved);
  for (const component of components) {
    const tried = findOnTrial(component);
    const stable = formatDuration(policyOf(component.spec).stableForMs);
    if (tried) return `${nameOfInstance(job, tried)} has been ready for ${stable}`;
  }
  for (const component of components) {
    const { spec, replicas } = component;
    if (replicas.instances.every((one) => one.version === replicas.version && !one.isStale))
      continue;
    const [first] = awaitedByNext(job, component);
    return first
      ? `${spec.name} no longer waits for ${first.name} to ${first.until}`
      : `${spec.name} has an instance to spare`;
  }
  return undefined;
}
