/** The machine under an agent. Its executor outlives the agent, and tasks die with the executor. */
import type { HostEffect, Input } from "../../src/actors/actor.ts";
import { freezesAt } from "../../src/protocol/loans.ts";
import type { ProcessSpec, TaskRef } from "../../src/protocol/process.ts";
import { keyOf } from "../../src/protocol/slot.ts";
import { checkGeneration, checkMachine, checkQuiesced, checkStart } from "./invariants.ts";
import type { Move } from "./move.ts";
import { Violation } from "./scenario.ts";
import { keyOfStep, runOfStep, stepsIn } from "./steps.ts";
import type { Machine, Run } from "./world.ts";

export const SIGNAL_CODES = { SIGKILL: 137, SIGUSR1: 138, SIGTERM: 143 } as const;

/** The command of a task whose first attempt only a signal ends. */
export const ENDLESS = "endless";

/** The command of a task whose every attempt only a signal ends. */
export const SERVER = "server";

/** The command of a task that grows to 100 MiB, which is more than a borrower may have at first. */
export const HUNGRY = "hungry";
const HUNGRY_MEM = 100_000;

/** The command of a task that no machine can start. */
export const MISSING = "missing";

export function performOnHost(move: Move, machine: number, effect: HostEffect): void {
  const { world, model } = move;
  const { executor } = model.machines[machine];
  switch (effect.type) {
    case "spawn":
      return spawn(move, machine, effect.process);
    case "signal":
    case "freeze":
    case "thaw":
      return disturb(move, machine, effect);
    case "sendSignal": {
      const run = world.runs.value[keyOf(effect.framework, effect.task)];
      if (run.isSignalled)
        throw new Violation("nothing happens without cause", `${run.task} is signalled twice`);
      move.see(`its user's ${effect.signal}`, run.task);
      return changeRun(move, run, { isSignalled: true });
    }
    case "storeCheckpoint": {
      const { framework, task } = effect;
      const stored = {
        type: "checkpointStored",
        framework,
        task,
        name: keyOf(framework, task),
      } as const;
      return move.post(model.letter(executor, model.inputs(stored)));
    }
    case "probe": {
      const problem = world.machines[machine].value.isBroken ? "it is broken" : null;
      return move.post(model.letter(executor, model.inputs({ type: "probed", problem })));
    }
    case "startStep": {
      const run = runOfStep(move, effect);
      changeRun(move, run, {});
      return run.state === "ended" ? tellOfStep(move, run) : undefined;
    }
    case "stopStep": {
      const run = world.runs.value[keyOfStep(effect)];
      if (run.state === "ended") return;
      move.see("a step is stopped", run.task);
      return changeRun(move, run, { signal: effect.signal });
    }
    case "allowMemory": {
      const { framework, task, allowance } = effect;
      const run = world.runs.value[keyOf(framework, task)];
      if (run?.command[0] !== HUNGRY || allowance === null || freezesAt(allowance) > HUNGRY_MEM)
        return;
      move.see("a borrower nears its allowance", task);
      const use = { usedMem: freezesAt(allowance), isShort: false };
      const news = model.inputs({ type: "outgrown", framework, task, ...use });
      // Late, as it may grow at any time.
      return move.post(model.letter(executor, news, true));
    }
    case "forgetStep":
    case "readdress":
      return;
    case "releaseSlot": {
      const run = runsOn(move, machine).find(({ slot }) => slot === effect.slot);
      if (run === undefined) return;
      throw new Violation("no resource is lent twice", `${run.task} runs in a released slot`);
    }
    case "watchExecutor":
      if (effect.generation !== world.machines[machine].value.generation) {
        // The one asked for never started, and any other is a stray.
        change(move, machine, { generation: null, isWatched: false });
        if (world.lives[executor] !== null) move.kill(executor);
      }
      change(move, machine, { isWatched: true });
      if (world.lives[executor] === null) executorDied(move, machine);
      return;
    case "startExecutor":
      if (world.lives[executor] !== null)
        throw new Violation("no actor fails", "an agent started a second executor");
      change(move, machine, { generation: effect.generation, isWatched: true });
      return move.start(executor, effect.generation);
    default:
      throw new Error(`the model's host cannot ${(effect as HostEffect).type}`);
  }
}

export function agentDied(move: Move, machine: number): void {
  change(move, machine, { isWatched: false });
}

export function executorDied(move: Move, machine: number): void {
  const { world, model } = move;
  for (const run of runsOn(move, machine)) changeRun(move, run, { state: "ended" });
  const { generation, isWatched } = world.machines[machine].value;
  if (!isWatched) return;
  change(move, machine, { isWatched: false });
  const started = Object.values(world.runs.value)
    .filter((run) => run.machine === machine && run.generation === generation && !run.step)
    .map(({ framework, task }) => ({ framework, task }))
    .sort((a, b) => a.task.localeCompare(b.task));
  const gone = model.inputs({ type: "executorGone", started });
  move.post(model.letter(model.machines[machine].agent, gone));
}

