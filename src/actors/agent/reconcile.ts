/** Tells a framework what has become of its attempts. */
import type { Of, ToAgent } from "../../protocol/messages.ts";
import { keyOf, type Update } from "../../protocol/slot.ts";
import { type AgentState, tellMaster } from "./state.ts";

/**
 * An attempt that it does not know can no longer start: its launch would have come earlier on this
 * session, or on one that is over for good. A successor takes that answer to mean that it has heard
 * of all the others, so it waits until the executor has told of those that were only just launched.
 */
export function reconcile(state: AgentState, { framework, tasks }: Of<ToAgent, "reconcile">): void {
  let updates: Update[] = [];
  const awaited: string[] = [];
  for (const [key, attempt] of state.journal.attempts) {
    if (attempt.framework !== framework) continue;
    if (attempt.update === undefined) awaited.push(key);
    else updates.push(attempt.update);
  }
  const unknown = tasks.filter((id) => !state.journal.attempts.has(keyOf(framework, id)));
  const earlier = state.unanswered.get(framework)?.unknown ?? [];
  if (awaited.length === 0) updates = [...unknown.map(neverStarted), ...updates];
  else if (unknown.length > 0)
    state.unanswered.set(framework, { unknown: [...new Set([...earlier, ...unknown])], awaited });
  if (updates.length > 0) tellMaster(state, { type: "updates", framework, updates });
}

/** At the end of a step. */
export function finishReconciling(state: AgentState): void {
  const { attempts } = state.journal;
  const isUntold = (key: string): boolean => attempts.has(key) && !attempts.get(key)?.update;
  for (const [framework, { unknown, awaited }] of state.unanswered) {
    if (awaited.some(isUntold)) continue;
    state.unanswered.delete(framework);
    const updates = unknown.filter((id) => !attempts.has(keyOf(framework, id))).map(neverStarted);
    if (updates.length > 0) tellMaster(state, { type: "updates", framework, updates });
  }
}

function neverStarted(task: string): Update {
  return { task, state: "dropped", reason: "never-started" };
}
