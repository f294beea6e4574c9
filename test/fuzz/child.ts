/** Feeds the parsers. Before each input it notes where it is, for the watchdog in its parent. */
import { openSync, writeSync } from "node:fs";
import { inputsOf, type Target } from "./inputs.ts";

export interface Order {
  /** The URL of a module that exports `TARGETS`. */
  readonly module: string;
  readonly names: readonly string[];
  readonly seed: number;
  readonly inputs: number;
  /** Where to start, in the first of `names`. */
  readonly from: number;
  /** A file for four doubles: the position in `names`, the input, and those accepted and refused. */
  readonly progress: string;
}

export type Note =
  | { type: "crash"; name: string; index: number; message: string }
  | { type: "done"; name: string; accepted: number; refused: number };

const order: Order = JSON.parse(process.argv[2]);
const { TARGETS } = await import(order.module);
const progress = openSync(order.progress, "r+");
const say = (note: Note) => writeSync(1, `${JSON.stringify(note)}\n`);
// Most inputs are refused, and a long stack would cost more than the parsing.
Error.stackTraceLimit = 3;

for (const [position, name] of order.names.entries()) {
  const target: Target = TARGETS[name];
  const inputAt = inputsOf(target, order.seed);
  let [accepted, refused] = [0, 0];
  for (let index = position === 0 ? order.from : 0; index < order.inputs; index++) {
    writeSync(progress, Float64Array.of(position, index, accepted, refused), 0, 32, 0);
    const input = inputAt(index);
    try {
      await target.parse(input);
      accepted++;
    } catch (error) {
      const isClear = error instanceof target.refusal && error.message !== "";
      if (isClear && index >= target.samples.length) refused++;
      else say({ type: "crash", name, index, message: describe(error, isClear) });
    }
  }
  say({ type: "done", name, accepted, refused });
}

function describe(error: unknown, isOfSample: boolean): string {
  const text = (error instanceof Error && error.stack) || String(error);
  return `${isOfSample ? "a valid sample was refused: " : ""}${text.slice(0, 1000)}`;
}
