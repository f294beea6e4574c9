import { createRequire } from "node:module";
import { expect, onTestFinished, test } from "vitest";
import { clusterForTest } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { ENCODINGS, Scheduler } from "./client.ts";

/** Two masters. `failOver` kills the leader, and returns the URL of the other's Mesos port. */
async function pair(...flags) {
  const cluster = await clusterForTest({ masters: 2, flags: ["--mesos-port", "0", ...flags] });
  const { leader, processes } = await cluster.json(["status"]);
  const urls = await Promise.all(
    cluster.urls.map(
      async (url) =>
        (await cluster.json(["status"], { env: { ALLOT_URL: url, ALLOT_TOKEN: cluster.token } }))
          .mesosUrl,
    ),
  );
  const standby = urls[leader === "master-1" ? 1 : 0];
  async function failOver() {
    process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");
    await until(async () => {
      const { headers } = await fetch(`${standby}/redirect`, { redirect: "manual" });
      return `http:${headers.get("location")}` === standby;
    }, "the standby to lead");
  }
  return { cluster, standby, failOver };
}

test("the npm package mesos-framework runs, kills and reconciles tasks across a failover", async () => {
  const { cluster, standby, failOver } = await pair("--mesos-no-auth");
  const { Scheduler: TheirScheduler, Mesos } = createRequire(import.meta.url)("mesos-framework");
  const commandInfo = new (Mesos.getMesos().CommandInfo)(null, null, true, "sleep 600");
  const scheduler = new TheirScheduler({
    masterUrl: "127.0.0.1",
    port: new URL(standby).port,
    frameworkName: "theirs",
    logging: { path: cluster.cwd, fileName: "log", level: "none" },
    tasks: {
      sleeper: { instances: 3, commandInfo, resources: { cpus: 0.5, mem: 64, disk: 10, ports: 1 } },
    },
  });
  const [statuses, errors] = [[], []];
  scheduler
    .on("update", ({ status }) => statuses.push(status))
    .on("error", (error) => errors.push(error));
  scheduler.on("ready", () => scheduler.subscribe());
  onTestFinished(() => void scheduler.httpRequest.destroy());
  const tasksIn = (state, more = () => true) => [
    ...new Set(
      statuses
        .filter((status) => status.state === state && more(status))
        .map(({ task_id }) => task_id.value),
    ),
  ];
  await until(() => tasksIn("TASK_RUNNING").length === 3, "three tasks to run");
  const [[first, second, third], agent] = [tasksIn("TASK_RUNNING"), statuses[0].agent_id.value];
  scheduler.kill(first, agent);
  await until(() => tasksIn("TASK_KILLED").includes(first), "the first to be killed");
  expect(errors).toEqual([]);

  await failOver();
  statuses.length = 0;
  // It finds a new leader only by Mesos-DNS or a redirect, and not at all after a dropped socket.
  scheduler.options.port = new URL(standby).port;
  scheduler.generateRequestTemplate();
  scheduler.subscribe();
  // The first may be told again too, from the start, if its acknowledgement died with the leader.
  await until(
    () => [second, third].every((task) => tasksIn("TASK_RUNNING").includes(task)),
    "to hear of its tasks again",
  );
  scheduler.reconcile(second, agent);
  await until(
    () =>
      tasksIn("TASK_RUNNING", ({ reason }) => reason === "REASON_RECONCILIATION").includes(second),
    "the answer",
  );
  scheduler.kill(third, agent);
  await until(() => tasksIn("TASK_KILLED").includes(third), "the third to be killed");
  expect(tasksIn("TASK_LOST")).toEqual([]);
});

test("in protobuf, a framework is redirected, and loses no outcome to a failover", async () => {
  const { cluster, standby, failOver } = await pair();
  const scheduler = new Scheduler(standby, cluster.token, ENCODINGS.protobuf);
  await scheduler.subscribe({ failover_timeout: 600 });
  expect(scheduler.url).not.toBe(standby);
  scheduler.acknowledges = false;
  await scheduler.launch([await scheduler.offer()], { short: "true", long: "sleep 600" });
  await Promise.all(["short", "long"].map((task) => scheduler.status(task, "TASK_STARTING")));

  await failOver();
  Object.assign(scheduler, { url: standby, acknowledges: true });
  await scheduler.subscribe({ failover_timeout: 600 });
  await scheduler.status("short", "TASK_FINISHED");
  await scheduler.status("long", "TASK_RUNNING");
  await scheduler.call("RECONCILE", { tasks: [] });
  await scheduler.status(
    "long",
    "TASK_RUNNING",
    ({ reason }) => reason === "REASON_RECONCILIATION",
  );
  await scheduler.call("KILL", { task_id: { value: "long" } });
  await scheduler.status("long", "TASK_KILLED");
  await scheduler.launch([await scheduler.offer()], { next: "true" });
  await scheduler.status("next", "TASK_FINISHED");
});
