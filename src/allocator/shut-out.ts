/**
 * Under a backlog, most waiting shapes want a size for which no node has room. A pass asks that once
 * for each size, and passes over its shapes together.
 */
import { visitOpen } from "./fits.ts";
import { rowsWritten } from "./freed.ts";
import { mayHoldKind } from "./holds.ts";
import type { Pass } from "./pass.ts";
import type { Fit, Queue, Role, Shape } from "./state.ts";

/** Whether a shape of this role that finds no room has no effect, other than to ask for a hold. */
export function maySkip({ state }: Pass, { blocked, settings }: Role): boolean {
  return blocked !== null && settings.limit === undefined && state.settings.policy !== "fcfs";
}

/** The first shape from `at` on, and before `end`, that might get room or a hold; or else `end`. */
export function nextHopeful(pass: Pass, queue: Queue, at: number, end: number): number {
  const { shapes, fits } = queue;
  const written = rowsWritten(pass.state);
  // Every size in the queue is asked once at first, and later only if the search has cost as much.
  const askAllAt = at === 1 ? at : at + fits.size;
  for (; at < end; at += 1) {
    if (at === askAllAt && areAllShutOut(pass, queue, written)) break;
    if (!isShutOut(pass, (shapes[at] as Shape).fit, written)) return at;
  }
  return end;
}

function areAllShutOut(pass: Pass, { fits }: Queue, written: number): boolean {
  for (const fit of fits.keys()) if (!isShutOut(pass, fit, written)) return false;
  return true;
}

const stopAtFirst = (): boolean => true;

/** Holds only grow in number during a pass, so this stays true until some node gains room. */
function isShutOut(pass: Pass, fit: Fit, written: number): boolean {
  if (fit.shutOutAt === written) return true;
  if (mayHoldKind(pass, fit) || visitOpen(pass.state, fit, stopAtFirst)) return false;
  if (fit.shutOutAt < 0) pass.shutOut.push(fit);
  fit.shutOutAt = written;
  return true;
}

/** The next pass starts with no holds. */
export function forgetShutOut({ shutOut }: Pass): void {
  for (const fit of shutOut) fit.shutOutAt = -1;
}
