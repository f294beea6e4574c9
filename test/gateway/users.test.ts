/** Users of a real cluster with two masters. Their jobs are too large to start, so any Unix user will do. */
import { Ajv2020 } from "ajv/dist/2020.js";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { agentKeys } from "../../src/services/trust/agent-keys.ts";
import { parseInvitation } from "../../src/services/trust/invitation.ts";
import { Scheduler } from "../mesos/client.ts";
import { tempDir, until } from "../support/wait.ts";
import {
  APP,
  audit,
  cluster,
  codeOf,
  create,
  http,
  mesosAs,
  ok,
  relayed,
  revoke,
  sessionOf,
  startCluster,
  statusOf,
  submit,
  tokens,
  WAITS,
} from "./callers.ts";
import { EXPECTED, given, WHO } from "./expected-statuses.ts";

beforeAll(startCluster);
afterAll(() => cluster?.close());

describe("every route in openapi.json", () => {
  test("gives each kind of caller the right answer, in the shape that it describes", async () => {
    const document = await ok(tokens.bob, "GET", "/v1/openapi.json");
    const ajv = new Ajv2020({ strictSchema: false, validateFormats: false, allowUnionTypes: true });
    const { components } = document;
    for (const schema of Object.values(components.schemas)) ajv.validateSchema(schema, true);
    ajv.addSchema({ components }, "api");
    const check = (content, value, what) => {
      const { schema } = content["application/json"];
      const described = schema.$ref ? ajv.getSchema(`api${schema.$ref}`) : ajv.compile(schema);
      expect(described(value) ? [] : described.errors, what).toEqual([]);
    };
    const operations = Object.entries(document.paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, rest]) => ({ path, method, ...rest })),
    );
    const ids = operations.map(({ operationId }) => operationId);
    expect(ids.sort(), "each route needs an expectation").toEqual(Object.keys(EXPECTED).sort());

    for (const { path, method, operationId: id, requestBody, responses } of operations) {
      const [expected, prepare = given({})] = EXPECTED[id];
      const statuses = [];
      let request: Record<string, unknown>;
      for (const who of WHO) {
        // What a refused request leaves must do for the next.
        if (statuses.length === 0 || statuses.at(-1) === 200) request = await prepare();
        const { target, query = "", body } = request;
        if (body && !Buffer.isBuffer(body)) check(requestBody.content, body, id);
        const filled = path.replace(/\{\w+\}/, encodeURIComponent(target)) + query;
        const response = await http(tokens[who], method.toUpperCase(), filled, body);
        const { content } = responses[response.status] ?? responses.default;
        const [type] = Object.keys(content);
        if (type !== "*/*") expect(response.headers.get("content-type"), id).toContain(type);
        if (content["application/json"]) check(content, await response.json(), `${id} for ${who}`);
        else await response.body.cancel();
        statuses.push(response.status);
      }
      expect.soft(statuses, id).toEqual(expected);
    }
  });
});

