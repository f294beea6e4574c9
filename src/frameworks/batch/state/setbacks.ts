/**
 * Where a component's tasks have failed, and which of them wait to run again. None of it is stored:
 * after a failover, they may run at once and anywhere. A component that fares well has no record.
 */
import { createTimers, setTimer, type Timers, takeDue } from "../../../actors/timers.ts";
import { ensure } from "../../../protocol/collections.ts";
import { MAX_AVOIDED } from "../../../protocol/demand.ts";
import { backOffMs } from "../../../protocol/time.ts";
import { type Component, nextWithStatus } from "./component.ts";

/** The pause after a failure doubles from the first to the last. */
const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 30_000;
/** A run this long starts the pauses afresh. */
const STEADY_MS = 60_000;
/** After its pause, a retry waits this much longer for an agent other than the one where it failed. */
const ELSEWHERE_MS = 5000;

/** Of a task or an instance that has just failed after running so long. */
export function failuresInRow(before: number, ranMs = 0): number {
  return ranMs >= STEADY_MS ? 1 : before + 1;
}

export function pauseAfter(failures: number): number {
  return backOffMs(failures - 1, FIRST_PAUSE_MS, MAX_PAUSE_MS);
}

export interface TaskSetbacks {
  failures: number;
  /** The name of the agent where it last failed. */
  agent: string;
  /** The agents where it could not start, how often it was moved for that, and since when. */
  readonly tried: Set<string>;
  moves: number;
  sinceMs: number;
  /** It was put on an agent that could not start its like, as there is no other. */
  isLastResort: boolean;
}

export interface Setbacks {
  /** By ordinal, until the task has ended. The first of a gang waits for all of it. */
  readonly tasks: Map<number, TaskSetbacks>;
  /** Pending tasks in their pause. */
  readonly paused: Timers<number>;
  /** Those past it that would rather go elsewhere; and the same, by the agent where they failed. */
  readonly choosy: Timers<number>;
  readonly choosyByAgent: Map<string, Set<number>>;
  /** Agents where a task could not start, and until when each is avoided. */
  readonly unfit: Map<string, number>;
  /** The reason of the latest failed start. */
  cause: string;
  /** Some task is known to have started. */
  hasRun: boolean;
  /** Since one last did: the time of the first failed start, and how many tasks failed so. */
  sinceMs: number;
  unstartable: number;
}

export function createSetbacks(): Setbacks {
  return {
    tasks: new Map(),
    paused: createTimers(),
    choosy: createTimers(),
    choosyByAgent: new Map(),
    unfit: new Map(),
    cause: "",
    hasRun: false,
    sinceMs: Infinity,
    unstartable: 0,
  };
}

export function setbacksOfTask({ tasks }: Setbacks, ordinal: number): TaskSetbacks {
  return ensure(tasks, ordinal, () => ({
    failures: 0,
    agent: "",
    tried: new Set<string>(),
    moves: 0,
    sinceMs: Infinity,
    isLastResort: false,
  }));
}

export function pause(setbacks: Setbacks, ordinal: number, agent: string, untilMs: number): void {
  stopWaiting(setbacks, ordinal);
  setbacksOfTask(setbacks, ordinal).agent = agent;
  setTimer(setbacks.paused, ordinal, untilMs);
}

export function stopWaiting(setbacks: Setbacks, ordinal: number): void {
  const { tasks, paused, choosy, choosyByAgent } = setbacks;
  const agent = tasks.get(ordinal)?.agent ?? "";
  setTimer(paused, ordinal, Infinity);
  setTimer(choosy, ordinal, Infinity);
  choosyByAgent.get(agent)?.delete(ordinal);
  if (choosyByAgent.get(agent)?.size === 0) choosyByAgent.delete(agent);
}

function isWaiting({ paused, choosy }: Setbacks, ordinal: number): boolean {
  return paused.byKey.has(ordinal) || choosy.byKey.has(ordinal);
}

/** For when its pending tasks have been cancelled. */
export function stopAllWaiting(setbacks: Setbacks): void {
  for (const { byKey } of [setbacks.paused, setbacks.choosy])
    for (const ordinal of [...byKey.keys()]) stopWaiting(setbacks, ordinal);
}

