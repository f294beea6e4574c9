/** Runs in the instrumented copy of the project, and searches one scenario for each message. */
import { Violation } from "../scenario.ts";
import { Switches } from "./switches.ts";

export interface Trial {
  readonly scenario: string;
  /** Null for the real code. */
  readonly mutant: number | null;
  readonly maxStates?: number;
}

export interface Outcome {
  readonly violation?: { readonly invariant: string; readonly report: string };
  readonly states: number;
  readonly reached: readonly number[];
}

globalThis.switches = new Switches(null);
const { SCENARIOS } = await import("../catalog.ts");
const { explore } = await import("../search.ts");

function search({ scenario: name, mutant, maxStates }: Trial): Outcome {
  const scenario = SCENARIOS.find((one) => one.name === name);
  const switches = new Switches(mutant);
  globalThis.switches = switches;
  try {
    const { violation, states } = explore(scenario, scenario.bounds, maxStates);
    return { violation, states, reached: [...switches.reached] };
  } catch (error) {
    // It did not get through the set-up.
    if (!(error instanceof Violation)) throw error;
    const violation = { invariant: error.invariant, report: `${name}: ${error.message}` };
    return { violation, states: 0, reached: [] };
  }
}

process.on("message", (trial: Trial) => process.send(search(trial)));
process.send(SCENARIOS.map(({ name }) => name));
