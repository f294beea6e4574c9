/** What one user, or one stranger, may hold of a gateway. */
import { EventEmitter, once } from "node:events";
import { connect } from "node:net";
import { connect as connectTls } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { Api } from "../../src/client/api.ts";
import { REFUSALS_AT_ONCE } from "../../src/gateway/access/audit.ts";
import { MAX_HELD_BYTES } from "../../src/gateway/access/limits.ts";
import { MAX_JOB_BYTES } from "../../src/job-file/job.ts";
import { startMesos } from "../../src/mesos/server.ts";
import { newTlsKey } from "../../src/services/trust/agent-keys.ts";
import { newAuthority, signMachine } from "../../src/services/trust/certificates.ts";
import { until } from "../support/wait.ts";
import { jobView, stage } from "./stage.ts";

const as = (user) => ({ token: `${user}-token` });
const head = (line, user, more = "") =>
  `${line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${user}-token\r\n${more}\r\n`;

async function dial(url, localAddress = "127.0.0.1") {
  const socket = connect({ host: "127.0.0.1", port: new URL(url).port, localAddress });
  const peer = { socket, text: "" };
  socket.on("error", () => {}).on("data", (chunk) => (peer.text += chunk));
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  return peer;
}

/** Waits never end. */
const waiting = {
  showJob: ({ waitMs }, { signal }) =>
    waitMs ? once(new EventEmitter(), "never", { signal }) : jobView(),
};

