/** `npm run model`: searches each scenario to its deep bounds. See docs/model-checking.md. */
import { Command } from "commander";
import { SCENARIOS } from "../test/model/catalog.ts";
import { describeBounds } from "../test/model/scenario.ts";
import { explore } from "../test/model/search.ts";
import { writeTable } from "../test/model/table.ts";

const program = new Command("npm run model --")
  .description("Search every order of events in small clusters of the real actors.")
  .argument("[words...]", "only the scenarios whose names hold one of these")
  .option("--quick", "keep to the bounds of the tests")
  .option("--write", "with --quick, put the counts of states in docs/model-checking.md")
  .option("--json", "print the results as JSON")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const { quick, json, write } = program.opts<{ quick?: true; json?: true; write?: true }>();
const words = program.args;
if (write && (!quick || words.length > 0))
  program.error("--write needs --quick, and every scenario");

const chosen = SCENARIOS.filter(
  ({ name }) => words.length === 0 || words.some((word) => name.includes(word)),
);
if (chosen.length === 0) {
  const names = SCENARIOS.map(({ name }) => `  ${name}`);
  program.error(["no scenario has such a name. There are:", ...names].join("\n"));
}

const width = Math.max(...chosen.map(({ name }) => name.length));

function printRow(name: string, numbers: (string | number)[], rest: string): void {
  const cells = numbers.map((cell) => cell.toLocaleString("en-US").padStart(13));
  if (!json) console.log(`${name.padEnd(width)}${cells.join("")}  ${rest}`.trimEnd());
}

printRow("scenario", ["states", "transitions", "actor states", "depth", "CPU seconds"], "faults");
const results = chosen.map((scenario) => {
  const bounds = quick ? scenario.bounds : scenario.deepBounds;
  const before = process.cpuUsage();
  const result = explore(scenario, bounds);
  const { user, system } = process.cpuUsage(before);
  const cpuSeconds = Math.round((user + system) / 1e5) / 10;
  const { states, transitions, actorStates, depth, verdict, violation } = result;
  const counts = [states, transitions, actorStates, depth, cpuSeconds];
  const warning = verdict === "holds" ? "" : `: ${verdict.toUpperCase()}`;
  printRow(scenario.name, counts, describeBounds(bounds) + warning);
  if (violation && !json) console.log(`\n${violation.report}\n`);
  return { scenario: scenario.name, bounds, ...result, cpuSeconds };
});

const sum = (of: "states" | "transitions" | "actorStates" | "cpuSeconds"): number =>
  results.reduce((total, result) => total + result[of], 0);
printRow("all", [sum("states"), sum("transitions"), sum("actorStates"), "", sum("cpuSeconds")], "");
if (json) console.log(JSON.stringify({ states: sum("states"), results }, null, 2));
const allHold = results.every(({ verdict }) => verdict === "holds");
if (write && allHold) writeTable(new Map(chosen.map((one, at) => [one, results[at].states])));
process.exitCode = allHold ? 0 : 1;
