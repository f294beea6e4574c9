#!/usr/bin/env node
import { closeSync } from "node:fs";
import { isatty } from "node:tty";
import { flush } from "./display/streams.ts";
import { runProgram } from "./program.ts";

// As it exits, Node restores the modes of its terminals, and aborts if one has been hung up.
const terminals = [0, 1, 2].filter(isatty);
process.on("exit", () => {
  for (const fd of terminals) if (!isatty(fd)) closeSync(fd);
});

const code = await runProgram(process.argv.slice(2));
await flush();
process.exit(code);
