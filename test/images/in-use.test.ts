import { expect, test } from "vitest";
import { wantedImages } from "../../src/images/collect.ts";
import { cluster } from "../actors/support.ts";

test("an image that has lost its name is wanted until its last job has ended", async () => {
  const c = cluster([]);
  const [old, newer] = ["a", "b"].map((digit) => `sha256:${digit.repeat(64)}`);
  const requester = { request: async (_, request) => ({ result: c.request(request) }) };
  const wanted = () => wantedImages(requester, new AbortController().signal);
  c.request({ type: "addImage", name: "tools", digest: old, bytes: 1 });
  c.runFor(1000);
  const job = c.sleep(1, { image: "tools" });
  c.request({ type: "addImage", name: "tools", digest: newer, bytes: 1 });
  expect(await wanted()).toEqual(new Set([old, newer]));
  c.change("cancelJob", job);
  expect(await wanted()).toEqual(new Set([newer]));
});
