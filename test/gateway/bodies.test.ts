/** The two routes that take plain bytes: images, and a task's input. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { describe, expect, onTestFinished, test } from "vitest";
import { InputPump } from "../../src/client/input-pump.ts";
import { MAX_UPLOADS } from "../../src/gateway/http/upload.ts";
import { openUpload } from "../../src/images/upload.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { until } from "../support/wait.ts";
import { jobView, stage } from "./stage.ts";

describe("an image", () => {
  async function imageStage() {
    const dir = mkdtempSync(join(tmpdir(), "allot-test-"));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const blobs = fileBlobs(join(dir, "blobs"));
    const staged = await stage({ addImage: (request) => request }, { blobs, gateways: 2 });
    return { dir, blobs, ...staged };
  }

  async function* endless() {
    for (;;) yield Buffer.alloc(1 << 16, "not an archive ");
  }

  test("is sent again when its gateway goes away, and named once", async () => {
    const { dir, api, gateways, sent } = await imageStage();
    const root = mkdtempSync(join(dir, "root-"));
    writeFileSync(join(root, "hello"), "hello");
    let tries = 0;
    const image = await api.addImage("lib/a:1", async function* () {
      tries++;
      for await (const chunk of await openUpload(root)) {
        yield chunk;
        await gateways[0].close();
      }
    });
    expect(tries).toBe(2);
    expect(sent("addImage")).toMatchObject([{ name: "lib/a:1", digest: image.digest }]);
  });

  test("that is refused early is not sent to its end, and nothing is kept", async () => {
    const { api, blobs, sent } = await imageStage();
    await expect(api.addImage("a b", endless)).rejects.toThrow(/no space/);
    await expect(api.addImage("a", endless)).rejects.toThrow(/cannot add this image/);
    const broken = async function* () {
      yield Buffer.alloc(10);
      throw new Error("unreadable");
    };
    await expect(api.addImage("a", broken)).rejects.toThrow("unreadable");
    expect([...sent("addImage"), ...(await blobs.list(""))]).toEqual([]);
  });

  test("past the limit of uploads gets 429, and hanging up makes room", async () => {
    const { http } = await imageStage();
    const hangUp = new AbortController();
    const stalled = Array.from({ length: MAX_UPLOADS + 1 }, (_, at) => {
      const token = `${["root", "ann", "bob"][at % 3]}-token`;
      const body = new ReadableStream({ start: (queue) => queue.enqueue(new Uint8Array(1)) });
      return http("PUT", "/v1/images/a", { token, body, duplex: "half", signal: hangUp.signal });
    });
    expect((await Promise.race(stalled)).status).toBe(429);
    hangUp.abort();
    await Promise.allSettled(stalled);
    const status = async () => (await http("PUT", "/v1/images/a", { body: "x" })).status;
    await until(async () => (await status()) === 400, "room for an upload");
  });
});

test("input goes on with a task's next attempt, from the first byte that was not taken", async () => {
  const job = jobView();
  const taken = { t1: "", t2: "" };
  let attempt = 1;
  const { api, sent } = await stage({
    listAttempts: () => ({
      job,
      running: job.state === "running" ? [{ id: `t${attempt}`, attempt, agentId: "a" }] : [],
    }),
    writeInput({ task, offset, bytes, isLast }) {
      // A byte at a time, and the first attempt dies after two.
      if (task === `t${attempt}` && offset === taken[task].length) {
        taken[task] += Buffer.from(bytes.subarray(0, 1));
      }
      if (taken.t1.length === 2) attempt = 2;
      if (isLast && taken.t2 === "cde") job.state = "succeeded";
      return { offset: taken[task].length };
    },
  });
  const source = new PassThrough().end("abcde");
  await new InputPump((...input) => api.writeInput("1", ...input)).run(
    () => source,
    new AbortController().signal,
  );
  expect(taken).toEqual({ t1: "ab", t2: "cde" });
  expect(sent("writeInput").at(-1)).toMatchObject({ framework: "batch", offset: 3, isLast: true });
});
