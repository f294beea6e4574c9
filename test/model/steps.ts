/** Steps in the model: their processes, which are runs inside a task's, and their client. */
import type { HostEffect } from "../../src/actors/actor.ts";
import { NONE } from "../../src/protocol/resources.ts";
import { keyOf } from "../../src/protocol/slot.ts";
import type { StepRef } from "../../src/protocol/steps.ts";
import type { Move } from "./move.ts";
import { Violation } from "./scenario.ts";
import type { Run, World } from "./world.ts";

export function keyOfStep({ framework, task, step }: StepRef): string {
  return keyOf(framework, `${task}/${step}`);
}

/** Those that have not ended. */
export function stepsIn(
  { runs }: World,
  { framework, task }: Pick<Run, "framework" | "task">,
): Run[] {
  return Object.values(runs.value).filter(
    ({ step, state }) => step?.framework === framework && step.task === task && state !== "ended",
  );
}

/** It has its task's slot, which must therefore stay open, and no resources of its own. */
export function runOfStep(
  move: Move,
  { part, ...effect }: Extract<HostEffect, { type: "startStep" }>,
): Run {
  const { framework, task, step } = effect;
  const runs = move.world.runs.value;
  const key = keyOfStep(effect);
  if (key in runs) throw new Violation("an attempt starts at most once", `${key} started twice`);
  const { slot, machine, generation, state } = runs[keyOf(framework, task)];
  const sights = { running: "a step", frozen: "a step in a frozen task", ended: "a step too late" };
  move.see(sights[state], `${task}/${step}`);
  return {
    ...{
      framework,
      task: `${task}/${step}`,
      step: { framework, task, step },
      slot,
      machine,
      generation,
    },
    ...{ resources: NONE, command: part.command, of: key, isGang: false, state },
    isEndless: part.command[0] !== "run",
  };
}
