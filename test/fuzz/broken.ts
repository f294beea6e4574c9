/** Parsers that each go wrong in one way, on an input that only mutation can reach. */
import { Refused, type Target } from "./inputs.ts";

function failing(fail: () => unknown): Target {
  return {
    samples: ["a=1"],
    words: ["=="],
    refusal: Refused,
    parse(input) {
      if (input.includes("==")) return fail();
      if (!input.includes("=")) throw new Refused("no =");
      return undefined;
    },
  };
}

export const TARGETS: Record<string, Target> = {
  sound: failing(() => {}),
  throws: failing(() => JSON.parse("{")),
  backtracks: failing(() => /^(a+)+$/.test(`${"a".repeat(64)}b`)),
  sleeps: failing(() => new Promise((resolve) => setTimeout(resolve, 3_600_000))),
  dies: failing(() => process.kill(process.pid, "SIGKILL")),
};
