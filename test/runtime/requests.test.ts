import { once } from "node:events";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { address } from "../../src/protocol/address.ts";
import { encodeFrame, pack } from "../../src/protocol/codec.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import {
  createRequester,
  MAX_REQUESTS_IN_FLIGHT,
  type RequestHandler,
  serveRequests,
} from "../../src/runtime/requests.ts";

const [self, service] = [address("gateway", "g", "1"), address("logs", "a")];
const status = { type: "status" } as const;
const long = { timeoutMs: 30_000 };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function setUp() {
  const bus = memoryBus();
  const serve = (handler: RequestHandler) => serveRequests(bus, service, handler);
  return { bus, serve, requester: createRequester(bus, self) };
}

test("a request is repeated under one id through silence, a failure and `unavailable`", async () => {
  const { bus, serve, requester } = setUp();
  const answer = requester.request(service, status, long);
  await vi.advanceTimersByTimeAsync(1000);
  const ids: string[] = [];
  serve((_, { id }) => {
    if (ids.push(id) === 1) throw new Error("not yet");
    return ids.length < 3 ? { refusal: { code: "unavailable", message: "" } } : { result: 7 };
  });
  for (const to of [self, service]) bus.publish(to, self, Uint8Array.of(0xc1));
  await vi.advanceTimersByTimeAsync(1000);
  expect(await answer).toEqual({ result: 7 });
  expect([ids.length, new Set(ids).size, vi.getTimerCount()]).toEqual([3, 1, 0]);
});

test("any other refusal is final", async () => {
  const { serve, requester } = setUp();
  const refusal = { code: "not-found", message: "no such job" } as const;
  serve(() => ({ refusal }));
  expect(await requester.request(service, status, long)).toEqual({ refusal });
});

test("at the timeout the answer is `unavailable`, with the service's reason if it gave one", async () => {
  const { serve, requester } = setUp();
  const refusal = { code: "unavailable", message: "recovering" } as const;
  serve(() => ({ refusal }));
  const answers = [service, address("logs", "nobody")].map((to) =>
    requester.request(to, status, { timeoutMs: 2000 }),
  );
  await vi.advanceTimersByTimeAsync(2000);
  expect(await Promise.all(answers)).toEqual([
    { refusal },
    { refusal: { code: "unavailable", message: "no answer to status in 2000 ms" } },
  ]);
});

test("a repeat of a waiting request replaces the waiter, and asks for the time left", async () => {
  const { serve, requester } = setUp();
  const waits: number[] = [];
  serve(async ({ waitMs }, { signal }) => {
    waits.push(waitMs);
    await Promise.race([once(signal, "abort"), new Promise((done) => setTimeout(done, waitMs))]);
    return { result: waitMs };
  });
  const request = { type: "showJob", user: "u", job: "1", waitMs: 2500 } as const;
  const answer = requester.request(service, request, long);
  await vi.advanceTimersByTimeAsync(2500);
  expect([await answer, waits]).toEqual([{ result: 500 }, [2500, 1500, 500]]);
});

test("a repeat does not start slow work over", async () => {
  const { serve, requester } = setUp();
  let calls = 0;
  serve(() => new Promise((done) => setTimeout(done, 2000, { result: ++calls })));
  const answer = requester.request(service, status, long);
  await vi.advanceTimersByTimeAsync(2000);
  expect([await answer, calls]).toEqual([{ result: 1 }, 1]);
});

test("open requests are bounded, and end by abort or close leaving no timer", async () => {
  const { requester } = setUp();
  const abort = new AbortController();
  const aborted = requester.request(service, status, { ...long, signal: abort.signal });
  const ask = () => requester.request(service, status, long);
  const rest = Array.from({ length: MAX_REQUESTS_IN_FLIGHT - 1 }, ask);
  expect(await ask()).toMatchObject({ refusal: { code: "full" } });
  abort.abort(new Error("client left"));
  await expect(aborted).rejects.toThrow("client left");
  requester.close();
  expect(await rest[0]).toMatchObject({ refusal: { code: "unavailable" } });
  expect(vi.getTimerCount()).toBe(0);
});

test("only the one who was asked can answer", async () => {
  const { bus, serve, requester } = setUp();
  serve(async (_, { id }) => {
    for (const other of [address("logs", "b"), address("agent", "a")]) {
      bus.publish(self, other, encodeFrame({ type: "reply", id, answer: { result: "other" } }));
    }
    return { result: "own" };
  });
  const answer = requester.request(service, status, long);
  await vi.advanceTimersByTimeAsync(10);
  expect(await answer).toEqual({ result: "own" });
});

test.each([
  [{ type: "holdEverything" }, /"holdEverything": request.type: this release has no such type/],
  [{ type: "status", deep: true }, /"status": request.deep: this release has no such field/],
  [{ type: "resumeAgent", name: 1 }, /"resumeAgent": request.name: .*expected string/],
])("a request that cannot be read is refused at once: %j", async (request, why) => {
  const { serve, requester } = setUp();
  serve(() => ({ result: "served" }));
  expect(await requester.request(service, request as never, long)).toEqual({
    refusal: { code: "invalid", message: expect.stringMatching(why) },
  });
});

test("a reply that cannot be read ends its request", async () => {
  const { bus, requester } = setUp();
  const answer = requester.request(service, status, long);
  serveRequests(bus, service, (_, { id }) => {
    bus.publish(self, service, pack([2, { type: "reply", id }]));
    return new Promise(() => {});
  });
  await vi.advanceTimersByTimeAsync(1000);
  expect(await answer).toMatchObject({ refusal: { message: expect.stringMatching(/version 2/) } });
});