describe("a user", () => {
  test("may use their own role and their token's, and no other", async () => {
    const app = await submit(tokens.ann, { ...APP, role: "lab" });
    const narrow = (await create({ user: "ann" })).token;
    const tries = (role) => [
      ["POST", "/v1/jobs", { ...WAITS, role }],
      ["POST", "/v1/run?wait=1ms", { ...WAITS, role }],
      ["POST", "/v1/plan", { ...WAITS, role }],
      ["POST", "/v1/frameworks?name=roled", { ...WAITS, role }],
    ];
    const changes = [
      ["PUT", `/v1/jobs/${app}`, APP],
      ["PATCH", `/v1/jobs/${app}`, { priority: 1 }],
      ["POST", `/v1/jobs/${app}/scale`, { component: "main", count: 2 }],
    ];
    for (const request of [...tries("lab"), ...changes]) {
      const statuses = [await statusOf(narrow, ...request), await statusOf(tokens.ann, ...request)];
      expect(statuses, request[1]).toEqual([403, 200]);
    }
    for (const request of [...tries("bob"), ["PUT", `/v1/jobs/${app}`, { ...APP, role: "bob" }]]) {
      expect(await statusOf(tokens.ann, ...request), request[1]).toBe(403);
    }
    expect(await statusOf(narrow, "POST", `/v1/jobs/${app}/retry`)).toBe(403);
    await ok(narrow, "POST", `/v1/jobs/${app}/cancel`);
  });

  test("sees another's job, but not its command or its entries", async () => {
    const streams = {};
    for (const who of ["ann", "bob", "admin"])
      streams[who] = await http(tokens[who], "GET", "/v1/events");
    const id = await submit(tokens.ann, { ...WAITS, name: "shy", entries: ["hush"] });
    for (const [who, { body }] of Object.entries(streams)) {
      let events = "";
      for await (const chunk of body) {
        events += Buffer.from(chunk);
        if (/"shy".*\n\n/.test(events)) break;
      }
      const texts = [events];
      for (const path of [
        "/v1/jobs?limit=1",
        "/v1/dashboard/jobs?limit=1",
        `/v1/jobs/${id}`,
        `/v1/jobs/${id}/tasks`,
      ]) {
        texts.push(JSON.stringify(await ok(tokens[who], "GET", path)));
      }
      expect(
        texts.map((text) => text.includes("hush")),
        who,
      ).toEqual(texts.map(() => who !== "bob"));
    }
  });

  test("who is root must be an admin, and a name must be one that Unix could have", async () => {
    for (const user of ["root", "0", "a/b", "-a", "a b", ""]) {
      expect(await statusOf(cluster.token, "POST", "/v1/tokens", { user }), user).toBe(400);
    }
    const { code, stderr } = await cluster.run(["token", "list"], {
      env: { ALLOT_URL: cluster.url, ALLOT_TOKEN: tokens.ann },
    });
    expect([code, stderr]).toEqual([3, expect.stringContaining("only an admin")]);
    const listed = await cluster.json(["token", "list"]);
    expect(listed).toContainEqual(
      expect.objectContaining({ user: "ann", roles: ["lab"], admin: false }),
    );
    const [{ id }] = listed.filter(({ kind }) => kind === "owner");
    expect(await statusOf(cluster.token, "DELETE", `/v1/tokens/${id}`)).toBe(409);
  });

  test("signs a browser in once with a code, at any gateway, and out again", async () => {
    const code = await codeOf(tokens.admin);
    const [one, two] = cluster.urls;
    expect(await statusOf(code.code, "GET", "/v1/status")).toBe(401);
    const { token, user } = await ok(null, "POST", "/v1/sessions", code, two);
    expect([user, (await ok(token, "GET", "/v1/status", undefined, one)).user]).toEqual([
      "cy",
      "cy",
    ]);
    expect(await statusOf(null, "POST", "/v1/sessions", code)).toBe(401);
    expect(await statusOf(token, "POST", "/v1/sign-in-codes")).toBe(403);
    expect(await statusOf(token, "POST", "/v1/tokens", { user: "cy" })).toBe(403);
    await ok(token, "DELETE", "/v1/sessions/current");
    expect(await statusOf(token, "GET", "/v1/status")).toBe(401);
  });

  test("whose token is revoked loses all that is open, at both gateways", async () => {
    const made = await create({ user: "eve" });
    const { token } = made;
    const [id, session, code] = [await submit(token), await sessionOf(token), await codeOf(token)];
    const ends = [];
    const sockets = [];
    for (const [at, url] of cluster.urls.entries()) {
      const open = (who, method, path) => http(who, method, path, undefined, url);
      const cut = (response) => response.text().catch(() => "cut");
      ends.push(open(token, "GET", `/v1/jobs/${id}?wait=1h`).then(({ status }) => status));
      ends.push(
        cut(await open(token, "GET", "/v1/events")),
        cut(await open(session, "GET", "/v1/events")),
      );
      ends.push(cut(await open(token, "GET", `/v1/jobs/${id}/logs?follow`)));
      sockets.push(await relayed(token, `f${at}`, url));
    }
    const bystander = await relayed(tokens.bob, "bystander");
    const { scheduler } = await mesosAs(token);
    await revoke(made);
    expect(await Promise.all(ends)).toEqual([1, 2].flatMap(() => [401, "cut", "cut", "cut"]));
    await until(
      () => sockets.every(({ socket }) => socket.readyState === socket.CLOSED),
      "the relays",
    );
    expect(sockets.map(({ notices }) => notices[1].type)).toEqual(["expelled", "expelled"]);
    await until(() => scheduler.hasEnded, "the subscription to end");
    expect(await scheduler.call("REVIVE")).toBe(401);
    expect(await statusOf(null, "POST", "/v1/sessions", code)).toBe(401);
    expect(bystander.socket.readyState).toBe(WebSocket.OPEN);
    expect((await ok(tokens.bob, "GET", `/v1/jobs/${id}`)).state).toBe("pending");
  });
});

