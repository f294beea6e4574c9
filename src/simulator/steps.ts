import type { HostEffect, Input } from "../actors/actor.ts";
import type { TaskRef } from "../protocol/process.ts";
import type { StepRef } from "../protocol/steps.ts";
import type { Agenda } from "./agenda.ts";

interface RunningStep extends StepRef {
  report(input: Input): void;
}

/** The steps on one machine. `sleep N` runs for N seconds, and any other command ends at once. */
export class SimulatedSteps {
  readonly #agenda: Agenda;
  readonly #running = new Set<RunningStep>();

  constructor(agenda: Agenda) {
    this.#agenda = agenda;
  }

  perform(effect: Extract<HostEffect, StepRef>, report: RunningStep["report"]): void {
    const { framework, task, step } = effect;
    if (effect.type === "stopStep") this.end(effect);
    if (effect.type !== "startStep") return;
    const [program, seconds] = effect.part.command;
    const ref = { framework, task, step };
    this.#running.add({ ...ref, report });
    this.#agenda.after(program === "sleep" ? 1000 * Number(seconds) : 0, () => this.end(ref));
  }

  /** Without `step`, all of the task's. */
  end({ framework, task, step }: TaskRef & { readonly step?: string }): void {
    for (const running of this.#running) {
      const { report, ...ref } = running;
      if (ref.framework !== framework || ref.task !== task || (step ?? ref.step) !== ref.step)
        continue;
      this.#running.delete(running);
      report({ type: "stepExited", ...ref });
    }
  }
}
