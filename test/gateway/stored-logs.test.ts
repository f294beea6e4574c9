import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { logPath, makeLayout, nameOfTask } from "../../src/host/folder/layout.ts";
import { newPackName } from "../../src/host/output/pack.ts";
import { withOutputCopies } from "../../src/host/output/upload.ts";
import { fileBlobs } from "../../src/runtime/embedded/file-blobs.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { collectOutput } from "../../src/services/wiring/output-collector.ts";
import { tempDir, until } from "../support/wait.ts";
import { collect, scriptedJob, stage } from "./stage.ts";

/** Ends these tasks on an agent that does not answer, with a real copier of output. */
async function silentAgent(outputs: string[], blobs = fileBlobs(tempDir()), agentId = "silent") {
  const job = scriptedJob(outputs.length);
  const layout = makeLayout(tempDir());
  let deliver = (_input) => {};
  const inner = { attach: (to) => (deliver = to), perform() {}, close: async () => {} };
  const host = withOutputCopies(inner, { dir: layout.root, agentId, blobs, log: silentLogger });
  host.attach(() => {});
  for (const [index, text] of outputs.entries()) {
    const ref = { framework: "batch", task: `t${index}` };
    host.perform({ type: "spawn", process: { ...ref, user: "ann" } });
    writeFileSync(logPath(layout, nameOfTask(ref), "stdout"), text);
    deliver({ type: "gone", ...ref, stdoutBytes: text.length, stderrBytes: 0 });
    job.start(index, "silent");
    job.write(index, text);
    job.end(index);
  }
  const { api } = await stage(job.handlers, { blobs, agentPatienceMs: 100 });
  const read = async (options = {}) => {
    const events = await collect(api.logs("1", options));
    const text = Buffer.concat(events.flatMap(({ bytes }) => bytes ?? [])).toString();
    return { text, missing: events.flatMap(({ message }) => message ?? []) };
  };
  return { host, blobs, read };
}

test("many tasks' output makes one blob, from which all of it is read", async () => {
  const lines = Array.from({ length: 600 }, (_, index) => `${index}\n`);
  const { host, blobs, read } = await silentAgent(lines);
  await host.close();
  expect(await blobs.list("")).toHaveLength(1);
  expect(await read()).toEqual({ text: lines.join(""), missing: [] });
});

test("of a long log the last MiB is read, and the cut is marked", async () => {
  const long = Array.from({ length: 400_000 }, (_, at) => `${1e6 + at}\n`).join("");
  const { host, read } = await silentAgent([long, "short\n"]);
  await host.close();
  const { text, missing } = await read();
  expect(text === `${long.slice(-(2 ** 20))}short\n`).toBe(true);
  expect(missing).toEqual([
    "the first 2.05M of the stdout of main[0] is missing: agent silent does not answer",
  ]);
  expect(await read({ tail: 1 })).toEqual({ text: "1399999\nshort\n", missing: [] });
  expect((await read({ tail: 300_000 })).missing).toEqual(missing);
});

test("a copy that the store refused is tried again", async () => {
  const real = fileBlobs(tempDir());
  let puts = 0;
  const put = (...blob) => (puts++ === 0 ? Promise.reject(new Error("full")) : real.put(...blob));
  const { read } = await silentAgent(["one\n"], { ...real, put });
  await until(async () => (await real.list("")).length > 0, "the copy");
  expect((await read()).text).toBe("one\n");
});

test("what one agent stores is not taken for another's, and only ten gaps are named", async () => {
  const { host, read } = await silentAgent(Array(20).fill("forged\n"), undefined, "other");
  await host.close();
  const { text, missing } = await read();
  expect([text, missing.length]).toEqual(["", 11]);
  expect(missing.at(-1)).toBe("more output is missing: agent silent does not answer");
});

test("copies are held to their budget at the cost of the user who has most, and expire", async () => {
  const blobs = fileBlobs(tempDir());
  for (const user of ["ann", "bob", "bob", "bob", "bob"]) {
    await blobs.put(newPackName("a", user, 0), [Buffer.alloc(100_000)]);
  }
  await blobs.put("images/x", [Buffer.alloc(1_000_000)]);
  const left = async () => (await blobs.list("")).map(({ name }) => name.split("/")[2]).sort();
  expect(await collectOutput(blobs, 300_000, Date.now())).toBe(true);
  expect(await left()).toEqual(["ann", "bob", "bob", undefined]);
  await collectOutput(blobs, 300_000, Date.now() + 8 * 24 * 3600_000);
  expect(await left()).toEqual([undefined]);
});
