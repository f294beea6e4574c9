import { expect, test } from "vitest";
import { readPureLayers } from "./copy.ts";
import { instrument } from "./find.ts";
import { Switches } from "./switches.ts";

const SOURCE = `
function save(actor, value) {
  const record = { value };
  actor.known.push(value);
  actor.effects.push({ type: "store", record });
}
function commit(actor, record) {
  actor.records.push(record);
}
function step(actor, frame) {
  if (frame.epoch < actor.leaderEpoch || actor.term === null || frame.count > actor.count) return;
  save(actor, "first");
  save(actor, "second");
  commit(actor, "third");
}`;

const { mutants, changed } = instrument(new Map([["actor.ts", SOURCE]]));

/** What the actor knows, and what it has stored, after a frame of that epoch. */
function run(code: string | null, epoch: number) {
  const switches = new Switches(code && mutants.find(({ name }) => name.includes(code)).id);
  const step = new Function("globalThis", `${changed.get("actor.ts")}; return step`)({ switches });
  const actor = { leaderEpoch: 2, term: 1, known: [], effects: [], records: [] };
  step(actor, { epoch });
  const stored = [...actor.effects.flatMap(({ record }) => record?.value ?? []), ...actor.records];
  return { known: actor.known, stored };
}

test("each call that stores is found, and each comparison of epochs, and nothing else", () => {
  expect(mutants.map(({ place, name }) => `${place} ${name}`)).toEqual([
    'actor.ts:12 step: save(actor, "first")',
    'actor.ts:13 step: save(actor, "second")',
    'actor.ts:14 step: commit(actor, "third")',
    "actor.ts:11 step: frame.epoch < actor.leaderEpoch",
  ]);
});

test("a store that is taken out still changes the state", () => {
  const known = ["first", "second"];
  expect(run(null, 2)).toEqual({ known, stored: ["first", "second", "third"] });
  expect(run("first", 2)).toEqual({ known, stored: ["second", "third"] });
  expect(run("third", 2)).toEqual({ known, stored: ["first", "second"] });
});

test("a check that is taken out lets an old epoch pass", () => {
  expect(run(null, 1).known).toEqual([]);
  expect(run("epoch", 1).known).toEqual(["first", "second"]);
});

// One that stored in a way that is not understood would shrink to a single mutant, which is caught.
test("the stores of every actor with a journal are found one by one", () => {
  const stores = instrument(readPureLayers()).mutants.filter(({ kind }) => kind === "store");
  for (const folder of ["actors/master", "actors/agent", "frameworks/batch"]) {
    const own = stores.filter(({ place }) => place.startsWith(`src/${folder}/`));
    expect(own.length, folder).toBeGreaterThan(3);
  }
});