describe("one user's flood", () => {
  test("of requests gets 429, which a client sits out, while another user works", async () => {
    const limits = { requestsPerSecond: 1 };
    const { http, urls, sent } = await stage({ submit: () => ({ id: "1" }) }, { limits });
    const submit = (user) => http("POST", "/v1/jobs", { ...as(user), body: '{"command":"x"}' });
    const flood = Promise.all(Array.from({ length: 80 }, () => submit("ann")));
    for (let at = 0; at < 10; at++) expect((await submit("bob")).status).toBe(200);
    const refused = (await flood).filter(({ status }) => status === 429);
    expect(refused[0].headers.get("retry-after")).toBe("1");
    expect(sent("submit")).toHaveLength(90 - refused.length);
    const patient = new Api({ urls, ...as("ann") });
    onTestFinished(() => patient.close());
    expect(await patient.submit({ command: "x" })).toEqual({ id: "1" });
  });

  test.for([
    ["streams", "/v1/events"],
    ["requestsAtOnce", "/v1/jobs/1?wait=1h"],
  ])("of %s is held to the limit, and all comes back when it hangs up", async ([name, path]) => {
    const { http, urls } = await stage(waiting, { limits: { [name]: 3 } });
    const probe = async (user) => {
      const response = await http("GET", path.replace("1h", "0"), as(user));
      await response.body.cancel();
      return response.status;
    };
    for (const _ of ["at first", "and with nothing lost"]) {
      // Pipelined, as those that wait their turn are the easiest to lose count of.
      const { socket } = await dial(urls[0]);
      socket.write(head(`GET ${path}`, "ann").repeat(2));
      const third = await dial(urls[0]);
      await until(async () => (await probe("ann")) === 200, "room for a third");
      await until(async () => {
        // Each time, as the last probe may still have held the place.
        third.socket.write(head(`GET ${path}`, "ann").repeat(3));
        return (await probe("ann")) === 429;
      }, "the limit");
      expect(await probe("bob")).toBe(200);
      for (const each of [socket, third.socket]) each.destroy();
      await until(async () => (await probe("ann")) === 200, "room again");
    }
  });

  test("of bodies that never come is held to a number of bytes", async () => {
    const { http, urls } = await stage({ submit: () => ({ id: "1" }) });
    for (let at = 0; at < MAX_HELD_BYTES / MAX_JOB_BYTES; at++) {
      const { socket } = await dial(urls[0]);
      socket.write(head("POST /v1/jobs", "ann", `Content-Length: ${MAX_JOB_BYTES}\r\n`));
    }
    const submit = (user) => http("POST", "/v1/jobs", { ...as(user), body: '{"command":"x"}' });
    await until(async () => (await submit("ann")).status === 429, "the limit");
    expect((await submit("bob")).status).toBe(200);
  });

  test("of idle connections is served, but not kept", async () => {
    const limits = { requestsAtOnce: 1, streams: 1, frameworks: 1 };
    const { urls } = await stage({}, { limits });
    const kept = [];
    for (const user of ["ann", "ann", "ann", "ann", "bob"]) {
      const peer = await dial(urls[0]);
      peer.socket.write(head("GET /v1/jobs/1", user));
      await until(() => peer.text.endsWith("}\n"), "an answer");
      kept.push(/^connection: (.*)\r/im.exec(peer.text)[1]);
    }
    expect(kept).toEqual(["keep-alive", "keep-alive", "keep-alive", "close", "keep-alive"]);
  });

  test("at the Mesos port gets 413 and 429, while another user works", async () => {
    const leader = { status: () => ({ leader: "master-1" }), listAgents: () => [] };
    const limits = { requestsPerSecond: 1, streams: 1, frameworks: 1 };
    const { url } = await (await stage(leader, { limits })).start(0, startMesos);
    const basic = (user) => `Basic ${btoa(`x:${user}-token`)}`;
    const post = async (user, path, call, length = JSON.stringify(call).length) => {
      const peer = await dial(url);
      const headers = `Authorization: ${basic(user)}\r\nContent-Type: application/json`;
      const start = `POST ${path} HTTP/1.1\r\nHost: x\r\n${headers}\r\nContent-Length: ${length}`;
      peer.socket.write(`${start}\r\n\r\n${JSON.stringify(call)}`);
      return () => Number(peer.text.split(" ")[1]);
    };
    const ask = async (user, type, length?) =>
      until(await post(user, "/api/v1", { type }, length), "an answer");
    expect(await ask("ann", "GET_HEALTH", 17 << 20)).toBe(413);
    const streams = [];
    for (const user of ["ann", "ann", "bob"]) streams.push(await ask(user, "SUBSCRIBE"));
    expect(streams).toEqual([200, 429, 200]);
    // With no master to take it, the framework that has the place gets no answer.
    const call = { type: "SUBSCRIBE", subscribe: { framework_info: { user: "", name: "n" } } };
    const subscribe = (user) => post(user, "/api/v1/scheduler", call);
    const statuses = await Promise.all(["bob", "ann", "ann"].map(subscribe));
    await until(() => statuses.slice(1).some((status) => status() === 429), "the limit");
    const flood = await Promise.all(Array.from({ length: 60 }, () => ask("ann", "GET_HEALTH")));
    expect([flood.includes(429), await ask("bob", "GET_HEALTH")]).toEqual([true, 200]);
    expect(statuses.filter((status) => status() === 429)).toHaveLength(1);
  });

  test("of refusals is only counted in the audit log, and another's is written", async () => {
    const { http, sent } = await stage();
    const refuse = async (user) => (await http("GET", "/v1/tokens", as(user))).text();
    for (let at = 0; at < REFUSALS_AT_ONCE + 20; at++) await refuse("ann");
    await refuse("bob");
    await until(() => sent("recordAudit").at(-1).record.user === "bob", "the entry");
    expect(new Set(sent("recordAudit").map(({ key }) => key)).size).toBeLessThan(
      REFUSALS_AT_ONCE + 15,
    );
  });
});

