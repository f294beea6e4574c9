/** Custom executors, on a cluster in this process. */
import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../src/index.ts";
import { until } from "../support/wait.ts";
import { fixture } from "./support.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ cpus: 4, mem: "1G" });
});
afterAll(() => cluster?.close());

const resources = { cpus: 1 };
const usesCpus = (cpus) =>
  until(async () => ((await cluster.status()).used.cpus ?? 0) === cpus, `${cpus} CPUs in use`);

async function scheduler(id?: string) {
  const [waiting, updates, messages, lost] = [[], [], [], []];
  let inherited: string[] = [];
  const driver = await cluster.framework(
    { name: "own", id, executors: { own: fixture("executor") } },
    {
      registered({ tasks }) {
        inherited = tasks.map(({ taskId }) => taskId).sort();
      },
      offers(offers, driver) {
        for (const offer of offers)
          driver.accept(offer.id, waiting.splice(0, offer.resources.cpus));
      },
      taskUpdate: (update) => updates.push(update),
      executorMessage: ({ message }) => messages.push(message),
      executorLost: (update) => lost.push(update),
    },
  );
  onTestFinished(() => driver.stop());
  const launch = (...tasks) => {
    waiting.push(...tasks.map((task) => ({ resources, ...task })));
    driver.demand({ id: "d", resources, count: waiting.length });
  };
  const ending = (id) =>
    until(() => updates.find(({ taskId, state }) => taskId === id && state !== "running"), id);
  const message = (key) => until(() => messages.find((each) => key in each), `a message of ${key}`);
  return { driver, launch, ending, message, messages, lost, inherited };
}

test("an executor runs tasks that hold resources of their own, and trades messages", async () => {
  const { driver, launch, ending, message, messages, lost } = await scheduler();
  launch({ id: "e", executor: "own" }, { id: "held", on: "e", data: "hold" });
  await message("holds");
  await usesCpus(2);
  launch({ id: "ok", on: "e", data: 21 }, { id: "bad", on: "e", data: "throw" });
  expect(await ending("ok")).toMatchObject({ state: "succeeded", data: 42, agent: "agent-1" });
  expect(await ending("bad")).toMatchObject({
    state: "failed",
    message: expect.stringContaining("no good"),
  });
  await usesCpus(2);

  driver.kill("held");
  expect(await ending("held")).toMatchObject({ state: "cancelled", exitCode: null });
  expect(await message("killed")).toEqual({ killed: "held" });
  await usesCpus(1);

  const numbers = Array.from({ length: 3000 }, (_, at) => at);
  for (const number of numbers) driver.send("e", number);
  await until(() => messages.at(-1).echo === 2999, "the last echo");
  expect(messages.flatMap(({ echo }) => echo ?? [])).toEqual(numbers);

  driver.kill("e");
  expect((await ending("e")).state).toBe("cancelled");
  expect([lost, driver.send("e", 1)]).toEqual([[], false]);
});

test("an executor that dies loses its tasks, and their resources go back", async () => {
  const { launch, ending, message, lost } = await scheduler();
  launch({ id: "e", executor: "own" }, { id: "held", on: "e", data: "hold" });
  await message("holds");
  process.kill((await message("pid")).pid, "SIGKILL");
  expect(await ending("held")).toMatchObject({ state: "lost", reason: "executor-lost" });
  expect(lost).toMatchObject([{ taskId: "e", state: "failed", exitCode: 137 }]);
  await usesCpus(0);
});

test("a successor takes over an executor and its tasks, and ends it by stopping", async () => {
  const first = await scheduler("lasting");
  first.launch({ id: "e", executor: "own" }, { id: "held", on: "e", data: "hold" });
  await first.message("holds");
  const { pid } = await first.message("pid");
  await first.driver.stop({ keepTasks: true });

  const second = await scheduler("lasting");
  expect(second.inherited).toEqual(["e", "held"]);
  second.driver.send("e", "finish");
  expect((await second.ending("held")).state).toBe("succeeded");
  await cluster.stopFramework("lasting");
  await second.driver.closed;
  await until(() => !existsSync(`/proc/${pid}`), "the executor to end");
  await expect(cluster.stopFramework("lasting")).rejects.toMatchObject({ code: "not-found" });
  await expect(cluster.framework({ name: "x", id: "batch" })).rejects.toThrow("built-in");
});
