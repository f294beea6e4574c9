import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "vitest";
import { Pool } from "../../src/frameworks/functions/pool.ts";

/** How many of its timers pass before a pool that is offered nothing opens. */
async function waitsBeforeOpening(hasRoom) {
  const timers = [];
  let isOpen = false;
  const pool = new Pool({
    workers: 1,
    resources: { cpus: 1 },
    hasRoom: async () => hasRoom(),
    later: (_, act) => timers.push(act),
    opened: () => (isOpen = true),
  });
  pool.callbacks.registered({}, { demand() {} });
  let waits = 0;
  for (; !isOpen; waits += 1) {
    timers.shift()();
    await turn();
  }
  return waits;
}

test("a pool opens with no worker on a full cluster, but waits for the offer of a slow one", async () => {
  expect(await waitsBeforeOpening(() => false)).toBe(1);
  const answers = [true, true, false];
  expect(await waitsBeforeOpening(() => answers.shift())).toBe(3);
  expect(await waitsBeforeOpening(() => true)).toBe(20);
});
