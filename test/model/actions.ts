/** All that can happen next in a world. */

import { CHECKPOINTED } from "../../src/protocol/process.ts";
import { exit, SIGNAL_CODES } from "./host.ts";
import { canCompact, compact, finishWrite, open, stall } from "./journal.ts";
import type { Life } from "./lives.ts";
import type { Model } from "./model.ts";
import { Move } from "./move.ts";
import { FAULTS, type Fault } from "./scenario.ts";
import { ask } from "./user.ts";
import type { Budget, Letter, Run, World } from "./world.ts";

export type Action = { readonly fault?: Fault } & (
  | { readonly type: "deliver" | "drop" | "duplicate" | "delay"; readonly letter: Letter }
  | {
      readonly type: "open" | "write" | "compact" | "stall" | "resend" | "timeout" | "wait";
      readonly service: number;
    }
  | { readonly type: "crash"; readonly service: number; readonly isAfterWrite: boolean }
  | { readonly type: "exit"; readonly run: Run; readonly exitCode: number }
  | { readonly type: "ask" }
);

/** What the cluster does by itself, with no timer and no task ending. */
export function reactions({ letters, shells }: World): Action[] {
  const actions: Action[] = [];
  for (const [at, letter] of letters.entries()) {
    if (letter.lane !== letters[at - 1]?.lane) actions.push({ type: "deliver", letter });
  }
  for (const [service, { value }] of shells.entries()) {
    if (value.journal?.isOpen === false) actions.push({ type: "open", service });
    if (value.writes.length > 0) actions.push({ type: "write", service });
  }
  return actions;
}

/** Those that are no fault, but for waiting. */
export function freeActions(model: Model, world: World): Action[] {
  const actions = reactions(world);
  const isQuiet = actions.every((action) => action.type === "deliver" && action.letter.isLate);
  const mayRepeat = isQuiet || world.shells.some(({ value }) => value.isStalled);
  const line = model.requests[world.answered];
  const isDue = line !== undefined && (line.type !== "event" || (line.when?.(world) ?? true));
  if (isDue && (mayRepeat || !world.isAsking)) actions.push({ type: "ask" });
  for (const run of Object.values(world.runs.value)) {
    if (run.state === "ended" || run.state === "frozen") continue;
    // It may have been about to exit when the signal came.
    if (!run.isEndless) actions.push({ type: "exit", run, exitCode: 0 });
    if (run.signal) actions.push({ type: "exit", run, exitCode: SIGNAL_CODES[run.signal] });
    if (run.signal === "SIGUSR1") actions.push({ type: "exit", run, exitCode: CHECKPOINTED });
  }
  for (const [service, life] of isQuiet ? world.lives.entries() : []) {
    if (life !== null) actions.push({ type: "resend", service });
  }
  return actions;
}

/** When nothing else can happen: the nearest timers, but those that a heartbeat would put off. */
export function waits(world: World): Action[] {
  if (world.budget.value.waits === 0) return [];
  const leftMs = world.lives.map((life) =>
    life === null || isFalseAlarm(world, life) ? Infinity : life.wakeAtMs - life.nowMs,
  );
  const leastMs = Math.min(...leftMs);
  return leftMs.flatMap((ms, service) =>
    ms === leastMs && ms < Infinity ? { type: "wait", service } : [],
  );
}

function isFalseAlarm({ lives, lease, shells }: World, { suspects }: Life): boolean {
  if (suspects === "the leader") return lives.some((life) => life?.epoch === lease.value.revision);
  const isSuspect = (life: Life): boolean =>
    life.actor.address === suspects || life.dialled.some(({ self }) => self === suspects);
  return (
    suspects !== undefined &&
    lives.some((life, at) => life !== null && !shells[at].value.isCutOff && isSuspect(life))
  );
}

