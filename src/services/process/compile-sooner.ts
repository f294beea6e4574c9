import { setFlagsFromString } from "node:v8";
import { afterSteps } from "../../runtime/shell/activity.ts";

/** Bytes of bytecode that a function runs between V8's looks at it. V8's own figure is 67,584. */
const INTERRUPT_BUDGET = 4000;
/** A few dozen jobs. Compiling takes about a second of CPU, which would slow the first ones. */
const STEPS_BEFORE = 200;

/**
 * The V8 of Node 20 optimises a function only after thousands of calls, and most of a job's path
 * is called a few times for each job. Later versions have a quicker compiler, and no such flag.
 * Call this once the service has started: with any flag changed, Node compiles its own modules anew.
 */
export function compileSooner(): void {
  if (process.versions.v8.startsWith("11."))
    afterSteps(STEPS_BEFORE, () => setFlagsFromString(`--interrupt-budget=${INTERRUPT_BUDGET}`));
}
