/** `npm run chaos`: the real actors under seeded faults. See docs/simulator.md. */
import { Command, InvalidArgumentError, Option } from "commander";
import { WORKLOADS, type WorkloadName } from "../test/chaos/run.ts";
import { type ChaosSummary, parseSeeds, runSeeds } from "../test/chaos/summary.ts";

const MAX_LISTED_VIOLATIONS = 30;

type Seeds = ReturnType<typeof parseSeeds>;

function seedsOption(text: string): Seeds {
  try {
    return parseSeeds(text);
  } catch (error) {
    throw new InvalidArgumentError(error instanceof Error ? error.message : String(error));
  }
}

function print({ runs, attempts, faults, snapshots, violations, digest }: ChaosSummary): void {
  const row = (label: string, value: string | number) => console.log(label.padEnd(20) + value);
  row("runs", runs);
  for (const [title, counts] of Object.entries({ attempts, faults })) {
    console.log(title);
    for (const [kind, count] of Object.entries(counts)) row(`  ${kind}`, count);
  }
  row("snapshots", snapshots);
  row("violations", violations.length);
  for (const { seed, invariant, atMs, message } of violations.slice(0, MAX_LISTED_VIOLATIONS)) {
    console.log(`  seed ${seed}, at ${atMs / 1000} s: ${invariant}: ${message}`);
  }
  const only = options.only ? ` --only ${options.only}` : "";
  if (violations[0])
    console.log(`  see: npm run chaos -- --seeds ${violations[0].seed}${only} --trace`);
  row("digest", digest);
}

const options = new Command("npm run chaos --")
  .description("Run the real actors on virtual time, under faults drawn from each seed.")
  .addOption(
    new Option("--seeds <list>", "like 7, 1-10000 or 3,10-20")
      .argParser(seedsOption)
      .default(parseSeeds("1-1000"), "1-1000"),
  )
  .addOption(new Option("--only <workload>", "run no other").choices(Object.keys(WORKLOADS)))
  .option("--json", "print the summary as JSON")
  .addOption(new Option("--trace", "print all that happens").conflicts("json"))
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<{ seeds: Seeds; only?: WorkloadName; json?: true; trace?: true }>();

const showsProgress = process.stderr.isTTY && !options.trace;
const summary = runSeeds(
  options.seeds,
  { only: options.only, trace: options.trace && console.log },
  (soFar) => {
    if (!showsProgress) return;
    process.stderr.write(`\r${soFar.runs} runs, ${soFar.violations.length} violations`);
  },
);
if (showsProgress) process.stderr.write("\r\x1b[K");
if (options.json) console.log(JSON.stringify(summary, null, 2));
else print(summary);
process.exitCode = summary.violations.length === 0 ? 0 : 1;
