/** The agent's slots and attempts. It is the last arbiter of what may start on its machine. */
import { append } from "../../protocol/collections.ts";
import { fitsOn, freeGpus, tightestGpus } from "../../protocol/gpu-room.ts";
import { gpusOf } from "../../protocol/gpus.ts";
import type { ExecutorMessage, Of, StopCause, ToAgent } from "../../protocol/messages.ts";
import type { TaskRef } from "../../protocol/process.ts";
import { add, fits, NONE, subtract } from "../../protocol/resources.ts";
import { heldBy, keyOf, type Slot, type TaskSpec, type Update } from "../../protocol/slot.ts";
import { outgrownChange, type SlotEvent, slotChange } from "../../statecharts/slot.ts";
import { dial } from "../link/dialer.ts";
import type { AgentConfig } from "../settings.ts";
import type { Turn } from "../turn.ts";
import { hasEnded, type KnownAttempt, storedForm } from "./journal.ts";
import { type AgentState, isStopping, store, tellExecutor, tellMaster } from "./state.ts";

/** Attempts whose outcomes no framework has stored yet. Past this, it starts no more. */
const MAX_KNOWN_ATTEMPTS = 200_000;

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

export function moveSlot(
  turn: Turn,
  state: AgentState,
  key: string,
  type: SlotEvent["type"],
): void {
  const held = state.slots.get(key);
  if (held !== undefined) changeSlot(turn, state, key, slotChange(held.slot, type));
}

export function noteOutgrown(
  turn: Turn,
  state: AgentState,
  report: Of<ExecutorMessage, "outgrown">,
): void {
  const held = state.slots.get(report.slot);
  const change = held && outgrownChange(held.slot, report);
  if (change === undefined) return;
  changeSlot(turn, state, report.slot, change);
  // An older master learns only from a registration that the task is frozen, and then resumes it.
  const isHeard = state.dialer.channel?.otherRelease?.capabilities.includes("loans") !== false;
  if (isHeard) tellMaster(state, report);
  else dial(state.dialer, turn.nowMs);
}

