import fc from "fast-check";
import { expect, test } from "vitest";
import {
  advanceTimer,
  createTimers,
  nextAtMs,
  setTimer,
  takeDue,
} from "../../src/actors/timers.ts";
import { seed } from "../support/wait.ts";

test("timers come due as a sorted list of their deadlines would", () => {
  const atMs = fc.oneof(fc.nat(100), fc.nat(100), fc.constant(Infinity));
  const step = fc.tuple(fc.constantFrom("set", "set", "advance", "take"), fc.nat(30), atMs);
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      const timers = createTimers();
      const deadlines = Array(31).fill(Infinity);
      for (const [type, key, atMs] of steps) {
        if (type === "take") {
          const due = deadlines.filter((one) => one <= key).sort((a, b) => a - b);
          const taken = takeDue(timers, key);
          expect(taken.map((one) => deadlines[one])).toEqual(due);
          for (const one of taken) deadlines[one] = Infinity;
        } else {
          (type === "set" ? setTimer : advanceTimer)(timers, key, atMs);
          deadlines[key] = type === "set" ? atMs : Math.min(atMs, deadlines[key]);
        }
        expect(nextAtMs(timers)).toBe(Math.min(...deadlines));
      }
    }),
    { seed: seed(), numRuns: 50 },
  );
});