test("a token that expires says so at every gateway, and lets no machine join", async () => {
  for (const expires of ["0", "soon", "101000d"])
    expect(await statusOf(cluster.token, "POST", "/v1/tokens", { user: "eve", expires })).toBe(400);
  const made = await cluster.json(["token", "create", "--user", "eve", "--expires", "1d"]);
  expect(Date.parse(made.expiresAt) - Date.parse(made.createdAt)).toBe(86_400_000);
  await ok(made.token, "GET", "/v1/status");
  const agent = parseInvitation((await create({ agent: true, expires: "1s" })).token, "").secret;
  const brief = await create({ user: "eve", expires: "1s" });
  await until(async () => (await statusOf(brief.token, "GET", "/v1/roles")) === 401, "its end");
  for (const url of cluster.urls) {
    const { error } = await (await http(brief.token, "GET", "/v1/roles", undefined, url)).json();
    expect(error.message).toContain(`this token expired at ${brief.expiresAt}`);
  }
  expect(await statusOf(agent, "POST", "/v1/join", agentKeys(tempDir()).request)).toBe(401);
  await until(
    async () => new RegExp(`${brief.id} +user +expired`).test(await cluster.ok(["token", "list"])),
    "the list to say so",
  );
});

describe("a read-only token", () => {
  test("opens no route that changes anything, even as an admin's or in a browser", async () => {
    const made = await create({ user: "cy", admin: true, readOnly: true });
    const { paths } = await ok(made.token, "GET", "/v1/openapi.json");
    const target = await submit(tokens.ann);
    await ok(tokens.ann, "POST", `/v1/jobs/${target}/cancel`);
    for (const token of [made.token, await sessionOf(made.token)]) {
      await ok(token, "GET", "/v1/routes/traefik");
      expect(await (await http(token, "GET", "/metrics")).text()).toContain("allot_up{");
      const open = [];
      for (const [path, methods] of Object.entries(paths)) {
        for (const [method, { operationId: id }] of Object.entries(methods)) {
          if (method === "get" || id === "closeSession") continue;
          const filled = path.replace(/\{\w+\}/, target);
          const answer = await http(token, method.toUpperCase(), filled);
          if (!(await answer.text()).includes("token is read-only")) open.push(id);
        }
      }
      expect(open.sort()).toEqual(["createSignInCode", "openSession", "planJob", "readFramedLogs"]);
    }
    await expect(relayed(made.token, "reader")).rejects.toThrow("403");
    // Only the leader's port does more than redirect.
    const mesos = new Scheduler((await mesosAs(tokens.bob)).scheduler.url, made.token);
    expect((await mesos.post({ type: "SUBSCRIBE" })).resume().statusCode).toBe(403);
    expect(await revoke(made)).toMatchObject({ readOnly: true });
    expect(await statusOf(made.token, "GET", "/v1/status")).toBe(401);
  });
});

