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
  // By then, asking of every size in the queue costs no more than the search so far.
  const askAllAt = at + fits.size;
  for (; at < end; at += 1) {
    if (!isShutOut(pass, (shapes[at] as Shape).fit, written)) return at;
    if (at === askAllAt && [...fits.keys()].every((fit) => isShutOut(pass, fit, written))) break;
  }
  return end;
}

const stopAtFirst = (): boolean => true;

/** Holds only grow in number during a pass, so this stays true until some node gains room. */
function isShutOut(pass: Pass, fit: Fit, written: number): boolean {
  if (pass.shutOut.get(fit) === written) return true;
  if (mayHoldKind(pass, fit) || visitOpen(pass.state, fit, stopAtFirst)) return false;
  pass.shutOut.set(fit, written);
  return true;
}
