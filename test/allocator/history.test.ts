import { describe, expect, test } from "vitest";
import { setCount } from "../../src/allocator/demands.ts";
import { recentShareOf } from "../../src/allocator/history.ts";
import { cluster } from "../actors/support.ts";
import { Pool } from "./pool.ts";

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

/** A pool that the role `heavy` has had whole for a week, and has just left. */
function afterAWeek(cpus) {
  const pool = new Pool();
  pool.agent({ cpus });
  const { demand } = pool.demand("heavy", { cpus }, { count: 1 });
  pool.settle();
  pool.nowMs += 7 * DAY_MS;
  setCount(pool.state, "heavy", demand.id, 0);
  pool.end(pool.slots[0]);
  return pool;
}

const recentOf = (pool, role) => recentShareOf(pool.state, pool.state.roles.get(role), pool.nowMs);

describe("recent use", () => {
  test.each([
    [1, 0, 1],
    [3, 1, 2],
    [8, 4, 4],
    [200, 98, 102],
  ])("of %i CPUs, a role that had them all week gets %i, and a new one %i", (cpus, ...wanted) => {
    for (const roles of [
      ["heavy", "new"],
      ["new", "heavy"],
    ]) {
      const pool = afterAWeek(cpus);
      for (const role of roles) pool.demand(role, { cpus: 1 });
      pool.settle();
      expect([pool.running("heavy"), pool.running("new")]).toEqual(wanted);
    }
  });

  test("fades", () => {
    const pool = afterAWeek(4);
    pool.demand("new", { cpus: 1 }, { count: 1 });
    pool.settle();
    expect(recentOf(pool, "heavy")).toBe(1);
    pool.nowMs += 7 * DAY_MS;
    expect(recentOf(pool, "heavy")).toBeCloseTo(1 / Math.E, 2);
    expect(recentOf(pool, "new")).toBeCloseTo(0.25 * (1 - 1 / Math.E), 2);
  });

  test.each([1, 7, 120])("leaves roles that are always busy their weights, on %i CPUs", (cpus) => {
    const pool = new Pool();
    pool.agent({ cpus });
    const weights = { a: 1, b: 2, c: 3 };
    for (const [role, weight] of Object.entries(weights)) {
      pool.role(role, { weight });
      pool.demand(role, { cpus: 1 });
    }
    const hours = { a: 0, b: 0, c: 0 };
    for (let hour = 0; hour < 600; hour++) {
      pool.settle();
      pool.nowMs += HOUR_MS;
      for (const role in hours) hours[role] += pool.running(role);
      for (const slot of pool.slots) pool.end(slot);
    }
    // A task is not divided, so a role may be off by up to one.
    for (const role in hours) {
      expect(Math.abs(hours[role] / 600 - (cpus * weights[role]) / 6)).toBeLessThan(
        cpus > 1 ? 1 : 0.1,
      );
    }
  });

  test("outlasts a leader, and shows in the list of roles and in why", () => {
    const c = cluster([1], { masters: 2 });
    c.wait(c.sleep(600, {}, "heavy"));
    c.crash(c.leader());
    c.runFor(3000);
    c.sleep(10, {}, "other");
    c.runFor(100);
    const [first, second] = [c.sleep(10, {}, "heavy"), c.sleep(10, {}, "new")];
    c.runFor(2000);
    expect(c.why(first).text).toMatch(/new goes first for its recent use: it has had 0% .* 9\d%/);
    const roles = c.request({ type: "listRoles" });
    expect(roles.find(({ name }) => name === "heavy").recentShare).toBeGreaterThan(0.9);
    c.wait(first);
    expect(c.runsOf(second)[0].startedAtMs).toBeLessThan(c.runsOf(first)[0].startedAtMs);
  });
});