describe("a teammate", () => {
  test("may operate a shared job, which is audited, and cannot see or change what it runs", async () => {
    const mate = (await create({ user: "dan", roles: ["lab"] })).token;
    const version = (V, more) => ({
      type: "big-data",
      ...WAITS,
      service: true,
      env: { V },
      ...more,
    });
    const id = await submit(tokens.ann, version("1", { role: "lab" }));
    const path = `/v1/jobs/${id}`;
    const scale = ["POST", `${path}/scale`, { component: "main", count: 2 }];
    expect(await statusOf(mate, ...scale)).toBe(403);

    await ok(tokens.ann, "PUT", path, version("2", { shared: true }));
    await ok(tokens.ann, "PUT", path, version("3"));
    const operations = [scale, ["POST", `${path}/rollback`], ["POST", `${path}/restart`]];
    for (const request of operations) {
      expect(await statusOf(tokens.bob, ...request), request[1]).toBe(403);
      const job = await ok(mate, ...request);
      expect(job).toMatchObject({ shared: true, components: [{ command: [] }] });
    }
    expect(await statusOf(mate, "GET", `${path}/logs`)).toBe(200);
    for (const request of [
      ["PUT", path, version("4")],
      ["POST", `${path}/plan`, version("4")],
      ["PATCH", path, { priority: 1 }],
      ["GET", `${path}/steps/places`],
      ["POST", `${path}/signal`, { signal: "USR1" }],
    ]) {
      expect(await statusOf(mate, ...request), request[1]).toBe(403);
    }

    await ok(tokens.ann, "PUT", path, version("3", { shared: false }));
    expect(await statusOf(mate, ...scale)).toBe(403);
    await ok(tokens.ann, "PUT", path, version("3", { shared: true }));
    await ok(mate, "POST", `${path}/cancel`);
    const done = async (user) =>
      (await audit(`?user=${user}`))
        .filter(({ target, outcome }) => target === id && outcome === "done")
        .map(({ action }) => action);
    const expected = ["cancelJob", "readLogs", "restartJob", "rollBackJob", "scaleJob"];
    await expect.poll(() => done("dan"), { timeout: 30_000 }).toEqual(expected);
    expect(await done("ann")).toEqual(Array(4).fill("rollJob"));
  });
});

test("a relayed framework reaches neither the offers nor the tasks of another", async () => {
  const { user } = await ok(cluster.token, "GET", "/v1/status");
  const [victim, bob] = [await relayed(cluster.token, "same"), await relayed(tokens.bob, "same")];
  const resources = { cpus: 1000 };
  victim.say({ type: "demand", demand: { id: "d", role: user, user, resources, count: 1 } });
  const [{ id: offer, agentId: agent }] = (await victim.next("offers")).offers;
  const accept = (user) => {
    const program = { user, command: ["sleep", "600"], env: {}, graceMs: 0, onPreempt: "auto" };
    return {
      type: "accept",
      launches: [{ program, slots: [{ id: "t", offer, resources, task: { id: "t" } }] }],
    };
  };
  const states = ({ heard }) =>
    heard.flatMap(({ updates = [] }) => updates.map(({ state }) => state));
  bob.say({ type: "decline", offer, refuseMs: 60_000 }, accept("bob"));
  await until(() => states(bob).includes("dropped"), "the refusal");
  victim.say(accept(user));
  await until(() => states(victim).includes("running"), "the task");
  for (const name of ["t", `${user}/same t`]) {
    bob.say(
      { type: "kill", agent, tasks: [name] },
      { type: "retime", agent, slot: name, timeLimitMs: 0 },
    );
  }
  bob.say({ type: "reconcile", agent, tasks: ["last"] });
  await bob.next("updates", ({ updates }) => updates.some(({ task }) => task === "last"));
  victim.say({ type: "reconcile", agent, tasks: ["last"] });
  await victim.next("updates", ({ updates }) => updates.some(({ task }) => task === "last"));
  expect(states(bob)).not.toContain("running");
  const own = victim.heard
    .flatMap(({ updates = [] }) => updates)
    .filter(({ task }) => task === "t");
  expect(new Set(own.map(({ state }) => state))).toEqual(new Set(["running"]));
});