export function exit(move: Move, run: Run, exitCode: number): void {
  const { model } = move;
  const { executor } = model.machines[run.machine];
  changeRun(move, run, { state: "ended", exitCode });
  if (run.step) return exitStep(move, run);
  const ref = { framework: run.framework, task: run.task };
  const reason = exitCode > 128 ? "signal" : "exit";
  const lingering = stepsIn(move.world, run).length > 0;
  const news: Input[] = [
    { type: "exited", ...ref, exit: { reason, exitCode }, lingering },
    ...(lingering ? [] : [goneOf(ref)]),
  ];
  if (model.scenario.slow?.exits) {
    for (const input of news) move.post(model.letter(executor, model.inputs(input)));
  } else {
    const both = model.memo(`exit ${exitCode} ${lingering}`, keyOf(run.framework, run.task), () =>
      model.inputs(...news),
    );
    move.deliver(executor, both);
  }
}

function goneOf({ framework, task }: TaskRef): Input {
  return { type: "gone", framework, task, stdoutBytes: 0, stderrBytes: 0 };
}

function tellOfStep(move: Move, run: Run, news: Input = { type: "stepExited", ...run.step }): void {
  const { model } = move;
  const letter = model.letter(model.machines[run.machine].executor, model.inputs(news));
  move.post(letter, !model.scenario.slow?.exits);
}

/** Its task is not gone until it is. */
function exitStep(move: Move, run: Run): void {
  tellOfStep(move, run);
  const task = move.world.runs.value[keyOf(run.framework, run.step.task)];
  if (task.state === "ended" && stepsIn(move.world, task).length === 0)
    tellOfStep(move, run, goneOf(task));
}

function spawn(move: Move, machine: number, process: ProcessSpec): void {
  const { framework, task, slot, resources, command } = process;
  const isMissing = command[0] === MISSING;
  if (isMissing || move.world.machines[machine].value.isBroken) {
    const reason = isMissing ? "not-found" : "spawn-failed";
    const news = move.model.inputs(
      { type: "exited", framework, task, exit: { reason }, lingering: false },
      { type: "gone", framework, task, stdoutBytes: 0, stderrBytes: 0 },
    );
    return move.post(move.model.letter(move.model.machines[machine].executor, news));
  }
  const env = { ...process.sharedEnv, ...process.env };
  const run: Run = {
    framework,
    task,
    slot,
    machine,
    generation: move.world.machines[machine].value.generation,
    resources,
    command,
    of: env.ALLOT_JOB_ID
      ? `task ${env.ALLOT_COMPONENT}[${env.ALLOT_TASK_INDEX}] of job ${env.ALLOT_JOB_ID}`
      : task,
    isGang: env.ALLOT_GANG_SIZE !== undefined,
    ...(env.ALLOT_GANG_SIZE &&
      process.checkpoints && {
        gang: `${env.ALLOT_JOB_ID} ${env.ALLOT_ATTEMPT}`,
        from: process.checkpoints.from,
      }),
    isEndless:
      command[0] === SERVER || (command[0] === ENDLESS && (env.ALLOT_ATTEMPT ?? "1") === "1"),
    state: "running",
  };
  move.see(slot === keyOf(framework, task) ? "started" : "started from a slot's queue", task);
  checkStart(move, run);
  checkGeneration(move, run);
  changeRun(move, run, {});
  checkMachine(move, machine, runsOn(move, machine));
}

function disturb(
  move: Move,
  machine: number,
  effect: Extract<HostEffect, { type: "signal" | "freeze" | "thaw" }>,
): void {
  const run = move.world.runs.value[keyOf(effect.framework, effect.task)];
  const what = effect.type === "signal" ? effect.signal : effect.type;
  for (const step of what === "SIGUSR1" ? [] : stepsIn(move.world, run)) {
    const signal = effect.type === "signal" ? effect.signal : step.signal;
    if (what !== "thaw")
      move.see(`a step is ${what === "freeze" ? "frozen" : "signalled"} with its task`);
    changeRun(move, step, {
      state: what === "freeze" ? "frozen" : "running",
      ...(signal && { signal }),
    });
  }
  if (run.state === "ended") return move.see(`${what} too late`, run.task);
  move.see(what, run.task);
  if (what === "SIGUSR1") checkQuiesced(move, run);
  if (effect.type === "signal") {
    const thaws = run.state === "frozen" && effect.signal !== "SIGUSR1";
    changeRun(move, run, { signal: effect.signal, ...(thaws && { state: "running" }) });
  } else {
    changeRun(move, run, { state: effect.type === "freeze" ? "frozen" : "running" });
    checkMachine(move, machine, runsOn(move, machine));
  }
}

function runsOn({ world }: Move, machine: number): Run[] {
  return Object.values(world.runs.value).filter(
    (run) => run.machine === machine && run.state !== "ended",
  );
}

function changeRun({ world, model }: Move, run: Run, change: Partial<Run>): void {
  const key = keyOf(run.framework, run.task);
  const before = world.runs;
  world.runs = model.memo(`run ${key} ${JSON.stringify([run, change])}`, before, () =>
    model.pool.of({ ...before.value, [key]: { ...run, ...change } }),
  );
}

export function change({ world, model }: Move, machine: number, to: Partial<Machine>): void {
  world.machines[machine] = model.pool.of({ ...world.machines[machine].value, ...to });
}
