import { setFlagsFromString } from "node:v8";
import { watchSteps } from "../../runtime/shell/activity.ts";

/** Bytes of bytecode that a function runs between V8's looks at it. */
const BUDGET = { sooner: 4000, usual: 67_584 };
/** A few dozen jobs. Compiling takes about a second of CPU, which would slow the first ones. */
const STEPS_BEFORE = 200;
/** So many inputs at once make the code hot anyway, and leave no CPU to compile it twice. */
const FLOOD_INPUTS = 200;

/**
 * The V8 of Node 20 optimises a function only after thousands of calls, and most of a job's path
 * is called a few times for each job. Later versions have a quicker compiler, and no such flag.
 * Call this once the service has started: with any flag changed, Node compiles its own modules anew.
 */
export function compileSooner(): void {
  if (!process.versions.v8.startsWith("11.")) return;
  let steps = 0;
  watchSteps((inputs) => {
    if (inputs >= FLOOD_INPUTS) {
      if (steps >= STEPS_BEFORE) setFlagsFromString(`--interrupt-budget=${BUDGET.usual}`);
      watchSteps(() => {});
    } else if (++steps === STEPS_BEFORE) {
      setFlagsFromString(`--interrupt-budget=${BUDGET.sooner}`);
    }
  });
}
