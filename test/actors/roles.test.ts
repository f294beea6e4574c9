import { describe, expect, test } from "vitest";
import { fromQuantities } from "../../src/protocol/resources.ts";
import { cluster } from "./support.ts";

const HOUR_MS = 3_600_000;
const cpus = (count) => fromQuantities({ cpus: count });
const setDefaults = (c, change) => c.request({ type: "setRoleDefaults", change });
const roleOf = (c, name) => c.request({ type: "listRoles" }).find((role) => role.name === name);

describe("defaults", () => {
  test("bind roles old and new, but for what each has of its own, under any leader", () => {
    const c = cluster([16]);
    c.wait(c.sleep(1, {}, "old"));
    c.setRole("heavy", { weight: 3 });
    c.setRole("wide", { limit: { cpus: 3 } });
    setDefaults(c, { limit: cpus(1) });
    expect(c.plan({ cpus: 2 }, "unseen").codes).toContain("role-limit");
    const jobs = ["old", "new", "heavy", "wide"].map((user) => c.sleep(600, { count: 4 }, user));
    const running = () => jobs.map((job) => c.counts(job).running);
    c.runFor(1000);
    expect(running()).toEqual([1, 1, 1, 3]);

    c.restart("master-1");
    c.runFor(20_000);
    expect(running()).toEqual([1, 1, 1, 3]);
    c.request({ type: "setRole", name: "wide", change: { limit: null } });
    setDefaults(c, { limit: cpus(4) });
    c.runFor(1000);
    expect(running()).toEqual([4, 4, 4, 4]);
    const names = c.request({ type: "listRoles" }).map(({ name }) => name);
    expect(names).toEqual(["heavy", "new", "old", "wide"]);
  });

  test("reach the very first job of a role", () => {
    const c = cluster([1]);
    setDefaults(c, { maxTimeLimitMs: HOUR_MS });
    expect(() => c.sleep(1, { timeLimit: "2h" }, "ann")).toThrow(/above the maximum of role ann/);
    expect(c.job(c.sleep(1, {}, "bob")).components[0].timeLimitMs).toBe(HOUR_MS);
  });

  test("give way to a weight of 1 that was set, until that is removed", () => {
    const c = cluster([1]);
    c.setRole("lab", { weight: 1 });
    setDefaults(c, { weight: 5 });
    expect(roleOf(c, "lab").weight).toBe(1);
    c.setRole("lab", { weight: 1, removesWeight: true });
    expect(roleOf(c, "lab").weight).toBe(5);
  });

  test("may contradict no role's own settings", () => {
    const c = cluster([8]);
    c.setRole("web", { guarantee: { cpus: 4 } });
    expect(() => setDefaults(c, { limit: cpus(2) })).toThrow(/above its limit, .* for web/);
    setDefaults(c, { limit: cpus(4) });
    expect(() => c.setRole("web", { guarantee: { cpus: 6 } })).toThrow(/role list --default/);
  });
});

test("a role goes once it has no work, and comes back with the defaults alone", () => {
  const c = cluster([1]);
  const remove = () => c.request({ type: "removeRole", name: "lab" });
  c.setRole("lab", { weight: 3, maxTimeLimitMs: 60_000 });
  const job = c.sleep(5, { role: "lab" });
  c.runFor(1000);
  expect(remove).toThrow(/batch has work in the role lab/);
  c.wait(job);
  c.runFor(5000);
  remove();
  expect(roleOf(c, "lab")).toBeUndefined();
  expect(remove).toThrow(/no role is named lab/);
  expect(c.wait(c.sleep(1, { role: "lab", timeLimit: "1h" })).state).toBe("succeeded");
  expect(roleOf(c, "lab")).toMatchObject({ weight: 1, maxTimeLimitMs: null });
});
