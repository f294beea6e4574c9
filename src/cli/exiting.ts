import { closeSync } from "node:fs";
import { isatty } from "node:tty";
import { flush } from "./display/streams.ts";

/** Runs a command, and ends the process with its code once its output is written. */
export async function runAndExit(run: () => Promise<number>): Promise<never> {
  // As it exits, Node restores the modes of its terminals, and aborts if one has been hung up.
  const terminals = [0, 1, 2].filter(isatty);
  process.on("exit", () => {
    for (const fd of terminals) if (!isatty(fd)) closeSync(fd);
  });
  const code = await run();
  await flush();
  process.exit(code);
}
