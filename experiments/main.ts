/** `npm run experiment`: see docs/experiments.md and docs/applications.md. */

import { Command } from "commander";
import { InputError } from "../src/job-file/errors.ts";
import { images } from "./images.ts";
import { interactive } from "./interactive.ts";
import { lanes } from "./lanes.ts";
import { locality } from "./locality.ts";
import { lottery } from "./lottery.ts";
import { mesosModel } from "./mesos-model.ts";
import { packing } from "./packing.ts";
import { placement } from "./placement.ts";
import { auto } from "./placement-auto.ts";
import { sharing } from "./sharing.ts";
import { commandFor } from "./support/experiment.ts";
import { traces } from "./traces.ts";

const EXIT_BAD_USAGE = 2;

const COMMANDS = [
  commandFor(mesosModel),
  commandFor(locality),
  commandFor(sharing),
  commandFor(lanes),
  commandFor(lottery),
  commandFor(traces),
  commandFor(packing),
  commandFor(interactive),
  commandFor(images),
  commandFor(placement),
  commandFor(auto),
];

const program = new Command("npm run experiment --")
  .description("Measure how allot shares a cluster: on virtual time, or in network namespaces.")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT_BAD_USAGE));
for (const command of COMMANDS) program.addCommand(command.copyInheritedSettings(program));

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  console.error(`error: ${error.message}`);
  process.exitCode = EXIT_BAD_USAGE;
}
