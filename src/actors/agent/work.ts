/** The agent's slots and tasks. It is the last arbiter of what may start on its machine. */
import { append } from "../../protocol/collections.ts";
import type { Doom, ExecutorMessage, Of, ToAgent } from "../../protocol/messages.ts";
import type { TaskRef } from "../../protocol/process.ts";
import { add, fits, NONE, type Resources, SCALE, subtract } from "../../protocol/resources.ts";
import { heldBy, keyOf, type Slot, type TaskSpec, type Update } from "../../protocol/slot.ts";
import type { AgentConfig } from "../settings.ts";
import type { Turn } from "../turn.ts";
import { hasEnded, type KnownTask } from "./ledger.ts";
import { type AgentState, store, tellExecutor, tellMaster } from "./state.ts";

/** Tasks whose outcomes no framework has stored yet. Past this, it starts no more. */
const MAX_KNOWN_TASKS = 200_000;

export function slotsNow({ slots }: AgentState, nowMs: number): Slot[] {
  return [...slots.values()].map((held) => aged(held, nowMs));
}

function aged({ slot, sinceMs }: { slot: Slot; sinceMs: number }, nowMs: number): Slot {
  return { ...slot, ranMs: slot.ranMs + (slot.suspended ? 0 : nowMs - sinceMs) };
}

function putSlot(state: AgentState, slot: Slot, nowMs: number): void {
  dropSlot(state, slot.key);
  state.slots.set(slot.key, { slot, sinceMs: nowMs });
  state.used = add(state.used, heldBy(slot));
}

export function dropSlot(state: AgentState, key: string): void {
  const held = state.slots.get(key);
  if (held === undefined) return;
  state.slots.delete(key);
  state.used = subtract(state.used, heldBy(held.slot));
}

export function changeSlot(
  turn: Turn,
  state: AgentState,
  key: string,
  change: Partial<Slot>,
): void {
  const held = state.slots.get(key);
  if (held !== undefined) putSlot(state, { ...aged(held, turn.nowMs), ...change }, turn.nowMs);
}

export function launch(
  turn: Turn,
  state: AgentState,
  config: AgentConfig,
  order: Of<ToAgent, "launch">,
): void {
  const slots: typeof order.slots = [];
  for (const { slot, task } of order.slots) {
    const isTwin = state.slots.has(slot.key);
    const hasRoom = !isTwin && fits(add(state.used, slot.resources), config.resources);
    const tasks = task === undefined ? [] : [task];
    const isAdmitted = admit(turn, state, slot.framework, tasks, hasRoom).length === tasks.length;
    if (hasRoom && isAdmitted && state.stopping === null) {
      const placed = slot.resources.gpus
        ? { ...slot, gpus: freeGpus(state, slot.resources) }
        : slot;
      putSlot(state, placed, turn.nowMs);
      slots.push({ slot: placed, task });
    } else if (!isTwin) {
      tellMaster(state, { type: "closed", slots: [slot.key] });
    }
  }
  if (slots.length === 0) return;
  const program = { ...order.program, env: { ...order.program.env, ALLOT_AGENT: config.name } };
  tellExecutor(state, { ...order, program, slots });
}

export function extend(turn: Turn, state: AgentState, order: Of<ToAgent, "extend">): void {
  const tasks = admit(turn, state, order.framework, order.tasks, state.slots.has(order.slot));
  if (tasks.length > 0) tellExecutor(state, { ...order, tasks });
}

/** Journals the tasks that may start, and returns them. The others are answered for. */
function admit(
  turn: Turn,
  state: AgentState,
  framework: string,
  specs: readonly TaskSpec[],
  hasRoom: boolean,
): TaskSpec[] {
  const { tasks } = state.ledger;
  // An id that it knows has had its one start, and its own outcome is on the way.
  const fresh = specs.filter(({ id }) => !tasks.has(keyOf(framework, id)));
  if (fresh.length === 0) return fresh;
  if (!hasRoom || state.stopping !== null || tasks.size >= MAX_KNOWN_TASKS) {
    const updates = fresh.map(
      ({ id }): Update => ({ task: id, state: "dropped", reason: "refused" }),
    );
    tellMaster(state, { type: "updates", framework, updates });
    return [];
  }
  state.abandoned.delete(framework);
  const { forgotten } = state;
  state.forgotten = [];
  store(turn, state, { type: "launched", framework, tasks: fresh.map(({ id }) => id), forgotten });
  return fresh;
}

function freeGpus({ slots }: AgentState, { gpus = 0 }: Resources): number[] {
  const taken = new Set([...slots.values()].flatMap(({ slot }) => slot.gpus ?? []));
  const free: number[] = [];
  for (let gpu = 0; free.length < gpus / SCALE; gpu += 1) if (!taken.has(gpu)) free.push(gpu);
  return free;
}

