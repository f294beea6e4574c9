#!/usr/bin/env node
import { flush } from "./display/streams.ts";
import { runProgram } from "./program.ts";

const code = await runProgram(process.argv.slice(2));
await flush();
process.exit(code);
