import { describe, expect, test } from "vitest";
import { toQuantities } from "../../src/protocol/resources.ts";
import { Pool } from "./pool.ts";

function share(capacity, a, b) {
  const pool = new Pool();
  pool.agent(capacity);
  pool.demand("a", a);
  pool.demand("b", b);
  pool.settle();
  return [pool.running("a"), pool.running("b")];
}

describe("the examples of the DRF paper", () => {
  test("9 CPUs and 18 GiB give 3 and 2 tasks", () => {
    expect(share({ cpus: 9, mem: 18 }, { cpus: 1, mem: 4 }, { cpus: 3, mem: 1 })).toEqual([3, 2]);
  });

  test("each gets at least what half the cluster would give it", () => {
    expect(share({ cpus: 30, mem: 30 }, { cpus: 1, mem: 3 }, { cpus: 1, mem: 1 })).toEqual([5, 15]);
  });

  test("more capacity can cost a role a task", () => {
    const [a, b] = [
      { cpus: 2, mem: 1 },
      { cpus: 1, mem: 2 },
    ];
    expect(share({ cpus: 12, mem: 12 }, a, b)).toEqual([4, 4]);
    expect(share({ cpus: 12, mem: 24 }, a, b)).toEqual([3, 6]);
  });
});

test("with one resource it is weighted max-min fairness, and idle share is lent", () => {
  const pool = new Pool();
  pool.agent({ cpus: 20 });
  pool.role("heavy", { weight: 3 });
  pool.role("modest", { weight: 10 });
  pool.demand("heavy", { cpus: 1 });
  pool.demand("light", { cpus: 1 });
  pool.demand("modest", { cpus: 1 }, { count: 4 });
  pool.settle();
  expect(["heavy", "light", "modest"].map((role) => pool.running(role))).toEqual([12, 4, 4]);
});

test("a named resource counts like any other", () => {
  expect(share({ cpus: 12, licence: 4 }, { cpus: 1, licence: 1 }, { cpus: 1 })).toEqual([3, 9]);
});

test("ten tasks of 0.1 CPU fit on one CPU", () => {
  expect(share({ cpus: 1 }, { cpus: 0.1 }, { cpus: 0.1 })).toEqual([5, 5]);
});

test("a role that came late reaches its share as tasks end, and stays there", () => {
  const pool = new Pool();
  pool.agent({ cpus: 9, mem: 18 });
  pool.demand("a", { cpus: 1, mem: 4 });
  pool.settle();
  pool.demand("b", { cpus: 3, mem: 1 });
  for (let turn = 0; turn < 60; turn++) {
    pool.end(pool.slots[0]);
    pool.settle();
    if (turn >= 4) expect([pool.running("a"), pool.running("b")]).toEqual([3, 2]);
  }
});

describe("frameworks that take all there is, as in Mesos", () => {
  const greedy = (pool, framework, role) =>
    pool.demand(role, { cpus: 0.01 }, { framework, openEnded: true });
  const takers = (pool) => pool.offers().map(({ share }) => share.framework);

  test("roles are ranked first, and then their frameworks", () => {
    const pool = new Pool();
    const next = (cpus, mem) => pool.agent({ cpus, mem }) && takers(pool);
    greedy(pool, "f1", "r1");
    expect(next(2, 1024)).toEqual(["f1"]);
    greedy(pool, "f2", "r2");
    expect([...next(1, 512), ...next(3, 2048)]).toEqual(["f2", "f2"]);
    greedy(pool, "f3", "r1");
    expect(next(4, 4096)).toEqual(["f3"]);
    greedy(pool, "f4", "r1");
    expect(next(1, 512)).toEqual(["f2"]);
  });

  test("equals take turns", () => {
    const pool = new Pool();
    pool.agent({ cpus: 2, mem: 1024 });
    greedy(pool, "f1", "r");
    greedy(pool, "f2", "r");
    const turns = Array.from({ length: 10 }, () => {
      const [offer] = pool.offers();
      pool.end(offer);
      return offer.share.framework;
    });
    expect(turns.filter((framework) => framework === "f1")).toHaveLength(5);
  });

  test("weights split six agents as 1, 2 and 3", () => {
    const pool = new Pool();
    for (let agent = 0; agent < 6; agent++) pool.agent({ cpus: 2, mem: 1024 });
    for (const weight of [1, 2, 3]) {
      pool.role(`r${weight}`, { weight });
      greedy(pool, `f${weight}`, `r${weight}`);
    }
    expect(takers(pool).sort()).toEqual(["f1", "f2", "f2", "f3", "f3", "f3"]);
  });

  test("an offer is cut to the role's limit, and the rest goes to others", () => {
    const pool = new Pool();
    pool.role("r1", { limit: { cpus: 0.5, mem: 200 } });
    pool.agent({ cpus: 1, mem: 512 });
    greedy(pool, "f1", "r1");
    expect(pool.offers().map(({ held }) => toQuantities(held))).toEqual([{ cpus: 0.5, mem: 200 }]);
    greedy(pool, "f2", "r2");
    expect(pool.offers().map(({ held }) => toQuantities(held))).toEqual([{ cpus: 0.5, mem: 312 }]);
  });
});
