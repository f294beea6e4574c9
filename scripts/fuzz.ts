/** `npm run fuzz`: seeded inputs for every parser. See docs/fuzzing.md. */
import { availableParallelism } from "node:os";
import { Argument, Command, InvalidArgumentError } from "commander";
import { fuzz, type Result } from "../test/fuzz/harness.ts";
import { TARGETS } from "../test/fuzz/targets.ts";

const MAX_SHOWN_BYTES = 200;

function wholeNumber(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("It must be a whole number of at most nine digits.");
}

const program = new Command("npm run fuzz --")
  .description("Feed each parser damaged and generated inputs, and look for crashes and hangs.")
  .addArgument(new Argument("[name...]", "by default, all").choices(Object.keys(TARGETS)))
  .option("--inputs <n>", "for each parser", wholeNumber, 1_000_000)
  .option("--seed <s>", "the same seed gives the same inputs", wholeNumber, 1)
  .option("--json", "print the results as JSON, with each finding's input in base64")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const { inputs, seed, json } = program.opts<{ inputs: number; seed: number; json?: true }>();

function row(name: string, ...cells: (string | number)[]): void {
  console.log(name.padEnd(16) + cells.map((cell) => String(cell).padStart(10)).join(""));
}

function print({ name, accepted, refused, cpuMs, findings }: Result): void {
  row(name, accepted, refused, findings.length, (cpuMs / 1000).toFixed(1));
  for (const { kind, index, message, input } of findings) {
    const shown = JSON.stringify(input.toString("latin1", 0, MAX_SHOWN_BYTES));
    console.log(`  ${kind} at input ${index}, of ${input.length} bytes: ${shown}`);
    console.log(message.replace(/^/gm, "    "));
  }
}

// So that the child is ended too.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
if (!json) row(`seed ${seed}`, "accepted", "refused", "findings", "CPU s");
const results = await fuzz({
  module: new URL("../test/fuzz/targets.ts", import.meta.url).href,
  names: program.args.length > 0 ? program.args : Object.keys(TARGETS),
  seed,
  inputs,
  processes: availableParallelism(),
  onResult: json ? undefined : print,
});
if (json) {
  const targets = results.map(({ findings, ...counts }) => ({
    ...counts,
    findings: findings.map((each) => ({ ...each, input: each.input.toString("base64") })),
  }));
  console.log(JSON.stringify({ seed, inputs, targets }, null, 2));
}
process.exitCode = results.some(({ findings }) => findings.length > 0) ? 1 : 0;
