import fc from "fast-check";
import { expect, test } from "vitest";
import { matches } from "../../src/allocator/fits.ts";
import { waitingTasks } from "../../src/allocator/state.ts";
import { add, beyond, fits, timesItFits } from "../../src/protocol/resources.ts";
import { seed } from "../support/wait.ts";
import { Pool } from "./pool.ts";

const options = { seed: seed(), numRuns: 300 };
const size = (most) =>
  fc.record({ cpus: fc.integer({ min: 1, max: most }), mem: fc.integer({ min: 0, max: most }) });
const rack = fc.constantFrom("a", "b");
const role = fc.constantFrom("r1", "r2", "r3");
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });

const history = fc.record({
  policy: fc.constantFrom("default", "easy", "ubis"),
  agents: fc.array(fc.tuple(size(8), rack), { minLength: 1, maxLength: 5 }),
  roles: fc.array(
    fc.tuple(
      role,
      fc.record({
        weight: fc.integer({ min: 1, max: 4 }),
        guarantee: maybe(size(6)),
        limit: maybe(size(12)),
      }),
    ),
    { maxLength: 3 },
  ),
  steps: fc.array(
    fc.oneof(
      fc.record({ end: fc.nat() }),
      fc.record({
        role,
        resources: size(4),
        count: fc.integer({ min: 1, max: 6 }),
        gang: fc.boolean(),
        durationMs: maybe(fc.integer({ min: 1, max: 50 })),
        rack: maybe(rack),
        user: fc.constantFrom("u1", "u2"),
        priority: fc.integer({ min: 0, max: 2 }),
      }),
    ),
    { maxLength: 40, size: "max" },
  ),
});

function afterEachStep({ policy, agents, roles, steps }, check) {
  const pool = new Pool({ policy });
  for (const [resources, rack] of agents) pool.agent(resources, { rack });
  for (const [name, settings] of roles) pool.role(name, settings);
  for (const { end, role, resources, rack, ...rest } of steps) {
    pool.nowMs += 3;
    if (end === undefined)
      pool.demand(role, resources, { ...rest, require: rack && { rack: [rack] } });
    else if (pool.slots.length > 0) pool.end(pool.slots[end % pool.slots.length]);
    pool.settle();
    check(pool);
  }
}

const sum = (slots) => slots.reduce((all, { slot }) => add(all, slot.resources), {});

test("no agent is overcommitted, no limit is passed, and no task runs where it may not", () => {
  fc.assert(
    fc.property(history, (steps) =>
      afterEachStep(steps, (pool) => {
        for (const node of pool.state.nodes.values()) {
          const used = sum(pool.slots.filter((grant) => grant.node === node));
          expect(fits(used, node.total)).toBe(true);
          expect(node.used).toEqual(used);
        }
        for (const role of pool.state.roles.values()) {
          const used = sum(pool.slots.filter(({ slot }) => slot.role === role.name));
          expect(beyond(used, role.settings.limit ?? {})).toEqual({});
        }
        for (const { node, slot } of pool.slots) {
          const queued = pool.state.demands.get(slot.framework).get(slot.demand);
          expect(matches(node, queued?.demand.require ?? {})).toBe(true);
        }
      }),
    ),
    options,
  );
});

test("no free, unheld resource fits a waiting demand", () => {
  let checked = 0;
  fc.assert(
    fc.property(history, (steps) =>
      afterEachStep(steps, ({ state }) => {
        const waiting = [...state.demands.values()].flatMap((demands) => [...demands.values()]);
        for (const queued of waiting.filter((queued) => waitingTasks(queued) > 0)) {
          const { resources, require = {}, gang } = queued.demand;
          const holders = state.holders.filter((holder) => holder !== queued);
          const room = [...state.nodes.values()]
            .filter((node) => matches(node, require))
            .filter((node) => !state.earmarks.some((mark) => mark.node === node))
            .filter(
              (node) =>
                !holders.some(
                  ({ demand }) =>
                    matches(node, demand.require ?? {}) && fits(demand.resources, node.total),
                ),
            )
            .reduce((tasks, node) => tasks + timesItFits(resources, node.free), 0);
          if (queued.share.role.settings.limit) continue;
          checked += 1;
          expect(room).toBeLessThan(gang ? queued.count : 1);
        }
      }),
    ),
    options,
  );
  expect(checked).toBeGreaterThan(1000);
});

test("a role at or under its guarantee loses no task", () => {
  let victims = 0;
  fc.assert(
    fc.property(history, size(6), (drawn, guarantee) => {
      // One role always has a claim, and there is always work in its way.
      const filler = { role: "r2", resources: { cpus: 1, mem: 1 }, count: 40 };
      const steps = {
        ...drawn,
        roles: [...drawn.roles, ["r1", { guarantee }]],
        steps: [filler, ...drawn.steps],
      };
      const told = new Set();
      afterEachStep(steps, (pool) => {
        for (const grant of pool.slots.filter((grant) => grant.slot.leaving && !told.has(grant))) {
          const { role } = grant.share;
          const before = sum(
            pool.slots.filter((other) => other.share.role === role && !told.has(other)),
          );
          if (role.settings.guarantee)
            expect(beyond(before, role.settings.guarantee)).not.toEqual({});
          victims += 1;
        }
        for (const grant of pool.slots) if (grant.slot.leaving) told.add(grant);
      });
    }),
    options,
  );
  expect(victims).toBeGreaterThan(20);
});

// The proofs are for divisible tasks. These take at most 1/50 of the agent, and may be off by two.
const CAPACITY = { cpus: 200, mem: 200 };
const TOLERANCE = 2;
const small = fc.record({
  cpus: fc.integer({ min: 1, max: 4 }),
  mem: fc.integer({ min: 1, max: 4 }),
});
const rivals = fc.array(small, { minLength: 2, maxLength: 5 });

function tasksGiven(sizes) {
  const pool = new Pool();
  pool.agent(CAPACITY);
  for (const [i, resources] of sizes.entries()) pool.demand(`r${i}`, resources);
  pool.settle();
  return sizes.map((_, i) => pool.running(`r${i}`));
}

test("sharing incentive: each role runs as many tasks as on its own nth of the agent", () => {
  fc.assert(
    fc.property(rivals, (sizes) => {
      for (const [i, tasks] of tasksGiven(sizes).entries()) {
        const alone = Math.floor(200 / sizes.length / Math.max(sizes[i].cpus, sizes[i].mem));
        expect(tasks).toBeGreaterThanOrEqual(alone - TOLERANCE);
      }
    }),
    { ...options, numRuns: 100 },
  );
});

test("no role gains by overstating what its tasks need", () => {
  const padding = fc.record({ cpus: fc.nat(3), mem: fc.nat(3) });
  fc.assert(
    fc.property(rivals, padding, ([truth, ...others], more) => {
      const lie = { cpus: truth.cpus + more.cpus, mem: truth.mem + more.mem };
      const [honest] = tasksGiven([truth, ...others]);
      const [padded] = tasksGiven([lie, ...others]);
      const usable = Math.floor(padded * Math.min(lie.cpus / truth.cpus, lie.mem / truth.mem));
      // One padded task is the grain here, and holds up to four true ones.
      expect(usable).toBeLessThanOrEqual(honest + TOLERANCE * Math.max(lie.cpus, lie.mem));
    }),
    { ...options, numRuns: 100 },
  );
});
