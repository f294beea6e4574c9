import fc from "fast-check";
import { expect, test } from "vitest";
import { callOrders, graphOf } from "../../src/frameworks/batch/applications/call-order.ts";
import { place } from "../../src/frameworks/batch/applications/placement.ts";
import { seed } from "../support/wait.ts";

const RUNS = { seed: seed(), numRuns: 300 };

const oneOf = (...values) => fc.constantFrom(...values);
/** Sizes are powers of two and loads are tenths, so the plain statements need no rounding rule. */
const agents = fc
  .array(
    fc.record({
      cpus: oneOf(4, 8, 16),
      usedCpus: fc.nat(3),
      mem: oneOf(8, 16),
      usedMem: fc.nat(4),
      load: oneOf(0, 0, 0.3, 1),
    }),
    { minLength: 1, maxLength: 6 },
  )
  .map((all) => all.map((agent, i) => ({ ...agent, name: `agent-${i}` })));
const components = fc.array(
  fc.record({
    cpus: oneOf(1, 1, 2, 3),
    mem: oneOf(0, 1, 4),
    count: oneOf(1, 1, 2, 3),
    calls: fc.uniqueArray(fc.nat(4), { maxLength: 2 }),
  }),
  { minLength: 1, maxLength: 5 },
);

const offerOf = ({ name, cpus, usedCpus = 0, mem = 16, usedMem = 0, load = 0, ...more }) => ({
  agent: name,
  host: name,
  attributes: { name },
  total: { cpus, mem },
  resources: { cpus: cpus - usedCpus, mem: mem - usedMem },
  load: { cpus: load, mem: 0, networkBytesPerSecond: 0 },
  ...more,
});
const idle = (...sizes) => sizes.map((cpus, i) => offerOf({ name: `agent-${i}`, cpus }));

function layoutOf(rule, described) {
  const parts = described.map(({ cpus = 1, mem = 0, count = 1, calls: _, ...more }, i) => ({
    ...{ component: `c${i}`, indices: [...Array(count).keys()], resources: { cpus, mem } },
    ...{ require: {}, prefer: {}, ports: 0, fixedPorts: [], ...more },
  }));
  const calls = described.flatMap(({ calls = [] }, i) =>
    calls.filter((to) => to < i).map((to) => ({ from: `c${i}`, to: `c${to}`, weight: 1 })),
  );
  return { rule, parts, calls, placed: [] };
}

const nameOf = ({ part, index }) => `${part.component}[${index}]`;
const placed = (layout, offers) => {
  const { placements } = place(layout, offers);
  return placements && Object.fromEntries(placements.map((one) => [nameOf(one), one.offer.agent]));
};

const free = (agent) => agent.cpus - agent.usedCpus;
const busyness = (agent) => agent.usedCpus / agent.cpus + agent.usedMem / agent.mem + agent.load;
const fitsOn = (agent, { cpus, mem }) => cpus <= free(agent) && mem <= agent.mem - agent.usedMem;
const mostIdle = (some, resources) =>
  some
    .filter((agent) => fitsOn(agent, resources))
    .sort((a, b) => Math.round(1e4 * (busyness(a) - busyness(b))) || free(b) - free(a))[0];

function put(items, pick) {
  const places = {};
  for (const item of items) {
    const agent = pick(item.part.resources);
    if (agent === undefined) return undefined;
    agent.usedCpus += item.part.resources.cpus;
    agent.usedMem += item.part.resources.mem;
    places[nameOf(item)] = agent.name;
  }
  return places;
}

/** For each instance in turn, take the agent that is most idle now, and subtract the instance. */
function plainSaf(items, all) {
  const left = structuredClone(all);
  return put(items, (resources) => mostIdle(left, resources));
}

/** Fill the most idle agent until the next does not fit; then take the most idle of the rest. */
function plainSal(items, all) {
  let rest = structuredClone(all);
  let agent = null;
  return put(items, (resources) => {
    if (agent && fitsOn(agent, resources)) return agent;
    agent = mostIdle(rest, resources);
    rest = rest.filter((other) => other !== agent);
    return agent;
  });
}

/** For each call, the part of its pairs of instances that are on different agents. */
function cutOf({ calls }, places) {
  const agentsOf = (component) =>
    Object.entries(places).flatMap(([name, agent]) => (name.startsWith(component) ? [agent] : []));
  return calls.reduce((cut, { from, to, weight }) => {
    const apart = agentsOf(from).flatMap((one) => agentsOf(to).map((other) => one !== other));
    return cut + (weight * apart.filter(Boolean).length) / apart.length;
  }, 0);
}

