import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";
import { ENCODINGS, Scheduler, scalar } from "./client.ts";

let cluster: TestCluster;
let url: string;
beforeAll(async () => {
  cluster = await startTestCluster({
    bus: "embedded",
    cpus: 2,
    flags: ["--mesos-port", "0", "--offer-timeout", "3s"],
  });
  url = (await cluster.json(["status"])).mesosUrl;
});
afterAll(() => cluster?.close());

const authorization = () => `Basic ${Buffer.from(`any:${cluster.token}`).toString("base64")}`;
const get = async (path) =>
  (await fetch(url + path, { headers: { authorization: authorization() } })).json();
const subscribers = [];

async function subscribed(info = {}, encoding = ENCODINGS.json) {
  const scheduler = new Scheduler(url, cluster.token, encoding);
  subscribers.push(scheduler);
  await scheduler.subscribe(info);
  return scheduler;
}

afterEach(async () => {
  for (const scheduler of subscribers.splice(0)) await scheduler.call("TEARDOWN");
  await until(
    async () => (await get("/metrics/snapshot"))["master/cpus_used"] === 0,
    "all to be given back",
  );
});

describe.each(["json", "protobuf"])("in %s", (name) => {
  test("a framework runs tasks with their environment, ports and files, and kills one", async () => {
    writeFileSync(join(cluster.cwd, "in $put"), "fetched\n");
    execFileSync("tar", ["-czf", "files.tgz", "in $put"], { cwd: cluster.cwd });
    const scheduler = await subscribed({}, ENCODINGS[name]);
    const offer = await scheduler.offer();
    const [{ begin }] = offer.resources.find(({ name }) => name === "ports").ranges.range;
    expect(offer.resources).toContainEqual({ ...scalar("cpus", 2), role: "*" });
    expect(offer.attributes).toContainEqual({
      name: "name",
      type: "TEXT",
      text: { value: "agent-1" },
    });
    const out = join(cluster.cwd, name);
    const command = {
      shell: false,
      value: "sh",
      arguments: [
        "sh",
        "-c",
        'test "$PWD" = "$MESOS_SANDBOX" && { cat "in \\$put"; echo "$WORD"; } >"$0"',
        out,
      ],
      uris: [{ value: `file://${cluster.cwd}/files.tgz` }],
      environment: { variables: [{ name: "WORD", value: "é $x" }] },
    };
    const resources = [
      scalar("cpus", 0.5),
      { name: "ports", type: "RANGES", ranges: { range: [{ begin, end: begin }] } },
    ];
    expect(
      await scheduler.launch([offer], {
        good: { command, resources },
        bad: "exit 3",
        long: "sleep 600",
      }),
    ).toBe(202);
    await scheduler.status("good", "TASK_FINISHED");
    expect(scheduler.statuses("good").map(({ state }) => state)).toEqual([
      "TASK_STARTING",
      "TASK_RUNNING",
      "TASK_FINISHED",
    ]);
    expect(readFileSync(out, "utf8")).toBe("fetched\né $x\n");
    expect((await scheduler.status("bad", "TASK_FAILED")).message).toBe(
      "Command exited with status 3",
    );

    await scheduler.status("long", "TASK_RUNNING");
    await scheduler.call("RECONCILE", {
      tasks: [{ task_id: { value: "long" } }, { task_id: { value: "none" } }],
    });
    expect(await scheduler.status("none", "TASK_LOST")).toMatchObject({
      source: "SOURCE_MASTER",
      reason: "REASON_RECONCILIATION",
    });
    await scheduler.status("long", "TASK_RUNNING", (status) => !("uuid" in status));
    await scheduler.call("KILL", { task_id: { value: "long" } });
    await scheduler.status("long", "TASK_KILLED");
  });
});