test("through the Mesos API a user has their own roles, frameworks and Unix user, and no other", async () => {
  const { scheduler: ann } = await mesosAs(tokens.ann, { user: "root" });
  const get = (token, path = "/master/state") =>
    fetch(ann.url + path, { headers: { authorization: `Basic ${btoa(`x:${token}`)}` } });
  await ann.launch([await ann.offer()], { t: { command: { value: "true", user: "root" } } });
  expect((await ann.status("t", "TASK_ERROR")).message).toContain("run as ann");
  await ann.offer();
  const roles = await ok(tokens.bob, "GET", "/v1/roles");
  expect(roles.filter(({ used }) => used.cpus > 0).map(({ name }) => name)).toEqual(["ann"]);

  const refusal = async (...args) => (await mesosAs(tokens.bob, ...args)).first.error?.message;
  expect(await refusal({ role: "lab" })).toContain("role lab");
  expect(await refusal({}, ann.id)).toContain("another user's");
  // As a new leader would meet it, before its owner is back.
  expect(await refusal({}, `x${ann.id}`)).toContain("another user's");
  expect(await refusal({}, "x/../y")).toContain("no slash");
  const { id, streamId } = ann;
  const bob = Object.assign(new Scheduler(ann.url, tokens.bob), { id, streamId });
  expect(await bob.call("TEARDOWN")).toBe(400);
  const framework_info = { user: "", name: "n", id: { value: id }, role: "bob" };
  expect(await ann.call("UPDATE_FRAMEWORK", { framework_info })).toBe(400);
  for (const path of ["/master/state", "/master/frameworks"]) {
    const sees = async (who) => (await (await get(tokens[who], path)).text()).includes(id);
    expect([await sees("ann"), await sees("bob"), await sees("admin")]).toEqual([
      true,
      false,
      true,
    ]);
  }
  expect([(await get(tokens.agent)).status, (await get(tokens.revoked)).status]).toEqual([
    403, 401,
  ]);
  expect(await ann.call("TEARDOWN")).toBe(202);
  expect(await audit("?user=bob")).toContainEqual(
    expect.objectContaining({ action: "mesosCall", target: id, outcome: "refused" }),
  );
});

test("tokens, sessions and the audit log outlive the leader, and no secret is written down", async () => {
  const hostile = "a\n\u001b[2Jb";
  const made = await ok(tokens.admin, "POST", "/v1/tokens", { user: "fay", roles: ["x"] });
  const session = await sessionOf(made.token);
  await statusOf(tokens.admin, "DELETE", `/v1/tokens/${made.token}`);
  await statusOf(made.token, "PATCH", `/v1/roles/${encodeURIComponent(hostile)}`);
  const expected = [
    { user: "fay", token: made.id, action: "setRole", target: hostile, outcome: "refused" },
    { user: "cy", action: "revokeToken", target: "[hidden]", outcome: "failed" },
    {
      action: "createToken",
      target: made.id,
      details: '{"user":"fay","roles":["x"]}',
      outcome: "done",
    },
  ];
  expect(await audit("?limit=3")).toMatchObject(expected);
  const { leader, processes } = await cluster.json(["status"]);
  const survivor = cluster.urls[2 - Number(leader.at(-1))];
  const events = await http(made.token, "GET", "/v1/events", undefined, survivor);
  process.kill(processes.find(({ name }) => name === leader).pid, "SIGKILL");

  const job = await ok(session, "POST", "/v1/jobs", { ...WAITS, name: "after" }, survivor);
  let text = "";
  for await (const chunk of events.body) {
    text += Buffer.from(chunk);
    if (text.includes(`"id":"${job.id}"`)) break;
  }
  expect(await until(() => audit("?limit=3", survivor), "a new leader")).toMatchObject(expected);
  expect(await statusOf(tokens.revoked, "GET", "/v1/status", undefined, survivor)).toBe(401);
  const table = await cluster.ok(["audit", "--all"]);
  expect(table.split("\n")[1]).toMatch(/fay +setRole +a.+b +refused/);
  for (const written of [table, cluster.logs(Infinity)]) {
    const secrets = [cluster.token, made.token, session, ...Object.values(tokens), "\u001b"];
    expect(secrets.filter((secret) => secret && written.includes(secret))).toEqual([]);
  }
});
