/** An application as users see it, for the batch framework to answer from. */
import type { Driver } from "../../actors/framework/driver.ts";
import type { Report } from "../../protocol/assignments.ts";
import { describe } from "../../protocol/resources.ts";
import type * as view from "../../protocol/views.ts";
import { iso, unstartedTask } from "../tasks.ts";
import {
  type Application,
  groupsOf,
  type Instance,
  nameOf,
  specOf,
  wanted,
} from "./application.ts";
import { type Groups, standingsFor } from "./converge.ts";
import { demandOf } from "./demands.ts";
import { attemptOf, backOffMs, isRunning } from "./instances.ts";
import { unplacedLayout } from "./offers.ts";
import { endpointsOf } from "./programs.ts";
import { remainsOf } from "./retries.ts";
import type { Work } from "./scheduler.ts";

export function reportOf({ turn, scheduler, app }: Work): Report {
  const { assignment, progress } = app;
  const groups = groupsOf(app);
  const instances = [...groups.values()].flat();
  const layout = unplacedLayout(app);
  const asking = { wallMs: turn.wallMs, isCoarse: false, misfit: app.misfit };
  const outcome = outcomeOf(app, instances);
  return {
    job: assignment.job,
    term: scheduler.driver.term ?? 0,
    serial: ++scheduler.serial,
    revision: assignment.revision,
    inferred: progress.inferred,
    startedAt: progress.startedAt,
    tasks: instances.map((instance) => taskOf(scheduler.driver, instance)),
    running: instances
      .filter(({ attempt }) => attempt !== null)
      .map((one) => attemptOf(app, one, isRunning(one) ? one.run : null)),
    ended: [...progress.ended],
    endedBefore: progress.endedBefore,
    reasons: assignment.isCancelled
      ? []
      : [...refusalOf(scheduler.driver, app), ...reasonsOf(app, groups)],
    unplaced: layout ? { layout, demand: demandOf(assignment, layout, asking) } : null,
    outcome,
    remains: outcome === null || outcome === "succeeded" ? undefined : remainsOf(app),
  };
}

/** One with a service ends only by being cancelled, or by its time limit, even when scaled to none. */
function outcomeOf({ assignment }: Application, instances: Instance[]): Report["outcome"] {
  if (instances.some(({ state }) => state !== "ended")) return null;
  if (assignment.isCancelled) return "cancelled";
  if (assignment.components.some(({ spec, count }) => spec.service && count === 0)) return null;
  return instances.every(({ fate }) => fate === "succeeded") ? "succeeded" : "failed";
}

function taskOf(driver: Driver, instance: Instance): view.Task {
  const { component, index, slot, run, fate, attempt, attempts, preemptions } = instance;
  const task: view.Task = {
    ...unstartedTask(component, index),
    state: fate ?? "pending",
    agent: slot?.agent ?? (fate && run?.agent) ?? null,
    addresses: slot ? endpointsOf(slot) : {},
    attempts,
    preemptions,
    exitCode: (instance.reason === null ? run?.exitCode : null) ?? null,
    reason: instance.reason ?? run?.reason ?? null,
    message: (instance.reason === null ? run?.message : null) ?? null,
  };
  if (run === null) return task;
  if (isRunning(instance)) {
    const isUnreachable = driver.attempts.get(attempt ?? "")?.state === "unreachable";
    const isUnready = instance.state === "starting";
    return {
      ...task,
      state: run.state === "suspended" ? "suspended" : "running",
      attempts: attempts + 1,
      preemptions: preemptions + (run.suspensions ?? 0),
      reason: isUnreachable ? "agent-unreachable" : isUnready ? "not-ready" : null,
      startedAt: iso(run.startedAt),
    };
  }
  if (fate === null) return task;
  return {
    ...task,
    startedAt: iso(run.startedAt),
    endedAt: iso(run.endedAt),
    cpuSeconds: run.cpuMs === undefined ? null : run.cpuMs / 1000,
    peakMem: run.peakMemBytes === undefined ? null : Math.round(run.peakMemBytes / 104_857.6) / 10,
  };
}

/** Its role's limit can be lowered, or used up, between an offer and its accept. */
function refusalOf(
  { roles }: Driver,
  { refusals, assignment: { role } }: Application,
): view.Reason[] {
  if (refusals < 2) return [];
  const limit = roles.get(role)?.limit;
  const hint = limit ? `: all of it must fit in the limit of role ${role}, ${describe(limit)}` : "";
  return [{ code: "refused", message: `its last ${refusals} placements were refused${hint}` }];
}

function reasonsOf(app: Application, groups: Groups): view.Reason[] {
  const reasons: view.Reason[] = [];
  const say = (code: string, message: string): unknown => reasons.push({ code, message });
  for (const [component, group] of groups) {
    const waiting = group.find(({ state }) => state === "waiting");
    const standings = waiting ? standingsFor(app, groups, specOf(app, waiting)) : [];
    for (const { sibling, until, standing } of standings) {
      if (standing !== "ready")
        say("dependency", `component ${component} waits for ${sibling} to ${until}`);
    }
    const unready = group.find((one) => one.state === "starting" && isRunning(one));
    if (unready) say("not-ready", `${nameOf(unready)} runs, and has not passed its ready check`);
    const failed = group.find(({ state }) => state === "backingOff");
    if (failed) {
      // Everyone may ask why, so this has the reason's code, and not its message.
      const { reason, exitCode } = failed.run ?? {};
      const how = reason === "exit" ? `exit code ${exitCode}` : reason;
      const pause = `${backOffMs(failed) / 1000} s`;
      say("back-off", `${nameOf(failed)} ended (${how}), and starts again after ${pause}`);
    }
    const version = wanted(app, component)?.version;
    const tried = group.find((one) => one.isOnTrial && one.version === version);
    if (tried) say("rolling", `the update goes no further until ${nameOf(tried)} is ready`);
  }
  return reasons;
}