test("a bad task gets an error and the others launch; a stale offer loses them all", async () => {
  const scheduler = await subscribed({ capabilities: [{ type: "PARTITION_AWARE" }] });
  const offer = await scheduler.offer();
  const command = { value: "true" };
  const bad = {
    "a/b": "true",
    large: { command, resources: [scalar("cpus", 3)] },
    port: {
      command,
      resources: [
        scalar("cpus", 1),
        { name: "ports", type: "RANGES", ranges: { range: [{ begin: 80, end: 1e15 }] } },
      ],
    },
    custom: { executor: { executor_id: { value: "e" } } },
    docker: { command, container: { type: "DOCKER" } },
    outside: { command: { ...command, uris: [{ value: "/etc/passwd", output_file: "../x" }] } },
  };
  await scheduler.launch([offer], { ...bad, fine: "true" });
  await scheduler.status("fine", "TASK_FINISHED");
  for (const id of Object.keys(bad))
    expect(scheduler.statuses(id), id).toMatchObject([
      { state: "TASK_ERROR", reason: "REASON_TASK_INVALID" },
    ]);
  await scheduler.launch([offer], { late: "true" });
  expect((await scheduler.status("late", "TASK_DROPPED")).reason).toBe("REASON_INVALID_OFFERS");
});

test("a task may use several offers of one agent", async () => {
  const scheduler = await subscribed();
  await scheduler.launch([await scheduler.offer()], {
    first: { command: { value: "sleep 600" }, resources: [scalar("cpus", 1)] },
  });
  const one = await scheduler.offer();
  await scheduler.call("KILL", { task_id: { value: "first" } });
  await scheduler.launch([one, await scheduler.offer()], {
    whole: { command: { value: "true" }, resources: [scalar("cpus", 2)] },
  });
  expect((await scheduler.status("whole", "TASK_FINISHED")).source).toBe("SOURCE_EXECUTOR");
});

test("a filter or SUPPRESS withholds offers, until REVIVE", async () => {
  const scheduler = await subscribed({ roles: ["a"], capabilities: [{ type: "MULTI_ROLE" }] });
  for (const filters of [{ refuse_seconds: 3600 }, { refuse_seconds: 0 }]) {
    const offer = await scheduler.offer();
    expect(offer.allocation_info).toEqual({ role: "a" });
    if (filters.refuse_seconds === 0) await scheduler.call("SUPPRESS");
    const seen = scheduler.events.length;
    await scheduler.call("DECLINE", { offer_ids: [offer.id], filters });
    await cluster.ok(["run", "--cpus", "2", "--", "sleep", "1.2"]);
    expect(scheduler.events.slice(seen).filter(({ offers }) => offers)).toEqual([]);
    await scheduler.call("REVIVE");
  }
  await scheduler.offer();
});

test("one that hoards offers and never acknowledges starves no batch job, and is told again", async () => {
  const scheduler = await subscribed();
  scheduler.acknowledges = false;
  await scheduler.launch([await scheduler.offer()], { ignored: "true" });
  expect(await cluster.ok(["run", "--cpus", "2", "--", "echo", "ran"])).toBe("ran");
  expect(scheduler.events.some(({ rescind }) => rescind)).toBe(true);
  await until(() => scheduler.statuses("ignored").length === 2, "the update to be resent");
  const [first, again] = scheduler.statuses("ignored");
  expect([again.state, again.uuid]).toEqual(["TASK_STARTING", first.uuid]);
});

test("a second subscription wins, and the failover timeout ends the tasks of a framework that has gone", async () => {
  const first = await subscribed({ failover_timeout: 600 });
  await first.launch([await first.offer()], { kept: "sleep 600" });
  await first.status("kept", "TASK_RUNNING");
  const second = Object.assign(new Scheduler(url, cluster.token), { id: first.id });
  await second.subscribe({ failover_timeout: 0.2 });
  await until(() => first.hasEnded, "the first stream to end");
  expect([first.events.at(-1).error.message, await first.call("REVIVE")]).toEqual([
    "Framework failed over",
    400,
  ]);
  expect((await get("/master/state")).frameworks).toMatchObject([
    { id: first.id, tasks: [{ id: "kept", state: "TASK_RUNNING" }] },
  ]);
  second.response.destroy();
  await until(
    async () => (await get("/master/slaves")).slaves[0].used_resources.cpus === 0,
    "the task to be killed",
  );
  expect((await second.subscribe()).error.message).toBe("Framework has been removed");
});

