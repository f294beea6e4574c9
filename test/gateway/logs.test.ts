import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { CHUNK_BYTES } from "../../src/gateway/logs/source.ts";
import { Watchers } from "../../src/gateway/logs/watchers.ts";
import { seed, until } from "../support/wait.ts";
import { collect, scriptedJob, stage } from "./stage.ts";

const outputs = (events) => events.filter(({ type }) => type === "output");
const textOf = (events) => Buffer.concat(outputs(events).map(({ bytes }) => bytes)).toString();

function follow(api, options = {}) {
  const events = [];
  const done = (async () => {
    for await (const event of api.logs("1", { follow: true, ...options })) events.push(event);
  })();
  return { events, done, shows: (text) => until(() => textOf(events) === text, `output ${text}`) };
}

function runToEnd(job, index, text, agent) {
  job.start(index, agent);
  job.write(index, text);
  job.end(index);
}

test("a lone task's unfinished line is passed on while it runs", async () => {
  const job = scriptedJob(1);
  const reader = follow((await stage(job.handlers)).api);
  job.start(0);
  job.write(0, "name? ");
  await reader.shows("name? ");
  job.write(0, "oops", "stderr");
  job.end(0);
  await reader.done;
  expect(outputs(reader.events).map(({ stream }) => stream)).toEqual(["stdout", "stderr"]);
  expect(reader.events.at(-1).job.state).toBe("succeeded");
});

test("among several tasks, an unfinished line waits for its end, up to the limit", async () => {
  const job = scriptedJob(2);
  const reader = follow((await stage(job.handlers)).api);
  job.start(0);
  job.start(1);
  job.write(0, "a\nb");
  await reader.shows("a\n");
  job.write(1, "x\n");
  await reader.shows("a\nx\n");
  const long = "c".repeat(CHUNK_BYTES - 1);
  job.write(0, `${long}d`);
  await reader.shows(`a\nx\nb${long}`);
  job.end(0);
  job.end(1);
  await reader.done;
  expect(textOf(reader.events)).toBe(`a\nx\nb${long}d`);
});

test("no byte is lost or repeated, and no line split, however gateways come and go", async () => {
  const TASKS = 8;
  const task = fc.nat(TASKS - 1);
  const stream = fc.constantFrom("stdout", "stderr");
  const size = fc.constantFrom(1, 7, 100, CHUNK_BYTES + 50);
  const step = fc.oneof(
    { weight: 4, arbitrary: fc.record({ write: task, stream, size }) },
    { weight: 1, arbitrary: fc.record({ end: task }) },
    { weight: 2, arbitrary: fc.record({ read: fc.nat(3) }) },
    { weight: 1, arbitrary: fc.record({ restart: fc.nat(1) }) },
  );
  const numbers = Array.from({ length: 400_000 }, (_, line) => `${line}\n`).join("");
  const property = fc.asyncProperty(fc.array(step, { minLength: 40 }), async (steps) => {
    const job = scriptedJob(TASKS);
    const { api, restart } = await stage(job.handlers, { gateways: 2 });
    const live = new Set(Array(TASKS).keys());
    for (const index of live) job.start(index);
    const logs = api.logs("1", { follow: true });
    const asked = [];
    for (const step of steps) {
      if (live.has(step.write)) {
        const from = job.files.get(`t${step.write}/${step.stream}`)?.length ?? 0;
        job.write(step.write, numbers.slice(from, from + step.size), step.stream);
      }
      if (live.delete(step.end)) job.end(step.end);
      if ("restart" in step) await restart(step.restart);
      for (let n = 0; n < step.read; n++) asked.push(logs.next());
      await turn();
    }
    for (const index of live) job.end(index);
    const early = (await Promise.all(asked)).flatMap(({ value }) => value ?? []);
    const read = new Map();
    for (const { index, stream, bytes } of outputs([...early, ...(await collect(logs))])) {
      const key = `t${index}/${stream}`;
      expect(read.get(key)?.at(-1) ?? "\n").toBe("\n");
      read.set(key, (read.get(key) ?? "") + bytes);
    }
    for (const [key, bytes] of job.files) {
      expect((read.get(key) ?? "") === bytes.toString(), key).toBe(true);
    }
  });
  await fc.assert(property, { seed: seed(), numRuns: 20, endOnFailure: true });
});

