/** Claims must not take from each other for ever, or a master would offer and rescind without end. */
import fc from "fast-check";
import { expect, test } from "vitest";
import { isDue } from "../../src/allocator/allocate.ts";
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
const unlimited = role.map((one) => ({ ...one, limit: undefined }));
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
  // With two limits, claims can still go round: see docs/sharing.md.
  roles: fc.tuple(role, unlimited, unlimited),
  demands: fc.array(demand, { minLength: 2, maxLength: 8, size: "max" }),
});

const ask = (role, cpus, mem, more = {}) => ({ role, resources: { cpus, mem }, count: 1, ...more });
const second = { require: { name: ["agent-2"] } };
const person = { interactive: true };
const owed = (cpus) => ({ guarantee: { cpus } });
/** Circles that few draws find. */
const examples = [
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
].map((example) => [example]);

/** After each new demand, `turn` is repeated until the allocator has no more to do. No time passes. */
function expectRest(turn) {
  const property = fc.property(cluster, ({ agents, roles, demands }) => {
    const pool = new Pool();
    for (const cpus of agents) pool.agent({ cpus, mem: 4 });
    for (const [at, settings] of roles.entries()) pool.role(`r${at}`, settings);
    for (const { role, resources, isAccepted, ...rest } of demands) {
      pool.demand(`r${role}`, resources, rest);
      if (isAccepted) pool.accept();
      const isBusy = () => isDue(pool.state, pool.nowMs);
      for (let passes = 0; passes < MAX_PASSES && isBusy(); passes++) turn(pool);
      expect(isBusy()).toBe(false);
    }
  });
  fc.assert(property, { seed: seed(), numRuns: 1000, examples });
}

test("claims do not take offers from each other for ever", () => {
  expectRest((pool) => pool.offers());
});

test("nor tasks, which go back into the queue", () => {
  expectRest((pool) => {
    pool.accept();
    for (const grant of pool.slots.filter(({ slot }) => slot.leaving)) pool.requeue(grant);
  });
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
