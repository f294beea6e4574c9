import fc from "fast-check";
import { expect, test } from "vitest";
import { matches, sitesFor, visitOpen } from "../../src/allocator/fits.ts";
import { setUsable } from "../../src/allocator/nodes.ts";
import { fits } from "../../src/protocol/resources.ts";
import { seed } from "../support/wait.ts";
import { Pool } from "./pool.ts";

const SEED = seed();
const some = fc.integer({ min: 1, max: 4 });
const zone = fc.constantFrom("a", "b");
const change = fc.record({
  type: fc.constantFrom("agent", "demand", "end", "end", "toggle"),
  cpus: some,
  mem: some,
  zone,
  at: fc.nat(),
});

test("what is remembered of the agents with room, or of none fitting, agrees with a look at all", () => {
  const property = fc.property(fc.array(change, { minLength: 30, maxLength: 80 }), (changes) => {
    const pool = new Pool();
    const [nodes, demands] = [[], []];
    for (const { type, cpus, mem, zone, at } of changes) {
      const [node, slot] = [nodes[at % nodes.length], pool.slots[at % pool.slots.length]];
      if (type === "agent") nodes.push(pool.agent({ cpus, mem }, { zone }));
      if (type === "demand")
        demands.push(pool.demand("r", { cpus, mem }, { count: 2, require: { zone: [zone] } }));
      if (type === "end" && slot) pool.end(slot);
      if (type === "toggle" && node) setUsable(pool.state, node, !node.isUsable);
      if (at % 2 === 0) pool.settle();
      for (const queued of demands) {
        const { resources, require } = queued.fit;
        const having = (part) =>
          nodes
            .filter((one) => one.isUsable && matches(one, require) && fits(resources, one[part]))
            .map(({ id }) => id);
        const visited = [];
        visitOpen(pool.state, queued.fit, ({ id }) => void visited.push(id));
        expect(visited.sort()).toEqual(having("free").sort());
        expect(sitesFor(pool.state, queued) !== null).toBe(having("total").length > 0);
      }
    }
  });
  fc.assert(property, { seed: SEED, numRuns: 30 });
});
