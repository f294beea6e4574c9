#!/usr/bin/env node
/** `dist/allot.js`. It is CommonJS, as Node takes a fifth longer to start a module. */
import { loadProgram } from "./program-file.ts";

void loadProgram<typeof import("../main.ts")>(`${__dirname}/allot.program`).main();