describe("a caller with no valid token", () => {
  test("loses its own oldest connections, and nobody else's", async () => {
    const anonymousBounds = { connections: 4, patienceMs: 600_000 };
    const { urls } = await stage({}, { anonymousBounds });
    const slow = await dial(urls[0]);
    const flood = [];
    for (let at = 0; at < 10; at++) flood.push(await dial(urls[0], "127.0.0.2"));
    await until(() => flood.slice(0, 7).every(({ socket }) => socket.destroyed), "evictions");
    slow.socket.write(head("GET /v1/jobs/1", "ann"));
    await until(() => slow.text.includes("200 OK"), "an answer");
    expect(flood.filter(({ socket }) => socket.destroyed)).toHaveLength(7);
  });

  test("is hung up on after a while, even if it keeps talking", async () => {
    const { urls } = await stage({}, { anonymousBounds: { connections: 10, patienceMs: 500 } });
    const user = await until(async () => {
      const peer = await dial(urls[0]);
      peer.socket.write(head("GET /v1/events", "ann"));
      await until(() => peer.text || peer.socket.destroyed, "a stream");
      return peer.text && peer;
    }, "a stream");
    const { socket } = await dial(urls[0]);
    socket.write(head("POST /v1/jobs", "nobody", "Content-Length: 1000000\r\n"));
    await until(() => socket.destroyed || void socket.write("x"), "the end");
    expect(user.socket.destroyed).toBe(false);
  });

  test("is told from a user under TLS too, even one who offers an upgrade", async () => {
    const [authority, key] = [await newAuthority(), newTlsKey()];
    const tls = { key, cert: await signMachine(authority, "127.0.0.1", key) };
    const { urls } = await stage(
      {},
      { tls, anonymousBounds: { connections: 1, patienceMs: 600_000 } },
    );
    const { hostname: host, port, protocol } = new URL(urls[0]);
    const user = connectTls({ host, port, ca: authority.cert });
    onTestFinished(() => void user.destroy());
    const ask = async () => {
      user.write(head("GET /v1/jobs/1", "ann", "Connection: Upgrade\r\nUpgrade: h2c\r\n"));
      return `${(await once(user, "data"))[0]}`.split("\r")[0];
    };
    expect([protocol, await ask()]).toEqual(["https:", "HTTP/1.1 200 OK"]);
    const [first] = [await dial(urls[0]), await dial(urls[0])];
    await until(() => first.socket.destroyed, "an eviction");
    expect(await ask()).toBe("HTTP/1.1 200 OK");
  });

  test("gets 429 after many tries and 413 for a body, and a user at its address works on", async () => {
    const { http, urls } = await stage();
    const body = JSON.stringify({ code: "x".repeat(2000) });
    expect((await http("POST", "/v1/sessions", { token: null, body })).status).toBe(413);
    const peer = await dial(urls[0]);
    peer.socket.write(head("GET /v1/status", "nobody").repeat(1000));
    await until(() => peer.text.includes("429 Too Many"), "the limit");
    expect((await http("GET", "/v1/jobs/1", as("ann"))).status).toBe(200);
  });
});

describe("the audit log", () => {
  test("is written before the action, which does not start if no leader takes the entry", async () => {
    const refusal = { code: "conflict", message: "no" };
    const { http, sent } = await stage({ recordAudit: () => ({ refusal }), setRole: () => ({}) });
    expect((await http("PATCH", "/v1/roles/a")).status).toBe(503);
    expect(sent("setRole")).toEqual([]);
    // An admin must be able to make room on a full disk.
    refusal.code = "full";
    expect((await http("PATCH", "/v1/roles/a")).status).toBe(200);
  });

  test("has an admin's reading of another's logs once, and holds no job file", async () => {
    const { http, sent } = await stage({ updateJob: () => jobView() });
    for (const _ of [1, 2]) await (await http("GET", "/v1/jobs/1/logs")).text();
    await http("PUT", "/v1/jobs/1", { body: '{"command":"x","env":{"KEY":"hush"}}' });
    await until(() => sent("recordAudit").length >= 3, "the outcome");
    expect(sent("recordAudit").map(({ record }) => record)).toMatchObject([
      { action: "readLogs", target: "1", user: "root", outcome: "done" },
      { action: "rollJob", outcome: "unknown", details: null },
      { action: "rollJob", outcome: "done", details: null },
    ]);
  });
});
