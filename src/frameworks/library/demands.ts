/** A user's demands, which launches count against. */
import { setCount, demand as stateDemand } from "../../actors/framework/actions.ts";
import type { Turn } from "../../actors/turn.ts";
import type { Demand } from "../../protocol/demand.ts";
import type { Scheduler } from "./state.ts";

export function setDemand(state: Scheduler, demand: Demand): void {
  const before = state.demands.get(demand.id);
  const shapeOf = (each: Demand): string => JSON.stringify({ ...each, count: 0 });
  if (before !== undefined && demand.count > 0 && shapeOf(before) === shapeOf(demand)) {
    return addToCount(state, demand.id, demand.count - before.count);
  }
  // Tasks that come back must not bring back a demand that its framework has withdrawn.
  if (demand.count === 0) state.demands.delete(demand.id);
  else state.demands.set(demand.id, demand);
  state.changed.set(demand.id, "demand");
}

export function addToCount(state: Scheduler, id: string, more: number): void {
  const demand = state.demands.get(id);
  if (demand === undefined) return;
  state.demands.set(id, { ...demand, count: Math.max(0, demand.count + more) });
  if (!state.changed.has(id)) state.changed.set(id, "count");
}

export function setSuppressed(state: Scheduler, isSuppressed: boolean): void {
  state.isSuppressed = isSuppressed;
  for (const id of state.demands.keys()) addToCount(state, id, 0);
  if (!isSuppressed) state.driver.actions.push({ type: "revive" });
}

export function isWaiting({ demands, isSuppressed }: Scheduler, id: string): boolean {
  return !isSuppressed && (demands.get(id)?.count ?? 0) > 0;
}

export function stateDemands(turn: Turn, state: Scheduler): void {
  const { driver } = state;
  for (const [id, change] of state.changed) {
    const demand = state.demands.get(id);
    const stated = driver.demands.get(id);
    if (demand === undefined || state.isSuppressed) {
      setCount(driver, id, 0);
    } else if (stated !== undefined && change === "count") {
      setCount(driver, id, demand.count);
    } else {
      // It keeps its place in the queue.
      const ageMs = stated && (stated.demand.ageMs ?? 0) + turn.nowMs - stated.sinceMs;
      stateDemand(turn, driver, { ...demand, ageMs });
    }
  }
  state.changed.clear();
}