export function recordUpdates(state: AgentState, framework: string, all: Update[]): void {
  const updates = all.filter((update) => {
    const task = state.ledger.tasks.get(keyOf(framework, update.task));
    if (task === undefined || hasEnded(task)) return false;
    task.update = update;
    return true;
  });
  if (state.abandoned.has(framework))
    forget(
      state,
      framework,
      updates.map(({ task }) => task),
    );
  else if (updates.length > 0) tellMaster(state, { type: "updates", framework, updates });
}

/** Forgets those that have ended. */
export function forget(state: AgentState, framework: string, ids: readonly string[]): void {
  const tasks = ids.filter((id) => {
    const key = keyOf(framework, id);
    const task = state.ledger.tasks.get(key);
    if (task === undefined || !hasEnded(task)) return false;
    state.ledger.tasks.delete(key);
    state.forgotten.push(key);
    return true;
  });
  if (tasks.length > 0) tellExecutor(state, { type: "acknowledge", framework, tasks });
}

/**
 * A task that it does not know can no longer start: its launch would have come earlier on this
 * session, or on one that is over for good.
 */
export function reconcile(state: AgentState, { framework, tasks }: Of<ToAgent, "reconcile">): void {
  const updates: Update[] = tasks
    .filter((id) => !state.ledger.tasks.has(keyOf(framework, id)))
    .map((task) => ({ task, state: "dropped", reason: "never-started" }));
  for (const task of state.ledger.tasks.values()) {
    if (task.framework === framework && task.update !== undefined) updates.push(task.update);
  }
  if (updates.length > 0) tellMaster(state, { type: "updates", framework, updates });
}

export function abandon(state: AgentState, framework: string): void {
  const tasks = [...state.ledger.tasks.values()].filter((task) => task.framework === framework);
  if (tasks.length > 0) state.abandoned.add(framework);
  for (const task of tasks) task.doom ??= { state: "cancelled", reason: "framework-removed" };
  forget(
    state,
    framework,
    tasks.map(({ id }) => id),
  );
  evictDoomed(state, (slot) => slot.framework === framework);
}

/** `isDoomed` tells the slots that must close, as some hold no task. */
export function evictDoomed(state: AgentState, isDoomed: (slot: Slot) => boolean): void {
  for (const { slot } of state.slots.values()) {
    if (isDoomed(slot)) tellExecutor(state, { type: "recall", slot: slot.key });
  }
  const byReason = new Map<string, { key: string; doom: Doom }[]>();
  for (const [key, task] of state.ledger.tasks) {
    if (task.doom && !hasEnded(task)) append(byReason, task.doom.reason, { key, doom: task.doom });
  }
  for (const tasks of byReason.values()) {
    const doom = tasks[0]?.doom as Doom;
    tellExecutor(state, { type: "evict", tasks: tasks.map(({ key }) => key), doom });
  }
}

/** Takes over what the executor has. What the journal has beyond that never reached it. */
export function adopt(
  turn: Turn,
  state: AgentState,
  report: Of<ExecutorMessage, "register">,
): void {
  const { tasks } = state.ledger;
  clearSlots(state);
  for (const slot of report.slots) putSlot(state, slot, turn.nowMs);
  const listed = new Set<string>();
  for (const { framework, task: id, update } of report.tasks) {
    const key = keyOf(framework, id);
    listed.add(key);
    tasks.set(key, { framework, id, update, doom: tasks.get(key)?.doom });
  }
  for (const [key, task] of tasks) {
    if (listed.has(key) || hasEnded(task)) continue;
    task.update = { task: task.id, state: "dropped", reason: "never-started" };
  }
  state.forgotten = state.forgotten.filter((key) => !listed.has(key));
}

/** The executor is gone, and its tasks with it. `started` is null if nobody knows which had. */
export function bury(turn: Turn, state: AgentState, started: readonly TaskRef[] | null): void {
  const { ledger } = state;
  const mayHaveRun =
    started && new Set(started.map(({ framework, task }) => keyOf(framework, task)));
  const tasks = [...ledger.tasks].map(([key, task]): KnownTask => {
    if (hasEnded(task)) return task;
    const hasRun = task.update !== undefined || (mayHaveRun?.has(key) ?? true);
    const update: Update = hasRun
      ? { task: task.id, state: "lost", reason: "executor-lost", startedAt: task.update?.startedAt }
      : { task: task.id, state: "dropped", reason: "never-started" };
    return { ...task, update };
  });
  clearSlots(state);
  state.forgotten = [];
  store(turn, state, { type: "orphaned", generation: ledger.generation + 1, tasks });
}

function clearSlots(state: AgentState): void {
  state.slots.clear();
  state.used = NONE;
}
