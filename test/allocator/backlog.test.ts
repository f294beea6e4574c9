import fc from "fast-check";
import { expect, test } from "vitest";
import { fairShares } from "../../src/allocator/roles.ts";
import { grantsOf } from "../../src/allocator/share-grants.ts";
import { seed } from "../support/wait.ts";
import { Pool } from "./pool.ts";

const options = { seed: seed(), numRuns: 100 };
const ROLES = ["r1", "r2"];
const demand = fc.record({
  role: fc.constantFrom(...ROLES),
  resources: fc.constantFrom({ cpus: 1 }, { cpus: 3 }, { cpus: 2, mem: 4 }, { cpus: 12 }),
  count: fc.integer({ min: 1, max: 3 }),
  gang: fc.boolean(),
  durationMs: fc.option(fc.integer({ min: 1, max: 50 }), { nil: undefined }),
  user: fc.constantFrom("u1", "u2"),
});
const end = fc.record({ end: fc.nat() });
const historyOf = (...steps) => fc.array(fc.oneof(...steps), { maxLength: 60, size: "max" });

function play(pool, { end, agent, role, resources, ...rest }) {
  pool.nowMs += 3;
  if (agent !== undefined) pool.agent(agent);
  else if (end === undefined) pool.demand(role, resources, rest);
  else if (pool.slots.length > 0) pool.end(pool.slots[end % pool.slots.length]);
  pool.settle();
}

test("a pass looks at few of the shapes for whose size there is no room", () => {
  const pool = new Pool({ policy: "easy" });
  pool.agent({ cpus: 4 });
  pool.demand("r", { cpus: 3 }, { count: 1, durationMs: 1000 });
  pool.settle();
  const large = Array.from({ length: 3000 }, (_, at) =>
    pool.demand("r", { cpus: 2 }, { count: 1, durationMs: 1 + at }),
  );
  const looked = new Set();
  for (const { shape } of large) {
    const { fit, demands } = shape;
    Object.defineProperties(shape, {
      fit: { get: () => looked.add(shape) && fit },
      demands: { get: () => looked.add(shape) && demands },
    });
  }
  pool.settle();
  expect(pool.state.holders).toEqual([large[0]]);
  expect(looked.size).toBeLessThan(5);

  const small = pool.demand("r", { cpus: 1 }, { count: 1, durationMs: 10 });
  expect(pool.offers().map(({ queued }) => queued === small)).toEqual([true]);
});

test("skipping such shapes changes no decision", () => {
  const policy = fc.constantFrom("default", "easy", "fcfs");
  fc.assert(
    fc.property(policy, historyOf(demand, demand, end), (policy, steps) => {
      const pools = [new Pool({ policy }), new Pool({ policy })];
      // A role with a limit has every shape looked at.
      for (const role of ROLES) pools[1].role(role, { limit: { cpus: 1e6 } });
      for (const pool of pools) pool.agent({ cpus: 8, mem: 8 });
      for (const step of steps) {
        const [skipping, looking] = pools.map((pool) => {
          play(pool, step);
          const { slots, state } = pool;
          return [slots.map(({ demand }) => demand), state.holders.map(({ demand }) => demand.id)];
        });
        expect(skipping).toEqual(looking);
      }
    }),
    options,
  );
});

test("running sums of wishes, and each share's list of grants, follow every change", () => {
  const agent = fc.record({ agent: fc.record({ cpus: fc.integer({ min: 1, max: 14 }) }) });
  const sharesOf = ({ state }) => [...fairShares(state)].map(([{ name }, part]) => [name, part]);
  const wishesOf = ({ state }) => [...state.roles.values()].map(({ wished }) => wished);
  fc.assert(
    fc.property(historyOf(demand, demand, demand, end, end, agent), (steps) => {
      const [running, anew] = [new Pool(), new Pool()];
      for (const step of steps) {
        for (const pool of [running, anew]) play(pool, step);
        for (const role of anew.state.roles.values()) role.wishedVersion = -1;
        expect(sharesOf(running)).toEqual(sharesOf(anew));
        expect(wishesOf(running)).toEqual(wishesOf(anew));
        for (const { shares } of running.state.roles.values()) {
          for (const share of shares.values()) {
            const own = running.slots.filter((grant) => grant.share === share);
            const serials = (grants) => Array.from(grants, ({ serial }) => serial);
            expect(serials(grantsOf(share))).toEqual(serials(own));
            expect(share.grants.length).toBeLessThanOrEqual(2 * own.length);
          }
        }
      }
    }),
    options,
  );
});
