import { describe, expect, test, vi } from "vitest";
import { BUGS, SCENARIOS } from "./catalog.ts";
import { describeBounds } from "./scenario.ts";
import { agentRestart, killAgainstFinish } from "./scenarios/agents.ts";
import { explore } from "./search.ts";

// A search takes seconds of CPU, which on a loaded machine can be minutes.
vi.setConfig({ testTimeout: 600_000 });

describe("every invariant holds in every state of", () => {
  for (const scenario of SCENARIOS) {
    test(`${scenario.name}, with faults: ${describeBounds(scenario.bounds)}`, () => {
      const { verdict, violation, sights } = explore(scenario, scenario.bounds);
      expect(verdict, violation?.report).toBe("holds");
      expect(sights).toEqual(expect.arrayContaining([...scenario.shows]));
    });
  }
});

describe("the search catches", () => {
  for (const { name, scenario, change, bounds = scenario.bounds, breaks, says } of BUGS) {
    test(name, () => {
      const { violation } = explore({ ...scenario, ...change }, bounds);
      expect(violation?.invariant, violation?.report).toBe(breaks);
      expect(violation.report).toMatch(says);
    });
  }
});

test("a search that is cut short does not claim that anything holds", () => {
  expect(explore(killAgainstFinish, killAgainstFinish.bounds, 100).verdict).toBe("unfinished");
});

test("each kind of fault leads to states that no other path reaches", () => {
  const scenario = { ...agentRestart, settings: { offerTimeoutMs: 1000 } };
  const states = (faults) => explore({ ...scenario, timeOut: ["master-1"] }, faults).actorStates;
  const calm = states({ total: 0 });
  for (const kind of ["drops", "delays", "timeouts", "crashes"])
    expect(states({ [kind]: 1, total: 1 }), kind).toBeGreaterThan(calm);
});
