import { PassThrough, type Readable } from "node:stream";
import type { InputPump } from "./input-pump.ts";

/**
 * Sends a stream to each of some ranks, as fast as the slowest of them reads. Resolves once all
 * have ended, or `signal` aborts. `open` is called when the first is ready for input.
 */
export async function feedRanks(
  pumps: readonly InputPump[],
  open: () => Readable,
  signal: AbortSignal,
): Promise<void> {
  if (pumps.length === 1) return pumps[0]?.run(open, signal);
  const copies = pumps.map(() => new PassThrough());
  const source = open().setMaxListeners(0);
  for (const copy of copies) source.pipe(copy);
  source.once("error", () => {
    for (const copy of copies) copy.end();
  });
  const feed = async (pump: InputPump, at: number): Promise<void> => {
    const copy = copies[at] as PassThrough;
    await pump.run(() => copy, signal).finally(() => source.unpipe(copy));
  };
  await Promise.all(pumps.map(feed));
}
