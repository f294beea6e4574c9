import { expect, test } from "vitest";
import { publicJob, publicTask } from "../../src/protocol/privacy.ts";
import { cluster } from "../actors/support.ts";
import { appsCluster } from "../apps/support.ts";

test("statistics follow the queue, and a failover restarts only the counters", () => {
  const c = cluster([2]);
  const statistics = () => c.request({ type: "jobStatistics" });
  c.wait(c.submit({ command: ["false"] }));
  const array = c.sleep(100, { count: 5 }, "ann");
  c.runFor(1000);
  const waiting = c.sleep(1, { cpus: 2 }, "bob");
  c.sleep(50, { interactive: true });
  c.runFor(4000);
  const queue = {
    jobs: { pending: 1, running: 2, succeeded: 0, failed: 1, cancelled: 0 },
    tasks: { pending: 4, running: 2, suspended: 1 },
    waitingByRole: expect.arrayContaining([
      { role: "ann", tasks: 3 },
      { role: "bob", tasks: 1 },
    ]),
    oldestWaiting: { job: waiting },
  };
  expect(statistics()).toMatchObject({
    ...queue,
    oldestWaiting: { job: waiting, ageMs: expect.closeTo(4000, -3) },
    attemptsEnded: { failed: 1, succeeded: 0 },
    preemptions: { suspended: 1, stopped: 0 },
    waits: { count: 3, buckets: expect.arrayContaining([{ seconds: 1, count: 3 }]) },
  });
  c.crash("batch-1");
  c.restart("batch-1");
  c.runFor(3000);
  expect(statistics()).toMatchObject({ ...queue, attemptsEnded: { failed: 0 } });
  c.change("cancelJob", array);
  c.wait(waiting);
  expect(statistics()).toMatchObject({
    jobs: { pending: 0, running: 0, succeeded: 2, cancelled: 1 },
    tasks: { pending: 0, running: 0, suspended: 0 },
    waitingByRole: [],
    oldestWaiting: null,
  });
});

test("a timeline keeps the latest attempts, and those that run", () => {
  const c = cluster([2]);
  const job = c.sleep(1, { count: 20 });
  c.runFor(5500);
  const { spans, isPartial } = c.change("timeline", job, { limit: 4 });
  expect(spans.map(({ index, end }) => `${index} ${end}`).sort()).toEqual([
    "10 null",
    "11 null",
    "8 succeeded",
    "9 succeeded",
  ]);
  expect(isPartial).toBe(true);
  c.wait(job);
  expect(c.change("timeline", job, { limit: 20 })).toMatchObject({
    spans: { length: 20 },
    isPartial: false,
  });
});

test.each([undefined, "big-data"])("what others see of a job of type %s has no secret", (type) => {
  const exit = { reason: "not-found", exitCode: 127, message: "there is no SECRET" };
  const c = appsCluster([1], { conduct: () => ({ runMs: 1000, exit }) });
  const secrets = {
    env: { TOKEN: "SECRET" },
    entries: ["SECRET"],
    cwd: "/SECRET",
    stdout: "SECRET-{component}",
    retries: 1,
  };
  const components = {
    a: { ...secrets, cpus: 0.5, command: "curl -u SECRET" },
    b: { ...secrets, cpus: 0.5, script: "#!/bin/sh\nSECRET", args: ["SECRET"] },
  };
  const job = c.submit({ type, components });
  for (let round = 0; round < 12; round++, c.runFor(400)) {
    const seen = [
      publicJob(c.job(job)),
      c.tasks(job).map(publicTask),
      c.change("whyJob", job).reasons,
      c.change("timeline", job, { limit: 10 }),
    ];
    expect(JSON.stringify(seen)).not.toContain("SECRET");
  }
  expect(c.tasks(job)[0]).toMatchObject({ entry: "SECRET", message: exit.message });
});

test("depending on another user's job gives neither of them a hold on the other's", () => {
  const c = cluster([2], {
    conduct: ({ env }) => ({
      runMs: 1000,
      exit: { reason: "exit", exitCode: env.ALLOT_ATTEMPT === "1" ? 1 : 0 },
    }),
  });
  const first = c.sleep(1, {}, "ann");
  const [cancelled, own, other] = ["bob", "ann", "bob"].map((user) =>
    c.sleep(1, { after: [first] }, user),
  );
  c.change("cancelJob", cancelled);
  expect(c.wait(first).state).toBe("failed");
  c.change("retryJob", first, { key: "k" });
  c.wait(own);
  expect([own, other].map((job) => c.runsOf(job).length)).toEqual([1, 0]);
});

test("a checkpoint does not renew its task's time limit", () => {
  const c = cluster([1], { conduct: ({ command }) => ({ runMs: command[1] * 1000, saveMs: 100 }) });
  const job = c.sleep(100, { onPreempt: "checkpoint", timeLimit: "30s" });
  for (const _ of [1, 2]) {
    c.runFor(10_000);
    c.wait(c.sleep(1, { interactive: true }, "ann"));
  }
  c.wait(job);
  const last = c.runsOf(job).at(-1);
  expect(c.tasks(job)[0]).toMatchObject({ reason: "time-limit", attempts: 3 });
  expect(last.exitedAtMs - last.startedAtMs).toBeCloseTo(10_000, -3);
});
