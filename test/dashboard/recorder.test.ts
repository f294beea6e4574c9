import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { Recorder } from "../../src/gateway/dashboard/recorder.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { tempDir, until } from "../support/wait.ts";

beforeEach(() => {
  vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
});

/** Samples a cluster of `cpus` for a minute, from the time given, which is when the leader's saves. */
async function record(blobs, { name = "leader", cpus = 1, fromMs = 0 }) {
  const overview = { leader: "leader", total: { cpus }, used: {}, roles: [] };
  const recorder = new Recorder({ name, blobs, log: silentLogger }, async () => overview);
  for (let at = 0; at < 12; at++) {
    vi.setSystemTime(fromMs + 5000 * at);
    await recorder.sample();
  }
  return recorder;
}

async function totals(recorder: Recorder) {
  const read = () => recorder.read("cpus", "1h").then((it) => it.isWhole && it.total);
  return (await until(read, "the stored history")).filter((one, at, all) => one !== all[at - 1]);
}

test("a master that comes later has what the leader stored, with a gap for the time between", async () => {
  const blobs = fileBlobs(tempDir());
  await record(blobs, { cpus: 1 });
  await record(blobs, { name: "standby", cpus: 9, fromMs: 60_000 });
  expect(await totals(await record(blobs, { cpus: 2, fromMs: 600_000 }))).toEqual([1, null, 2]);
  expect(await totals(await record(blobs, { cpus: 3, fromMs: 660_000 }))).toEqual([1, null, 2, 3]);
});

test("what cannot be read for now is not replaced, and the plot is said to lack it", async () => {
  const blobs = fileBlobs(tempDir());
  await record(blobs, { cpus: 1 });
  const store = { ...blobs, get: () => Promise.reject(new Error("no answer")) };
  const recorder = await record(store, { cpus: 2, fromMs: 60_000 });
  expect(await recorder.read("cpus", "1h")).toMatchObject({ isWhole: false });
  store.get = blobs.get;
  expect(await totals(recorder)).toEqual([1, 2]);
});

test.each([
  ["a damaged history starts afresh", Buffer.from("rubbish"), true],
  ["a newer release's is left as it is", gzipSync('{"version":99}'), false],
])("%s", async (_, bytes, isReplaced) => {
  const blobs = fileBlobs(tempDir());
  await blobs.put("dashboard/use", Readable.from([bytes]));
  await record(blobs, {});
  const [stored] = await blobs.list("");
  expect(stored.bytes !== bytes.length).toBe(isReplaced);
});
