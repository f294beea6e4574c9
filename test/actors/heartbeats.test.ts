import { expect, test } from "vitest";
import { cluster } from "./support.ts";

test.each([500, 2000, 5000])(
  "a healthy agent is never silent for a timeout of %d ms",
  (agentLostAfterMs) => {
    const c = cluster([1], { settings: { agentLostAfterMs } });
    const job = c.sleep(12);
    const states = new Set();
    for (let look = 0; look < 100; look++) {
      c.runFor(100);
      states.add(c.agents()[0].state);
    }
    expect([c.wait(job).state, ...states]).toEqual(["succeeded", "active"]);
  },
);