test("bad calls get Mesos's statuses", async () => {
  const scheduler = await subscribed();
  const framework_id = { value: scheduler.id };
  const post = async (body, headers = {}, method = "POST") => {
    const usual = {
      authorization: authorization(),
      "content-type": "application/json",
      "mesos-stream-id": scheduler.streamId,
    };
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    return (
      await fetch(`${url}/api/v1/scheduler?_ts=1`, {
        method,
        body: text,
        headers: { ...usual, ...headers },
      })
    ).status;
  };
  const subscribe = { type: "SUBSCRIBE", subscribe: { framework_info: { user: "u", name: "n" } } };
  const id = { value: "x" };
  expect({
    token: await post({}, { authorization: "Basic eDp5" }),
    method: await post(undefined, {}, "GET"),
    type: await post({}, { "content-type": "text/plain" }),
    syntax: await post("{"),
    payload: await post({ type: "KILL", framework_id }),
    required: await post({ type: "KILL", framework_id, kill: {} }),
    uuid: await post({
      type: "ACKNOWLEDGE",
      framework_id,
      acknowledge: { agent_id: id, task_id: id, uuid: "AAAA" },
    }),
    accept: await post(subscribe, { accept: "text/html" }),
    streamOnSubscribe: await post(subscribe),
    unknownFramework: await post({ type: "REVIVE", framework_id: id }),
    unknownCall: await post({ type: "FLY", framework_id }),
    reserve: await post({
      type: "ACCEPT",
      framework_id,
      accept: { operations: { type: "RESERVE" } },
    }),
    lenient: await post({
      type: "DECLINE",
      framework_id,
      extra: 1,
      decline: { offer_ids: null, filters: { refuse_seconds: "Infinity" } },
    }),
  }).toEqual({
    ...{
      token: 401,
      method: 405,
      type: 415,
      syntax: 400,
      payload: 400,
      required: 400,
      uuid: 400,
      accept: 406,
    },
    ...{
      streamOnSubscribe: 400,
      unknownFramework: 400,
      unknownCall: 501,
      reserve: 501,
      lenient: 202,
    },
  });
  expect(
    (await new Scheduler(url, cluster.token).subscribe({ roles: ["a"] })).error.message,
  ).toMatch(/MULTI_ROLE/);
});

test("the operator API shows agents and tasks, and streams their changes", async () => {
  const operate = (type, accept = "application/json", signal = undefined) =>
    fetch(`${url}/api/v1`, {
      method: "POST",
      signal,
      body: JSON.stringify({ type }),
      headers: { authorization: authorization(), "content-type": "application/json", accept },
    });
  const watching = new AbortController();
  const reader = (await operate("SUBSCRIBE", "*/*", watching.signal)).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  const scheduler = await subscribed();
  await scheduler.launch([await scheduler.offer()], { seen: "sleep 600" });
  for (let text = ""; !/TASK_ADDED.*TASK_UPDATED.*TASK_RUNNING/s.test(text); )
    text += (await reader.read()).value;
  watching.abort();
  expect((await (await operate("GET_STATE")).json()).get_state).toMatchObject({
    get_tasks: { tasks: [{ task_id: { value: "seen" }, state: "TASK_RUNNING" }] },
    get_agents: { agents: [{ active: true }] },
    get_frameworks: { frameworks: [{ connected: true }] },
  });
  const health = await (await operate("GET_HEALTH", "application/x-protobuf")).arrayBuffer();
  expect([...new Uint8Array(health)]).toEqual([0x08, 1, 0x12, 2, 0x08, 1]);
  expect([(await operate("GET_FLAGS")).status, await get("/version")]).toEqual([
    501,
    { version: "1.11.0" },
  ]);
  expect(
    (await fetch(`${url}/master/redirect`, { redirect: "manual" })).headers.get("location"),
  ).toBe(url.slice("http:".length));
});