test("big-data is placed as the plain statement of SAF has it", () => {
  fc.assert(
    fc.property(agents, components, (all, described) => {
      const layout = layoutOf("big-data", described);
      const items = layout.parts.flatMap((part) => part.indices.map((index) => ({ part, index })));
      const plain = plainSaf(items, all);
      fc.pre(plain !== undefined);
      expect(placed(layout, all.map(offerOf))).toEqual(plain);
    }),
    RUNS,
  );
});

test("transactional is placed as the plain statement of SAL has it, in the order that cuts least", () => {
  fc.assert(
    fc.property(agents, components, (all, described) => {
      const layout = layoutOf("transactional", described);
      const plain = callOrders(layout, graphOf(layout)).flatMap((one) => plainSal(one, all) ?? []);
      fc.pre(plain.length > 0);
      const places = placed(layout, all.map(offerOf));
      expect(plain).toContainEqual(places);
      expect(cutOf(layout, places)).toBeCloseTo(
        Math.min(...plain.map((one) => cutOf(layout, one))),
      );
    }),
    RUNS,
  );
});

test("either rule places all or nothing, overfills no offer, and ignores the offers' order", () => {
  fc.assert(
    fc.property(agents, components, oneOf("big-data", "transactional"), (all, described, rule) => {
      const [layout, offers] = [layoutOf(rule, described), all.map(offerOf)];
      expect(placed(layout, offers.toReversed())).toEqual(placed(layout, offers));
      const { placements } = place(layout, offers);
      if (placements === undefined) return;
      const count = described.reduce((sum, one) => sum + one.count, 0);
      expect([placements.length, new Set(placements.map(nameOf)).size]).toEqual([count, count]);
      for (const offer of offers) {
        const own = placements.filter((one) => one.offer === offer);
        for (const name of ["cpus", "mem"]) {
          const used = own.reduce((sum, { part }) => sum + part.resources[name], 0);
          expect(used).toBeLessThanOrEqual(offer.resources[name]);
        }
      }
    }),
    RUNS,
  );
});

test("a chain, however it is listed, is cut once for each further agent", () => {
  fc.assert(
    fc.property(fc.shuffledSubarray([...Array(10).keys()], { minLength: 10 }), (order) => {
      const calls = order
        .slice(1)
        .map((to, i) => ({ from: `c${order[i]}`, to: `c${to}`, weight: 1 }));
      const layout = { ...layoutOf("transactional", Array(10).fill({})), calls };
      expect(cutOf(layout, placed(layout, idle(4, 4, 4, 4)))).toBe(2);
    }),
    { ...RUNS, numRuns: 50 },
  );
});

test.each([
  [[1, 100], "c0"],
  [[100, 1], "c2"],
])("of calls that weigh %j, the light one is cut", ([first, second], alone) => {
  const calls = [
    { from: "c0", to: "c1", weight: first },
    { from: "c1", to: "c2", weight: second },
  ];
  const places = placed({ ...layoutOf("transactional", [{}, {}, {}]), calls }, idle(2, 2));
  expect(Object.keys(places).filter((name) => places[name] === "agent-1")).toEqual([`${alone}[0]`]);
});

test("where spreading would strand a large instance, it still finds room", () => {
  expect(placed(layoutOf("big-data", [{ count: 2 }, { cpus: 4 }]), idle(4, 4))).toEqual({
    "c0[0]": "agent-1",
    "c0[1]": "agent-1",
    "c1[0]": "agent-0",
  });
});

test("constraints, ports and images bind or sway the choice", () => {
  const where = (component, offers) =>
    Object.values(placed(layoutOf("transactional", [component]), offers) ?? {});
  const [a, b] = idle(4, 4);
  expect(where({ require: { name: ["agent-1"] } }, [a, b])).toEqual(["agent-1"]);
  expect(where({ prefer: { name: ["agent-1"] }, cpus: 4, count: 2 }, [a, b])).toEqual([
    "agent-1",
    "agent-0",
  ]);
  expect(where({ maxPerAgent: 1, count: 2 }, [a, b])).toEqual(["agent-0", "agent-1"]);
  expect(where({}, [a, { ...b, hasImage: true }])).toEqual(["agent-1"]);
  expect(where({ fixedPorts: [80] }, [{ ...a, takenPorts: [80] }, b])).toEqual(["agent-1"]);
  expect(where({ fixedPorts: [80], count: 2 }, [a, { ...b, host: a.host }])).toEqual([]);
});
