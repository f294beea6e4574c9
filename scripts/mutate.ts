/** `npm run mutate`: takes out each store and each fencing check in turn. See docs/model-checking.md. */
import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { Command } from "commander";
import { ensure } from "../src/protocol/collections.ts";
import { makeCopy, Searchers } from "../test/model/mutation/copy.ts";
import type { Mutant } from "../test/model/mutation/find.ts";
import type { Outcome } from "../test/model/mutation/worker.ts";

/** A mutant may have states without end. Its search stops this far past the real code's count. */
const MAX_MORE_STATES = 20_000;
const MAX_PROCESSES = 8;
/** By mutant, the scenario that caught it last. It only says what to try first. */
const CATCHES = new URL("../test/model/mutation/catches.json", import.meta.url);

const program = new Command("npm run mutate --")
  .description("Take out each store and fencing check in turn. The model checker must catch each.")
  .argument("[words...]", "only the mutants whose file or code holds one of these")
  .option("--in <words...>", "only the scenarios whose names hold one of these")
  .option("--list", "name the mutants, and search nothing")
  .option("--trace", "print how each was caught")
  .option("--save", "remember which scenario caught each, to try it first")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse();
const options = program.opts<{ in?: string[]; list?: true; trace?: true; save?: true }>();
const holdsOne = (text: string, words: string[] = []): boolean =>
  words.length === 0 || words.some((word) => text.includes(word));

process.on("SIGINT", () => process.exit(130));
const { mutants, worker } = makeCopy();
const chosen = mutants.filter(({ place, name }) => holdsOne(`${place} ${name}`, program.args));
if (chosen.length === 0) program.error("no mutant has such a name: see --list");
if (options.list) {
  for (const { place, name } of chosen) console.log(`${place} ${name}`);
  process.exit();
}

const searchers = new Searchers(worker, Math.min(availableParallelism(), MAX_PROCESSES));
const scenarios = (await searchers.scenarios).filter((name) => holdsOne(name, options.in));
if (scenarios.length === 0) program.error("no scenario has such a name");
const catches: Record<string, string> = JSON.parse(readFileSync(CATCHES, "utf8"));
const baselines = new Map<string, Promise<Outcome>>();

/** A catch counts only in a scenario that the real code passes. */
function baseline(scenario: string): Promise<Outcome> {
  return ensure(baselines, scenario, async () => {
    const outcome = await searchers.search({ scenario, mutant: null });
    if (outcome.violation === undefined) return outcome;
    console.error(`The real code fails.\n${outcome.violation.report}`);
    process.exit(1);
  });
}

/** The last catch, and then the smallest first. */
async function* candidates({ name }: Mutant): AsyncGenerator<string> {
  if (scenarios.includes(catches[name])) yield catches[name];
  const rest = scenarios.filter((scenario) => scenario !== catches[name]);
  const sized = rest.map(async (scenario) => ({ scenario, ...(await baseline(scenario)) }));
  for (const { scenario } of (await Promise.all(sized)).sort((a, b) => a.states - b.states))
    yield scenario;
}

async function isCaught(mutant: Mutant): Promise<boolean> {
  const { id, place, name } = mutant;
  let tried = 0;
  for await (const scenario of candidates(mutant)) {
    const { reached, states } = await baseline(scenario);
    if (!reached.includes(id)) continue;
    tried += 1;
    const maxStates = states + MAX_MORE_STATES;
    const { violation } = await searchers.search({ scenario, mutant: id, maxStates });
    if (violation === undefined) continue;
    const how = options.trace
      ? violation.report
      : `${scenario}: "${violation.invariant}" is broken`;
    console.log(`caught  ${place} ${name}\n        ${how}`);
    catches[name] = scenario;
    return true;
  }
  const why =
    tried === 0 ? "no scenario gives it anything to do" : `${tried} scenarios do without it`;
  console.log(`MISSED  ${place} ${name}\n        ${why}`);
  return false;
}

const missed = (await Promise.all(chosen.map(isCaught))).filter((caught) => !caught).length;
searchers.stop();
if (options.save) {
  const kept = mutants.map(({ name }) => [name, catches[name]]).sort();
  writeFileSync(CATCHES, `${JSON.stringify(Object.fromEntries(kept), null, 2)}\n`);
}
const stores = chosen.filter(({ kind }) => kind === "store").length;
console.log(`\n${stores} stores and ${chosen.length - stores} fencing checks: ${missed} missed`);
if (missed > 0) console.log("Add a scenario that needs each, or remove the line if none can.");
process.exitCode = missed === 0 ? 0 : 1;
