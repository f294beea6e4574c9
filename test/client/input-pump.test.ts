import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { AllotError } from "../../src/client/errors.ts";
import { InputPump } from "../../src/client/input-pump.ts";

test("an idle client shows that it lives every 10 s, after its input's end and an outage", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const heard = [];
  let isDown = false;
  const writeInput = async (query) => {
    if (isDown) throw new AllotError("unreachable", "no gateway");
    heard.push({ ...query, at: Date.now() });
    return { attempt: 1, offset: 0 };
  };
  const stop = new AbortController();
  const pump = new InputPump(writeInput);
  pump.resize({ rows: 5, columns: 7 });
  const done = pump.run(() => new PassThrough().end(), stop.signal);
  await vi.advanceTimersByTimeAsync(30_000);
  isDown = true;
  await vi.advanceTimersByTimeAsync(15_000);
  isDown = false;
  heard.length = 0;
  await vi.advanceTimersByTimeAsync(35_000);
  stop.abort();
  await done;
  expect(heard.map(({ at }) => at - heard[0].at)).toEqual([0, 10_000, 20_000, 30_000]);
  for (const query of heard) expect(query).toMatchObject({ last: true, rows: 5, columns: 7 });
});
