/** Takes in what becomes of instances' attempts. */

import { NOT_READY } from "../../../protocol/applications.ts";
import { ensure } from "../../../protocol/collections.ts";
import { isFailedStart } from "../../../protocol/process.ts";
import { type Ending, isEnding, type Update } from "../../../protocol/slot.ts";
import { backOffMs } from "../../../protocol/time.ts";
import { type Instance, isLeaving, type KeptSlot } from "../state/application.ts";
import { statusOf } from "../state/component.ts";
import { specOfInstance } from "../state/instances.ts";
import { componentOf, instancesOf } from "../state/job.ts";
import { failuresInRow } from "../state/setbacks.ts";
import { restartAfterMs } from "./clocks.ts";
import { type Context, change, move, noteVolumes } from "./instances.ts";
import { seekOtherAgent } from "./successors.ts";

/** The pause after slots were refused doubles from the first to the last. */
const FIRST_REFUSED_PAUSE_MS = 250;
const MAX_REFUSED_PAUSE_MS = 30_000;
/** After every so many crashes in a row, a service tries another agent. */
const CRASHES_BEFORE_MOVE = 5;

/** Its task has been judged already, as any job's is. This decides what becomes of its slot. */
export function followAttempt(context: Context, instance: Instance, update: Update): void {
  const { job, notes } = context;
  const { state } = update;
  const slot = instance.slot as KeptSlot;
  const startedAt = instance.startedAt ?? update.startedAt ?? null;
  if (isEnding(update)) notes.told.delete(instance.attempt as number);
  const isReturned = state === "dropped" || (state === "cancelled" && startedAt === null);
  const couldNotStart = isFailedStart(update.reason) || update.reason === "agent-unhealthy";
  // After a restore, an agent may have forgotten an attempt that did run.
  if (couldNotStart || (isReturned && startedAt === null))
    noteVolumes(context, instance, "unstarted");
  else if (startedAt !== null) noteVolumes(context, instance, "started");
  if (isReturned) return takeBack(context, instance, update);
  if (!slot.isProven) notes.refusals = 0;
  if (!slot.isProven || startedAt !== instance.startedAt)
    change(context, instance, { startedAt, slot: { ...slot, isProven: true } });
  if (isEnding(update)) return end(context, instance, update);
  if (state === "suspended") return move(context, instance, "suspended");
  const isReady = state === "ready" || specOfInstance(job, instance).ready === undefined;
  if (isReady || update.reason === NOT_READY)
    move(context, instance, isReady ? "ready" : "unready");
}

const NO_ATTEMPT = { attempt: null, startedAt: null };

/** The attempt never started. Unless it was lost on its way or called off, the slot is no use. */
function takeBack(context: Context, instance: Instance, { state, reason }: Update): void {
  const { turn, job, notes } = context;
  if (state === "cancelled" || reason === "never-started")
    return move(context, instance, "returned", NO_ATTEMPT);
  if (reason === "agent-unhealthy" || isFailedStart(reason))
    return move(context, instance, "displaced", NO_ATTEMPT);
  const { placement } = instance.slot as KeptSlot;
  const fellows = instancesOf(job).filter(({ slot }) => slot?.placement === placement);
  // Only this tells of an accept that was refused, and then none of its slots exists.
  const isRefused = !fellows.some(({ slot }) => slot?.isProven);
  move(context, instance, "displaced", NO_ATTEMPT);
  for (const fellow of isRefused ? fellows : []) move(context, fellow, "loseSlot");
  if (turn.nowMs < notes.askAtMs) return;
  notes.askAtMs =
    turn.nowMs + backOffMs(notes.refusals, FIRST_REFUSED_PAUSE_MS, MAX_REFUSED_PAUSE_MS);
  notes.refusals += 1;
}

function end(context: Context, instance: Instance, ending: Ending): void {
  const { job } = context;
  const { state, reason, ranMs = 0 } = ending;
  const isSlotGone = state === "preempted" || state === "lost";
  const isPlanned = state === "preempted" || state === "cancelled" || isLeaving(instance);
  countRestart(context, instance, isPlanned && reason !== NOT_READY);
  if (isPlanned) return move(context, instance, isSlotGone ? "displaced" : "returned", NO_ATTEMPT);
  const spec = specOfInstance(job, instance);
  const status = statusOf(componentOf(job, instance), instance.ordinal);
  const fault = `ended (${describeEnd(reason, ending.exitCode)})`;
  if (status !== "pending" && !instance.isSuccessor) {
    const verdict = status === "succeeded" ? { isAwaited: false, isOnTrial: false } : { fault };
    return move(context, instance, "finished", { ...NO_ATTEMPT, ...verdict });
  }
  const workedMs = reason === NOT_READY ? ranMs - restartAfterMs(spec) : ranMs;
  const crashes = failuresInRow(instance.crashes, workedMs);
  if (isSlotGone) return move(context, instance, "displaced", { ...NO_ATTEMPT, crashes });
  const { isOnTrial } = instance;
  // One that is no service has retries left, and may spend them on its trial.
  move(context, instance, "crashed", { ...NO_ATTEMPT, crashes, fault });
  if (isOnTrial && !spec.service) change(context, instance, { fault: null });
  if (spec.service && crashes % CRASHES_BEFORE_MOVE === 0) seekOtherAgent(context, instance);
}

function countRestart({ job, notes }: Context, instance: Instance, isPlanned: boolean): void {
  // One that was scaled away does not start again.
  if (instance.ordinal >= componentOf(job, instance).replicas.wanted) return;
  const counts = ensure(notes.restarts, instance.component, () => ({ failure: 0, planned: 0 }));
  counts[isPlanned ? "planned" : "failure"] += 1;
}

/** Everyone may read it, so it has the reason's code, and not its message. */
export function describeEnd(reason: string | null | undefined, exitCode?: number | null): string {
  return reason === "exit" ? `exit code ${exitCode}` : (reason ?? "unknown");
}
