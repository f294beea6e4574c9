/** Delay scheduling: a demand waits a bounded time for an agent that it prefers, then takes any. */
import { keepNewest } from "../protocol/collections.ts";
import { sitesFor } from "./fits.ts";
import { advanceLottery, losesLottery } from "./lottery.ts";
import { type Pass, wakeAt } from "./pass.ts";
import { anywhere, findRoom, type Placement, tasksOf } from "./placement.ts";
import { type Entry, type Fit, type Shape, widthOf } from "./state.ts";

/** Of one user. One that is forgotten only loses patience sooner. */
const MAX_PATIENT_JOBS = 256;
/** Shapes looked at before a task goes to an agent that it does not prefer. */
const MAX_SIBLINGS = 256;

/** Room for exactly `tasks`; or `waits`, if there is room but not where it would rather be. */
export function choose(pass: Pass, entry: Entry, tasks: number): Placement[] | "waits" | "full" {
  const { preferred, shape } = entry;
  if (preferred !== null && shape !== null) {
    const near = findRoom(pass, entry, tasks, [preferred]);
    if (tasksOf(near) === tasks) {
      const { servedNearAtMs } = shape.queue;
      shape.skippingSinceMs = Infinity;
      servedNearAtMs.delete(jobOf(entry));
      servedNearAtMs.set(jobOf(entry), pass.nowMs);
      keepNewest(servedNearAtMs, MAX_PATIENT_JOBS);
      return tasks === 1 ? afterLottery(pass, entry, preferred, near) : near;
    }
  }
  const placements = findRoom(pass, entry, tasks, anywhere(entry));
  if (tasksOf(placements) < tasks) return "full";
  if (shape === null || !mayWait(pass, entry)) return placements;
  shape.skippingSinceMs = Math.min(shape.skippingSinceMs, pass.nowMs);
  const untilMs = patienceEndsMs(pass, entry);
  if (pass.nowMs >= untilMs && !hasSiblingWithRoom(pass, entry, shape)) return placements;
  wakeAt(pass, pass.nowMs < untilMs ? untilMs : pass.nowMs + pass.state.settings.localityWaitMs);
  return "waits";
}

/** A person does not wait for locality, and nobody waits for an agent that does not exist. */
export function mayWait({ state }: Pass, entry: Entry): boolean {
  const { preferred, demand } = entry;
  if (preferred === null || demand.choice || demand.interactive) return false;
  return state.settings.localityWaitMs > 0 && sitesFor(state, entry, preferred) !== null;
}

function jobOf({ demand }: Entry): string {
  return demand.job ?? demand.id;
}

/** While its job keeps starting tasks where they prefer, a task is merely queued behind those. */
export function patienceEndsMs({ state, nowMs }: Pass, entry: Entry): number {
  const { shape } = entry;
  const servedAtMs = shape?.queue.servedNearAtMs.get(jobOf(entry)) ?? -Infinity;
  const sinceMs = Math.max(Math.min(shape?.skippingSinceMs ?? nowMs, nowMs), servedAtMs);
  return sinceMs + state.settings.localityWaitMs;
}

/** A later task of the same job that prefers a free agent should have it, rather than this one. */
function hasSiblingWithRoom(pass: Pass, entry: Entry, shape: Shape): boolean {
  const { shapes } = shape.queue;
  const next = shapes.indexOf(shape) + 1;
  return shapes.slice(next, next + MAX_SIBLINGS).some(({ entries: [other] }) => {
    if (!other?.preferred || jobOf(other) !== jobOf(entry)) return false;
    return tasksOf(findRoom(pass, other, widthOf(other), [other.preferred])) === widthOf(other);
  });
}

/** A loser goes elsewhere at once, and keeps the node if there is nowhere else. */
function afterLottery(pass: Pass, entry: Entry, preferred: Fit, near: Placement[]): Placement[] {
  const isLost = losesLottery(pass, entry, preferred);
  if (isLost === undefined) return near;
  const won = findRoom(pass, entry, 1, anywhere(entry), isLost);
  const placements = won.length > 0 ? won : near;
  for (const { node } of placements) advanceLottery(pass, node);
  return placements;
}