export function launch(
  turn: Turn,
  state: AgentState,
  config: AgentConfig,
  order: Of<ToAgent, "launch">,
): void {
  const slots: typeof order.slots = [];
  for (const { slot, task: spec } of order.slots) {
    const isTwin = state.slots.has(slot.key);
    const placed = slot.resources.gpus ? onGpus(state, config, slot) : slot;
    const hasRoom =
      !isTwin && placed !== undefined && fits(add(state.used, slot.resources), config.resources);
    const specs = spec === undefined ? [] : [spec];
    const isAdmitted = admit(turn, state, slot.framework, specs, hasRoom).length === specs.length;
    if (hasRoom && isAdmitted && !isStopping(state)) {
      putSlot(state, placed, turn.nowMs);
      slots.push({ slot: placed, task: spec });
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

/** Journals the attempts that may start, and returns them. The others are answered for. */
function admit(
  turn: Turn,
  state: AgentState,
  framework: string,
  specs: readonly TaskSpec[],
  hasRoom: boolean,
): TaskSpec[] {
  const { attempts } = state.journal;
  // An id that it knows has had its one start, and its own outcome is on the way.
  const fresh = specs.filter(({ id }) => !attempts.has(keyOf(framework, id)));
  if (fresh.length === 0) return fresh;
  const isFull = attempts.size >= MAX_KNOWN_ATTEMPTS || state.health.stall !== null;
  if (!hasRoom || isStopping(state) || isFull) {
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

/** The slot with its devices, or undefined if they have no room for it. */
function onGpus({ slots }: AgentState, config: AgentConfig, slot: Slot): Slot | undefined {
  const others = Array.from(slots.values(), (held) => held.slot);
  const free = freeGpus(gpusOf(config), others);
  const amount = slot.resources.gpus ?? 0;
  const gpus = slot.gpus ?? tightestGpus(free, amount);
  return gpus && fitsOn(free, amount, gpus) ? { ...slot, gpus } : undefined;
}

export function recordUpdates(state: AgentState, framework: string, all: Update[]): void {
  const updates = all.filter((update) => {
    const attempt = state.journal.attempts.get(keyOf(framework, update.task));
    if (attempt === undefined || hasEnded(attempt)) return false;
    attempt.update = update;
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
    const attempt = state.journal.attempts.get(key);
    if (attempt === undefined || !hasEnded(attempt)) return false;
    state.journal.attempts.delete(key);
    state.forgotten.push(key);
    return true;
  });
  if (tasks.length > 0) tellExecutor(state, { type: "acknowledge", framework, tasks });
}

export function abandon(state: AgentState, framework: string): void {
  const own = [...state.journal.attempts.values()].filter(
    (attempt) => attempt.framework === framework,
  );
  if (own.length > 0) state.abandoned.add(framework);
  for (const attempt of own)
    attempt.stopCause ??= { state: "cancelled", reason: "framework-removed" };
  forget(
    state,
    framework,
    own.map(({ id }) => id),
  );
  evictMarked(state, (slot) => slot.framework === framework);
}

/** Stops the attempts that have a `stopCause`. `mustClose` picks slots, as some hold no attempt. */
export function evictMarked(state: AgentState, mustClose: (slot: Slot) => boolean): void {
  for (const { slot } of state.slots.values()) {
    if (mustClose(slot)) tellExecutor(state, { type: "recall", slot: slot.key });
  }
  const byReason = new Map<string, { key: string; cause: StopCause }[]>();
  for (const [key, attempt] of state.journal.attempts) {
    if (attempt.stopCause && !hasEnded(attempt))
      append(byReason, attempt.stopCause.reason, { key, cause: attempt.stopCause });
  }
  for (const group of byReason.values()) {
    const cause = group[0]?.cause as StopCause;
    tellExecutor(state, { type: "evict", tasks: group.map(({ key }) => key), doom: cause });
  }
}

/** Takes over what the executor has. What the journal has beyond that never reached it. */
export function adopt(
  turn: Turn,
  state: AgentState,
  report: Of<ExecutorMessage, "register">,
): void {
  const { attempts } = state.journal;
  clearSlots(state);
  for (const slot of report.slots) putSlot(state, slot, turn.nowMs);
  const listed = new Set<string>();
  for (const { framework, task: id, update } of report.tasks) {
    const key = keyOf(framework, id);
    listed.add(key);
    attempts.set(key, { framework, id, update, stopCause: attempts.get(key)?.stopCause });
  }
  for (const [key, attempt] of attempts) {
    if (listed.has(key) || hasEnded(attempt)) continue;
    attempt.update = { task: attempt.id, state: "dropped", reason: "never-started" };
  }
  state.forgotten = state.forgotten.filter((key) => !listed.has(key));
}

/** The executor is gone, and its attempts with it. `started` is null if nobody knows which had. */
export function endOrphans(
  turn: Turn,
  state: AgentState,
  started: readonly TaskRef[] | null,
): void {
  const { journal } = state;
  const mayHaveRun =
    started && new Set(started.map(({ framework, task }) => keyOf(framework, task)));
  const attempts = [...journal.attempts].map(([key, attempt]): KnownAttempt => {
    if (hasEnded(attempt)) return attempt;
    const hasRun = attempt.update !== undefined || (mayHaveRun?.has(key) ?? true);
    const update: Update = hasRun
      ? {
          task: attempt.id,
          state: "lost",
          reason: "executor-lost",
          startedAt: attempt.update?.startedAt,
        }
      : { task: attempt.id, state: "dropped", reason: "never-started" };
    return { ...attempt, update };
  });
  clearSlots(state);
  state.forgotten = [];
  store(turn, state, {
    type: "orphaned",
    generation: journal.generation + 1,
    tasks: attempts.map(storedForm),
  });
}

function clearSlots(state: AgentState): void {
  state.slots.clear();
  state.used = NONE;
}