export function faults(model: Model, world: World): Action[] {
  const budget = world.budget.value;
  if (budget.total === 0) return [];
  const { timeOut = [], crash = {}, fill = [] } = model.scenario;
  const actions: Action[] = [];
  for (const [at, letter] of world.letters.entries()) {
    if (letter.isLate || letter.lane === world.letters[at - 1]?.lane) continue;
    const [{ type }] = letter.inputs.value;
    if (type === "frame" || type === "lease")
      actions.push({ type: "drop", letter, fault: "drops" });
    if (type !== "frame") continue;
    actions.push({ type: "duplicate", letter, fault: "duplicates" });
    actions.push({ type: "delay", letter, fault: "delays" });
  }
  for (const [service, life] of world.lives.entries()) {
    if (life === null) continue;
    const { name } = model.services[service];
    if (life.wakeAtMs < Infinity && timeOut.includes(name))
      actions.push({ type: "timeout", service, fault: "timeouts" });
    const { writes, isStalled } = world.shells[service].value;
    if (fill.includes(name) && writes.length > 0 && !isStalled)
      actions.push({ type: "stall", service, fault: "fullDisks" });
    if (!(name in crash)) continue;
    // Only a successor reads a snapshot.
    if (budget.crashes > 0 && budget.total > 1 && canCompact({ model, world }, service))
      actions.push({ type: "compact", service, fault: "snapshots" });
    actions.push({ type: "crash", service, isAfterWrite: false, fault: "crashes" });
    if (writes.length > 0)
      actions.push({ type: "crash", service, isAfterWrite: true, fault: "crashes" });
  }
  return actions.filter(({ fault }) => budget[fault] > 0);
}

/** No kind has more left than the total, so that budgets which allow the same are the same. */
export function trimmed(budget: Budget): Budget {
  const kinds = FAULTS.map((kind) => [kind, Math.min(budget[kind] ?? 0, budget.total)] as const);
  const sum = kinds.reduce((all, [, left]) => all + left, 0);
  return { ...budget, ...Object.fromEntries(kinds), total: Math.min(budget.total, sum) };
}

export function act(
  model: Model,
  from: World,
  action: Action,
  notes: string[] | null = null,
): World {
  const move = new Move(model, from, notes);
  const { fault } = action;
  const { budget } = from;
  if (fault !== undefined || action.type === "wait") {
    move.world.budget = model.memo(fault ?? "waits", budget, () => {
      const left = { ...budget.value };
      for (const kind of fault ? [fault, "total"] : ["waits"]) left[kind] -= 1;
      return model.pool.of(trimmed(left));
    });
  }
  perform(move, action);
  const world = move.finish();
  model.scenario.check?.(world, model);
  return world;
}

function perform(move: Move, action: Action): void {
  const { model, world } = move;
  switch (action.type) {
    case "deliver":
    case "drop":
    case "duplicate":
    case "delay": {
      const { to, inputs } = action.letter;
      const { type } = action;
      world.letters.splice(world.letters.indexOf(action.letter), 1);
      if (type === "duplicate" || type === "delay") move.post(model.letter(to, inputs, true));
      if (type === "duplicate" || type === "deliver") move.deliver(to, inputs);
      if (type === "drop" && inputs.value[0].type === "lease")
        move.deliver(to, model.inputs({ type: "leaseUnknown" }));
      return;
    }
    case "open":
      return open(move, action.service);
    case "write":
      return finishWrite(move, action.service, true);
    case "resend":
      return move.resend(action.service);
    case "compact":
      return compact(move, action.service);
    case "stall":
      return stall(move, action.service);
    case "timeout":
    case "wait":
      return move.apply(action.service, model.lives.timeOut(world.lives[action.service]));
    case "crash": {
      const { name, kind } = model.services[action.service];
      if (action.isAfterWrite) finishWrite(move, action.service, false);
      move.kill(action.service);
      if (model.scenario.crash[name] === "restarts" && kind !== "executor")
        move.start(action.service);
      return;
    }
    case "exit":
      return exit(move, action.run, action.exitCode);
    case "ask":
      return ask(move);
  }
}
