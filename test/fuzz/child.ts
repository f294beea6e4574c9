/** Feeds the parsers. Before each input it notes where it is, for the watchdog in its parent. */
import { openSync, writeSync } from "node:fs";
import { inputsOf, type Target } from "./inputs.ts";

export interface Order {
  readonly names: readonly string[];
  readonly seed: number;
  /** The numbers of its inputs, without the last. */
  readonly range: readonly [number, number];
  /** Where to start, in the first of `names`. */
  readonly from: number;
  /** A file for four doubles: the position in `names`, the input, and those accepted and refused. */
  readonly progress: string;
}

export type Note =
  | { type: "crash"; index: number; message: string }
  | { type: "done"; accepted: number; refused: number; cpuMs: number };

const say = (note: Note) => writeSync(1, `${JSON.stringify(note)}\n`);

export async function feed(targets: Record<string, Target>, order: Order): Promise<void> {
  const [first, end] = order.range;
  const [progress, place] = [openSync(order.progress, "r+"), new Float64Array(4)];
  // Most inputs are refused, and a stack would cost more than the parsing.
  Error.stackTraceLimit = 0;
  // The YAML library reads a variable for every token, which is slow with the real environment.
  process.env = { ...process.env };
  for (const [position, name] of order.names.entries()) {
    const target = targets[name];
    const [inputAt, before] = [inputsOf(target, order.seed), process.cpuUsage()];
    let [accepted, refused] = [0, 0];
    for (let index = position === 0 ? order.from : first; index < end; index++) {
      place.set([position, index, accepted, refused]);
      writeSync(progress, place, 0, place.byteLength, 0);
      const input = inputAt(index);
      try {
        const result = target.parse(input);
        if (result instanceof Promise) await result;
        accepted++;
      } catch (error) {
        const isClear = error instanceof target.refusal && error.message !== "";
        if (isClear && index >= target.samples.length) refused++;
        else {
          const text = await describe(error, () => target.parse(inputAt(index)));
          say({
            type: "crash",
            index,
            message: `${isClear ? "a sample was refused: " : ""}${text}`,
          });
        }
      }
    }
    const { user, system } = process.cpuUsage(before);
    say({ type: "done", accepted, refused, cpuMs: (user + system) / 1000 });
  }
}

/** Brings the error about again, this time with its stack. */
async function describe(error: unknown, again: () => unknown): Promise<string> {
  Error.stackTraceLimit = 5;
  try {
    await again();
    return String(error).slice(0, 1000);
  } catch (second) {
    return String((second instanceof Error && second.stack) || second).slice(0, 1000);
  } finally {
    Error.stackTraceLimit = 0;
  }
}
