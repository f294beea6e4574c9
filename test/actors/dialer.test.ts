import { expect, test } from "vitest";
import { createDialer, dial, dialerWakeAtMs, hangUp, hear } from "../../src/actors/link/dialer.ts";
import { FRAMEWORK_LINK } from "../../src/actors/settings.ts";
import { startTurn } from "../../src/actors/turn.ts";
import { address, LEADER } from "../../src/protocol/address.ts";

test.each([
  ["brings a later call forward", (dialer) => dial(dialer, 900), 5],
  ["does not wake one that has hung up", hangUp, Infinity],
  ["does not wake one that is never to call", (dialer) => dial(dialer, Infinity), Infinity],
])("a peer's announcement %s", (_, prepare, wakeAtMs) => {
  const dialer = createDialer(LEADER);
  dial(dialer, 0);
  prepare(dialer);
  const turn = startTurn({ nowMs: 5, wallMs: 0 }, FRAMEWORK_LINK);
  hear(turn, dialer, address("master", "m", "1"), { type: "announce", epoch: 1 });
  expect(dialerWakeAtMs(dialer, FRAMEWORK_LINK)).toBe(wakeAtMs);
});
