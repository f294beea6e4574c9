/** Claims must not take from each other for ever, or a master would offer and rescind without end. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { isDue } from "../../src/allocator/allocate.ts";
import { explain } from "../../src/allocator/explain.ts";
import { seed } from "../support/wait.ts";
import { Pool } from "./pool.ts";

const MAX_PASSES = 50;

const small = (max) => fc.integer({ min: 1, max });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const role = fc.record({
  weight: small(3),
  guarantee: maybe(fc.record({ cpus: small(5) })),
  limit: maybe(fc.record({ cpus: fc.integer({ min: 5, max: 8 }) })),
  reclaimAfterMs: maybe(fc.constant(0)),
});
const demand = fc.record({
  role: fc.nat(2),
  resources: fc.record({ cpus: small(3), mem: fc.nat(3) }),
  count: small(3),
  gang: fc.boolean(),
  interactive: fc.boolean(),
  require: maybe(small(2).map((at) => ({ name: [`agent-${at}`] }))),
  isAccepted: fc.boolean(),
});
const cluster = fc.record({
  agents: fc.array(small(4), { minLength: 1, maxLength: 3 }),
  roles: fc.tuple(role, role, role),
  demands: fc.array(demand, { minLength: 2, maxLength: 8, size: "max" }),
});

const ask = (role, cpus, mem, more = {}) => ({ role, resources: { cpus, mem }, count: 1, ...more });
const second = { require: { name: ["agent-2"] } };
const person = { interactive: true };
const owed = (cpus) => ({ guarantee: { cpus } });
/** Circles that few draws find, and that the allocator foresees. */
const foreseen = [
  {
    agents: [3],
    roles: [owed(2)],
    demands: [ask(1, 1, 0, { ...person, count: 2 }), ask(0, 1, 0, { count: 3 })],
  },
  {
    agents: [3],
    roles: [owed(1)],
    demands: [ask(0, 1, 0), ask(0, 3, 0, person), ask(0, 2, 0), ask(0, 1, 0)],
  },
  {
    agents: [4, 1],
    roles: [owed(2), { reclaimAfterMs: 0 }],
    demands: [ask(0, 3, 0), ask(0, 1, 0, person), ask(0, 1, 3), ask(1, 1, 2, { count: 2 })],
  },
  {
    agents: [1, 4],
    roles: [owed(1)],
    demands: [ask(0, 1, 3, second), ask(0, 2, 0), ask(1, 2, 2, { ...person, count: 2 })],
  },
  {
    agents: [2, 4],
    roles: [owed(1)],
    demands: [
      ask(1, 2, 0, { ...person, count: 3, gang: true }),
      ask(0, 1, 2, second),
      ask(0, 3, 0),
      ask(1, 1, 3, { ...person, ...second }),
    ],
  },
];
/** Two people each take a part of what a role is owed, which neither would take whole. */
const shared = {
  agents: [3],
  roles: [{}, owed(1)],
  demands: [ask(0, 1, 2, person), ask(0, 1, 2, person), ask(1, 2, 0), ask(1, 1, 3)],
};
/** Those that only a pause ends. */
const unforeseen = [
  shared,
  {
    agents: [4, 2],
    roles: [
      { ...owed(1), limit: { cpus: 5 } },
      { ...owed(1), limit: { cpus: 6 } },
    ],
    demands: [
      ask(0, 2, 3, { ...person, count: 2, gang: true }),
      ask(1, 1, 0, second),
      ask(1, 2, 0, { ...person, count: 3, gang: true }),
      ask(0, 2, 0),
      ask(0, 1, 0),
    ],
  },
  {
    agents: [3],
    roles: [owed(1), owed(2)],
    demands: [ask(0, 1, 3), ask(0, 1, 3), ask(1, 2, 3), ask(0, 2, 0, person), ask(1, 1, 2)],
  },
];

function offer(pool) {
  pool.offers();
}

function launch(pool) {
  pool.accept();
  for (const grant of pool.slots.filter(({ slot }) => slot.leaving)) pool.requeue(grant);
}

/** Repeats `turn` until the allocator has no more to do. No time passes. */
function comeToRest(pool, turn) {
  const isBusy = () => isDue(pool.state, pool.nowMs);
  for (let passes = 0; passes < MAX_PASSES && isBusy(); passes++) turn(pool);
  expect(isBusy()).toBe(false);
}

function play({ agents, roles, demands }, turn) {
  const pool = new Pool();
  for (const cpus of agents) pool.agent({ cpus, mem: 4 });
  for (const [at, settings] of roles.entries()) pool.role(`r${at}`, settings);
  for (const { role, resources, isAccepted, ...rest } of demands) {
    pool.demand(`r${role}`, resources, rest);
    if (isAccepted) pool.accept();
    comeToRest(pool, turn);
  }
  return pool;
}

const pausesIn = ({ state, nowMs }) =>
  [...state.claimants.values()].map(({ freeAtMs }) => freeAtMs - nowMs).filter((ms) => ms > 0);

test.each([
  ["offers", offer],
  ["tasks", launch],
])("claims do not take %s from each other for ever", (_, turn) => {
  for (const example of foreseen) expect(pausesIn(play(example, turn))).toEqual([]);
  const property = fc.property(cluster, (one) => void play(one, turn));
  fc.assert(property, { seed: seed(), numRuns: 1000, examples: unforeseen.map((one) => [one]) });
});

test("the rivals of a guarantee pause, twice as long each time, and say so", () => {
  const pool = play(shared, launch);
  for (const ms of [10_000, 20_000, 40_000]) {
    expect(pool.running("r1")).toBe(2);
    expect(pausesIn(pool)).toEqual([ms, ms]);
    const [{ demand }] = pool.state.interactive;
    const [{ reasons }] = explain(pool.state, "r0", [demand], pool.nowMs);
    expect(reasons[0].message).toContain(`preempts no more for ${ms / 1000}s`);
    pool.nowMs += ms;
    comeToRest(pool, launch);
  }
});

test.each([
  ["grows", () => {}],
  ["has tasks that end", (pool) => pool.end(pool.slots.find(({ slot }) => slot.role === "owed"))],
])("a demand that %s may preempt as often as it needs", (_, afterwards) => {
  const pool = new Pool();
  pool.agent({ cpus: 20 });
  pool.role("owed", owed(20));
  pool.demand("other", { cpus: 1 });
  for (let round = 0; round < 20; round++) {
    comeToRest(pool, launch);
    const before = pool.running("owed");
    pool.demand("owed", { cpus: 1 }, { id: "same", count: 1 });
    comeToRest(pool, launch);
    expect(pool.running("owed")).toBe(before + 1);
    afterwards(pool);
  }
});

test("what is freed for a claim stays free, though a lane has room that the claim cannot use", () => {
  const pool = new Pool();
  pool.agent({ cpus: 4 }, {}, undefined, [{ resources: { cpus: 1000 }, maxDurationMs: 1000 }]);
  pool.demand("batch", { cpus: 1 }, { count: 3 });
  pool.settle();
  pool.demand("person", { cpus: 1 }, { count: 3, gang: true, interactive: true });
  pool.settle();
  for (const victim of pool.slots.slice(1)) pool.requeue(victim);
  expect(pool.offers()).toEqual([]);
  pool.requeue(pool.slots[0]);
  pool.settle();
  expect([pool.running("batch"), pool.running("person")]).toEqual([0, 3]);
});
