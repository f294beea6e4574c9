/** Delay scheduling: a demand waits a bounded time for an agent that it prefers, then takes any. */
import { keepNewest } from "../protocol/collections.ts";
import { sitesFor } from "./fits.ts";
import { advanceLottery, losesLottery } from "./lottery.ts";
import { type Pass, wakeAt } from "./pass.ts";
import { anywhere, findRoom, type Placement, tasksOf } from "./placement.ts";
import { type Fit, type QueuedDemand, type Shape, widthOf } from "./state.ts";
import { passesLimit } from "./whole.ts";

/** Of one user. One that is forgotten only loses patience sooner. */
const MAX_PATIENT_JOBS = 256;
/** Shapes looked at before a task goes to an agent that it does not prefer. */
const MAX_SIBLINGS = 256;

/** Room for exactly `tasks`; or `waits`, if there is room that it would rather not have, or may not. */
export function choose(
  pass: Pass,
  queued: QueuedDemand,
  tasks: number,
): Placement[] | "waits" | "full" {
  const { preferred, shape } = queued;
  if (preferred !== null && shape !== null) {
    const near = findRoom(pass, queued, tasks, [preferred]);
    if (tasksOf(near) === tasks && !passesLimit(queued, near)) {
      const { servedNearAtMs } = shape.queue;
      shape.skippingSinceMs = Infinity;
      servedNearAtMs.delete(jobOf(queued));
      servedNearAtMs.set(jobOf(queued), pass.nowMs);
      keepNewest(servedNearAtMs, MAX_PATIENT_JOBS);
      return tasks === 1 ? afterLottery(pass, queued, preferred, near) : near;
    }
  }
  const placements = findRoom(pass, queued, tasks, anywhere(queued));
  if (tasksOf(placements) < tasks) return "full";
  if (passesLimit(queued, placements)) return "waits";
  if (shape === null || !mayWait(pass, queued)) return placements;
  shape.skippingSinceMs = Math.min(shape.skippingSinceMs, pass.nowMs);
  const untilMs = patienceEndsMs(pass, queued);
  if (pass.nowMs >= untilMs && !hasSiblingWithRoom(pass, queued, shape)) return placements;
  wakeAt(pass, pass.nowMs < untilMs ? untilMs : pass.nowMs + pass.state.settings.localityWaitMs);
  return "waits";
}

/** A person does not wait for locality, and nobody waits for an agent that does not exist. */
export function mayWait({ state }: Pass, queued: QueuedDemand): boolean {
  const { preferred, demand } = queued;
  if (preferred === null || demand.choice || demand.interactive) return false;
  return state.settings.localityWaitMs > 0 && sitesFor(state, queued, preferred) !== null;
}

function jobOf({ demand }: QueuedDemand): string {
  return demand.job ?? demand.id;
}

/** While its job keeps starting tasks where they prefer, a task is merely queued behind those. */
export function patienceEndsMs({ state, nowMs }: Pass, queued: QueuedDemand): number {
  const { shape } = queued;
  const servedAtMs = shape?.queue.servedNearAtMs.get(jobOf(queued)) ?? -Infinity;
  const sinceMs = Math.max(Math.min(shape?.skippingSinceMs ?? nowMs, nowMs), servedAtMs);
  return sinceMs + state.settings.localityWaitMs;
}

/** A later task of the same job that prefers a free agent should have it, rather than this one. */
function hasSiblingWithRoom(pass: Pass, queued: QueuedDemand, shape: Shape): boolean {
  const { shapes } = shape.queue;
  const next = shapes.indexOf(shape) + 1;
  return shapes.slice(next, next + MAX_SIBLINGS).some(({ demands: [other] }) => {
    if (!other?.preferred || jobOf(other) !== jobOf(queued)) return false;
    return tasksOf(findRoom(pass, other, widthOf(other), [other.preferred])) === widthOf(other);
  });
}

/** A loser goes elsewhere at once, and keeps the node if there is nowhere else. */
function afterLottery(
  pass: Pass,
  queued: QueuedDemand,
  preferred: Fit,
  near: Placement[],
): Placement[] {
  const isLost = losesLottery(pass, queued, preferred);
  if (isLost === undefined) return near;
  const won = findRoom(pass, queued, 1, anywhere(queued), isLost);
  const placements = won.length > 0 ? won : near;
  for (const { node } of placements) advanceLottery(pass, node);
  return placements;
}