/** For a while, the task waits for an agent other than the one where it last failed. */
export function preferElsewhere(setbacks: Setbacks, ordinal: number, nowMs: number): void {
  setTimer(setbacks.choosy, ordinal, nowMs + ELSEWHERE_MS);
  const { agent } = setbacksOfTask(setbacks, ordinal);
  ensure(setbacks.choosyByAgent, agent, () => new Set()).add(ordinal);
}

/** Ends the waits whose time is up. */
export function wake(setbacks: Setbacks, component: Component, nowMs: number): void {
  for (const ordinal of takeDue(setbacks.paused, nowMs)) preferElsewhere(setbacks, ordinal, nowMs);
  for (const ordinal of takeDue(setbacks.choosy, nowMs)) {
    stopWaiting(setbacks, ordinal);
    component.cursor = Math.min(component.cursor, ordinal);
  }
}

/** When the first agent that is avoided now is worth another try. */
export function pardonAtMs(setbacks: Setbacks | undefined, nowMs: number): number {
  let atMs = Infinity;
  for (const untilMs of setbacks?.unfit.values() ?? [])
    if (untilMs > nowMs) atMs = Math.min(atMs, untilMs);
  return atMs;
}

export function unfitAgents(setbacks: Setbacks | undefined, nowMs: number): string[] {
  const current = [...(setbacks?.unfit ?? [])].filter(([, untilMs]) => untilMs > nowMs);
  return current.slice(-MAX_AVOIDED).map(([agent]) => agent);
}

/** Those that could not start a task; or else the one where all that could run now have failed. */
export function avoidedAgents(
  setbacks: Setbacks | undefined,
  component: Component,
  nowMs: number,
): string[] | undefined {
  if (setbacks === undefined) return undefined;
  const unfit = unfitAgents(setbacks, nowMs);
  if (unfit.length > 0) return unfit;
  const { choosy, choosyByAgent } = setbacks;
  const areAllChoosy = component.spec.gang || choosy.byKey.size >= unpaused(setbacks, component);
  return areAllChoosy && choosyByAgent.size === 1 ? [...choosyByAgent.keys()] : undefined;
}

/** How many of its pending tasks are not in a pause. */
export function unpaused(setbacks: Setbacks | undefined, { counts, spec }: Component): number {
  const paused = setbacks?.paused.byKey.size ?? 0;
  return spec.gang && paused > 0 ? 0 : Math.max(0, counts.pending - paused);
}

/**
 * Up to `count` pending tasks for that agent, which the caller must launch. Retries that failed
 * elsewhere go first. Those that failed there go last, and only with `mayReturn`. `skips` marks
 * tasks that may not start yet.
 */
export function takePending(
  setbacks: Setbacks | undefined,
  component: Component,
  count: number,
  { agent, mayReturn, skips }: { agent: string; mayReturn: boolean; skips: Uint8Array | undefined },
): number[] {
  const ordinals: number[] = [];
  const takeFrom = (retries: Iterable<number>): void => {
    for (const ordinal of retries) {
      if (ordinals.length === count) return;
      ordinals.push(ordinal);
    }
  };
  if (setbacks && component.spec.gang) stopAllWaiting(setbacks);
  for (const [failedOn, retries] of setbacks?.choosyByAgent ?? []) {
    if (ordinals.length === count) break;
    if (failedOn !== agent) takeFrom(retries);
  }
  while (ordinals.length < count) {
    const ordinal = nextWithStatus(component, "pending", component.cursor);
    component.cursor = Math.min(ordinal + 1, component.size);
    if (ordinal === component.size) break;
    if (skips?.[ordinal]) continue;
    if (setbacks === undefined || !isWaiting(setbacks, ordinal)) ordinals.push(ordinal);
  }
  if (setbacks === undefined) return ordinals;
  if (mayReturn) takeFrom(setbacks.choosyByAgent.get(agent) ?? []);
  for (const ordinal of ordinals) stopWaiting(setbacks, ordinal);
  return ordinals;
}