test("bytes are pulled no faster than they are read, and a cut in mid-stream loses none", async () => {
  const job = scriptedJob(1);
  const bytes = Buffer.alloc(48 << 20, Uint8Array.from(Array(251).keys()));
  runToEnd(job, 0, bytes);
  const { api, sent, gateways } = await stage(job.handlers, { gateways: 2 });
  const parts = [];
  let readBytes = 0;
  let mostAhead = 0;
  for await (const event of api.logs("1")) {
    if (event.type !== "output") continue;
    readBytes += event.bytes.length;
    if (parts.push(event.bytes) === 10) await gateways[0].close();
    // Round trips that give an eager gateway time to run ahead.
    if (parts.length > 10) await fetch(`${gateways[1].url}/healthz`).then((reply) => reply.text());
    mostAhead = Math.max(mostAhead, sent("readLog").at(-1).offset - readBytes);
  }
  expect(Buffer.concat(parts).equals(bytes)).toBe(true);
  expect(mostAhead).toBeLessThan(bytes.length * 0.75);
});

test("many readers of one log take turns at its agent", async () => {
  const job = scriptedJob(1);
  runToEnd(job, 0, Buffer.alloc(2 * CHUNK_BYTES));
  let [open, most] = [0, 0];
  const listed = () => sent("listAttempts").length;
  const readLog = async (request, context) => {
    most = Math.max(most, ++open);
    await until(() => listed() >= 20, "every reader to begin");
    open--;
    return job.handlers.readLog(request, context);
  };
  const { api, sent } = await stage({ ...job.handlers, readLog });
  const all = await Promise.all(Array.from({ length: 20 }, () => collect(api.logs("1"))));
  expect(all.map((events) => textOf(events).length)).toEqual(Array(20).fill(2 * CHUNK_BYTES));
  expect(most).toBe(4);
});

test("a growing log is not asked about again until its reader has taken the news", async () => {
  let asked = 0;
  const request = async () => ({ result: { bytes: new Uint8Array(1), size: ++asked } });
  const watchers = new Watchers({ request }, () => {});
  onTestFinished(() => watchers.watch([], 0));
  watchers.watch([{ key: "t0/stdout", attempt: { agentId: "a" } }], 0);
  await turn();
  expect(asked).toBe(1);
  expect(watchers.take()).toHaveLength(1);
  await turn();
  expect(asked).toBe(2);
});

test("silent short tasks cost the agents nothing", async () => {
  const job = scriptedJob(5000);
  const { api, sent } = await stage(job.handlers);
  const reader = follow(api);
  for (let index = 0; index < 5000; index++) {
    job.start(index);
    await turn();
    job.end(index);
  }
  await reader.done;
  expect(sent("listAttempts").length).toBeLessThan(500);
  expect(sent("readLog").length).toBeLessThan(50);
});

test.for([
  ["a\nb\nc\n", 2, "b\nc\n"],
  ["a\nb\nc", 1, "c"],
  ["a\n", 5, "a\n"],
  ["a\n\n", 1, "\n"],
  ["a\n", 0, ""],
])("the tail of %j, %i lines, is %j", async ([text, tail, expected]) => {
  const job = scriptedJob(1);
  runToEnd(job, 0, text);
  const { http } = await stage(job.handlers);
  expect(await (await http("GET", `/v1/jobs/1/logs?tail=${tail}`)).text()).toBe(expected);
});

test("a tail applies to what was there at first, even across a failover", async () => {
  const job = scriptedJob(2);
  const long = `${"b".repeat(2 * CHUNK_BYTES)}\n`;
  job.start(0);
  job.write(0, `a\n${long}`);
  const { api, restart } = await stage(job.handlers);
  const reader = follow(api, { tail: 1 });
  await reader.shows(long);
  await until(() => reader.events.at(-1).type === "job", "the end of the first pass");
  await restart(0);
  job.write(0, "c\nd\n");
  job.end(0);
  runToEnd(job, 1, "e\nf\n");
  await reader.done;
  expect(textOf(reader.events)).toBe(`${long}c\nd\ne\nf\n`);
});

test("output that is gone is named with its cause, and the rest still comes", async () => {
  const job = scriptedJob(4);
  runToEnd(job, 0, "0\n", "silent");
  runToEnd(job, 1, "1\n", "silent");
  runToEnd(job, 2, "2\n");
  runToEnd(job, 3, "3\n");
  job.files.delete("t2/stdout");
  const { api, http } = await stage(job.handlers, { agentPatienceMs: 300 });
  const events = await collect(api.logs("1"));
  expect(textOf(events)).toBe("3\n");
  expect(events.filter(({ type }) => type === "missing").map(({ message }) => message)).toEqual([
    "the stdout of main[0] is missing: agent silent does not answer",
    "the stdout of main[1] is missing: agent silent does not answer",
    "the stdout of main[2] is missing: agent a has removed it to make room",
  ]);
  await expect((await http("GET", "/v1/jobs/1/logs")).text()).rejects.toThrow("terminated");
});
