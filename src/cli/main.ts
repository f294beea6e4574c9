#!/usr/bin/env node
import { runAndExit } from "./exiting.ts";
import { runProgram } from "./program.ts";

await runAndExit(() => runProgram(process.argv.slice(2)));
