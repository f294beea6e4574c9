/** Function pools, on a cluster in this process. The test over NATS is in cluster.test.ts. */
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Cluster, type FunctionPool, startCluster } from "../../src/index.ts";
import { collect } from "../gateway/stage.ts";
import { tempDir, until } from "../support/wait.ts";
import { fixture } from "./support.ts";

const module = fixture("functions");
let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ agents: 2, cpus: 1, mem: "1G" });
});
afterAll(() => cluster?.close());

describe("a pool of two", () => {
  let pool: FunctionPool;
  beforeAll(async () => {
    pool = await cluster.functions({ module, workers: 2, cpus: 1 });
  });
  afterAll(() => pool?.close());
  const bothWorkers = () => until(() => pool.workers === 2, "two workers");

  test("values come back as they went", async () => {
    expect(await pool.call("double", 21)).toBe(42);
    const value = {
      text: "é😀",
      list: [1.5, null, true, Number.NaN, 2 ** 53 - 1],
      date: new Date(5),
      big: 2n ** 80n,
      map: new Map([[1, new Set(["a"])]]),
      floats: Float64Array.of(0.1, 2),
    };
    expect(await pool.call("echo", value)).toEqual(value);
    expect(await pool.call("echo")).toBeUndefined();
  });

  test("a value larger than the bus's messages works, up to the limit", async () => {
    const bytes = Buffer.alloc(9 << 20, "0123456789a");
    expect(bytes.equals(await pool.call("echo", bytes))).toBe(true);
    await expect(pool.call("echo", Buffer.alloc(64 << 20))).rejects.toThrow("limit of 64 MiB");
  });

  test("an error has the remote name, message, code and stack, and fails one call", async () => {
    const calls = [
      ["complain", "no"],
      ["double", 1],
      ["absent"],
      ["unsendable"],
      ["echo", () => {}],
    ];
    const [complaint, ...rest] = await Promise.all(
      calls.map((call) => pool.call(...call).catch((error) => error)),
    );
    expect(complaint).toMatchObject({ name: "RangeError", message: "no", code: "E_MINE" });
    expect(complaint.stack).toMatch(/complain \(.*\/fixtures\/functions\.mjs:11:/);
    expect(rest.map((each) => each.message ?? each)).toEqual([
      2,
      expect.stringContaining("no function absent"),
      expect.stringContaining("Function"),
      expect.stringContaining("arguments of echo cannot be sent"),
    ]);
  });

  test("map keeps order, reads a bounded way ahead, and closes its source", async () => {
    let [read, isClosed, next] = [0, false, 0];
    function* endless() {
      try {
        for (;;) yield read++;
      } finally {
        isClosed = true;
      }
    }
    for await (const result of pool.map("double", endless())) {
      if (result !== 2 * next++ || next === 10_000) break;
    }
    expect([next, isClosed]).toEqual([10_000, true]);
    expect(read - next).toBeLessThanOrEqual(4096);
  });

  test("map takes a source that waits for its results, and passes its error on in turn", async () => {
    const results = [];
    async function* fed() {
      for (const number of [1, 2, 3]) {
        yield number;
        await until(() => results.length === number, "the result");
      }
      throw new Error("dry");
    }
    const consume = async () => {
      for await (const result of pool.map("double", fed())) results.push(result);
    };
    await expect(consume()).rejects.toThrow("dry");
    expect(results).toEqual([2, 4, 6]);
    expect(await collect(pool.map("double", []))).toEqual([]);
  });

  test("a signal aborts a call or a map, and a worker that ignores it is replaced", async () => {
    await bothWorkers();
    const dir = tempDir();
    const stop = new AbortController();
    const { signal } = stop;
    const aborted = Promise.allSettled([
      pool.call("spin", join(dir, "spinning"), { signal }),
      collect(pool.map("pidOnceThereIs", Array(5).fill(join(dir, "never")), { signal })),
    ]);
    await until(() => readdirSync(dir).length === 2, "both calls to start");
    stop.abort(new Error("enough"));
    expect((await aborted).map(({ reason }) => reason.message)).toEqual(["enough", "enough"]);
    await expect(pool.call("pid", { signal })).rejects.toThrow("enough");

    const gate = join(tempDir(), "gate");
    const both = [pool.call("pidOnceThereIs", gate), pool.call("pidOnceThereIs", gate)];
    await until(() => readdirSync(join(gate, "..")).length === 2, "two workers to be free");
    writeFileSync(gate, "");
    expect(new Set(await Promise.all(both)).size).toBe(2);
  });

  test("a dead worker fails its own call, and no other", async () => {
    await bothWorkers();
    const gate = join(tempDir(), "gate");
    const other = pool.call("pidOnceThereIs", gate, { signal: new AbortController().signal });
    await expect(pool.call("die")).rejects.toMatchObject({ code: "lost" });
    writeFileSync(gate, "");
    expect(existsSync(`/proc/${await other}`)).toBe(true);
  });

  test("it gives a worker to another role, and grows back", async () => {
    await bothWorkers();
    const job = await cluster.submit({ command: ["sleep", "600"], role: "other" });
    await until(async () => (await job.show()).state === "running", "the job to start");
    expect([pool.workers, await pool.call("double", 2)]).toEqual([1, 4]);
    await job.cancel();
    await bothWorkers();
  });
});

test("with retries, a call that kills its worker still takes no other down", async () => {
  const pool = await cluster.functions({ module, retries: 1 });
  onTestFinished(() => pool.close());
  const [fatal, fine] = await Promise.allSettled([pool.call("die"), pool.call("double", 4)]);
  expect([fatal.reason.code, fine.value]).toEqual(["lost", 8]);
  const cut = pool.call("compute", 60_000).catch((error) => error);
  await pool.close();
  expect(await cut).toMatchObject({ message: "the pool was closed" });
  await expect(pool.call("pid")).rejects.toMatchObject({ code: "unreachable" });
});

test("a module that cannot be shipped or loaded is refused, with the cause", async () => {
  const path = join(tempDir(), "bad.mjs");
  // On a full cluster a pool opens with no worker, and so has loaded nothing.
  await until(async () => !(await cluster.status()).used.cpus, "earlier workers to end");
  for (const [text, words] of [
    [undefined, "there is no module"],
    ["\nexport const = 1;", "bad.mjs:2: "],
    ['import "./absent.mjs";', "absent.mjs"],
    ['throw new Error("not today");', "not today"],
  ]) {
    if (text) writeFileSync(path, text);
    await expect(cluster.functions({ module: path })).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringContaining(words),
    });
  }
  await expect(cluster.functions({ module, workers: 0 })).rejects.toThrow("options.workers");
});

test("a pool whose workers no agent could hold is refused, with the reason", async () => {
  const refusals = [{ cpus: 64 }, { mem: "2G" }, { require: { rack: "none" } }].map((options) =>
    cluster.functions({ module, ...options }).catch(({ code, message }) => `${code}: ${message}`),
  );
  expect(await Promise.all(refusals)).toEqual(
    ["64", "2 GiB", "rack"].map((word) =>
      expect.stringMatching(`^invalid: a worker cannot run.*${word}`),
    ),
  );
});
