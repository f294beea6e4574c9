import { PassThrough } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { AllotError } from "../../src/client/errors.ts";
import { InputPump, MAX_REPLAYED_BYTES } from "../../src/client/input-pump.ts";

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

/** Pipes `input` to a task that is run again once it has taken `restartAt` bytes. */
async function readBySecondAttempt(input, restartAt) {
  let [attempt, read, count] = [1, [], 0];
  const writeInput = async (query, bytes) => {
    if (attempt === 1 && count >= restartAt) [attempt, read, count] = [2, [], 0];
    if (query.attempt !== attempt) return { attempt, offset: count };
    count += bytes.length;
    read.push(Buffer.from(bytes));
    if (query.last && attempt === 2) throw new AllotError("conflict", "it has ended");
    return { attempt, offset: count };
  };
  const pump = new InputPump(writeInput, { replays: true });
  await pump.run(() => new PassThrough().end(input), new AbortController().signal);
  return Buffer.concat(read);
}

test("a task that is run again gets all of its input, or the client fails", async () => {
  const input = Buffer.from(Array.from({ length: 200_000 }, (_, line) => line).join("\n"));
  for (const restartAt of [1, input.length])
    expect((await readBySecondAttempt(input, restartAt)).equals(input)).toBe(true);
  const large = Buffer.alloc(2 * MAX_REPLAYED_BYTES);
  await expect(readBySecondAttempt(large, MAX_REPLAYED_BYTES + 1)).rejects.toThrow(/sent again/);
});
