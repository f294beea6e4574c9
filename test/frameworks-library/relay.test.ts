import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { workerAccess } from "../../src/frameworks/library/access.ts";
import { headerOf, MAX_FRAME_BYTES, unseal } from "../../src/frameworks/library/envelope.ts";
import {
  address,
  EVERYONE,
  kindOf,
  LEADER,
  workerAddress,
  workersOf,
} from "../../src/protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { TOKEN_NEWS } from "../../src/protocol/tokens.ts";
import { stage as gatewayStage } from "../gateway/stage.ts";
import { until } from "../support/wait.ts";

const OWN = address("framework", "ann/mine", "i1");

/** A real gateway, with a listener in the leader's place. */
async function stage(options = {}) {
  const { bus, gateways, sent } = await gatewayStage({}, options);
  const [gateway] = gateways;
  const published = [];
  for (const to of [LEADER, address("agent", "a")]) {
    bus.subscribe(to, (from, payload) => {
      if (kindOf(from) !== "gateway") published.push({ from, ...decodeFrame(payload) });
    });
  }
  const dial = (query = {}, token = "ann") => {
    const all = new URLSearchParams({ version: "1", framework: "mine", instance: "i1", ...query });
    const headers = { authorization: `Bearer ${token}-token` };
    const socket = new WebSocket(`${gateway.url}/v1/attach?${all}`, { headers });
    const [notices, frames] = [[], []];
    socket.on("error", () => {});
    socket.on("message", (data, isBinary) =>
      isBinary ? frames.push(unseal(data).party) : notices.push(JSON.parse(data)),
    );
    const send = (to, frame) => socket.send(Buffer.concat([headerOf(to), encodeFrame(frame)]));
    return { socket, notices, frames, send };
  };
  const attach = async () => {
    const peer = dial();
    await until(() => peer.notices.length > 0, "the greeting");
    return peer;
  };
  return { bus, gateway, sent, published, dial, attach };
}

const saying = (message) => ({
  type: "data",
  epoch: 1,
  session: 1,
  seq: 0,
  ack: 0,
  messages: [message],
});
const demand = (change) =>
  saying({
    type: "demand",
    demand: { id: "d", role: "lab", user: "ann", resources: { cpus: 1000 }, count: 1, ...change },
  });
const accept = (change, task) => {
  const program = { user: "ann", command: ["true"], env: {}, graceMs: 0, onPreempt: "auto" };
  const slots = [{ id: "t", offer: "o", resources: { cpus: 1000 }, task: { id: "t", ...task } }];
  return saying({ type: "accept", launches: [{ program: { ...program, ...change }, slots }] });
};
const propose = (ofDemand, ofProgram, task) => {
  const [{ program }] = accept(ofProgram).messages[0].launches;
  const stated = demand(ofDemand).messages[0];
  return saying({ ...stated, type: "propose", agent: "a", program, task: { id: "t", ...task } });
};

test("a framework is refused what its token does not give", async () => {
  const { dial } = await stage();
  for (const [query, token, status] of [
    [{}, "nobody", 401],
    [{ framework: "batch" }, "ann", 403],
    [{ framework: "bob/mine" }, "ann", 403],
    [{ role: "bob" }, "ann", 403],
    [{ framework: "two words" }, "ann", 400],
    [{ version: "2" }, "ann", 400],
  ]) {
    const [, response] = await once(dial(query, token).socket, "unexpected-response");
    expect(response.resume().statusCode, JSON.stringify(query)).toBe(status);
  }
});

test("what it may say is passed on under its own address, less any claim of an epoch", async () => {
  const { attach, published } = await stage();
  const { send } = await attach();
  const hello = { type: "hello", nonce: "1", epoch: 99 };
  const allowed = [demand({}), demand({ role: "ann" }), accept({}), propose({}, {})];
  for (const frame of [hello, ...allowed]) send(LEADER, frame);
  await until(() => published.length === 5, "five frames");
  expect(published).toEqual(
    [{ ...hello, epoch: 0 }, ...allowed].map((frame) => ({ from: OWN, frame })),
  );
});

test("it is expelled for anything else, and none of that reaches the bus", async () => {
  const { attach, published, sent } = await stage();
  for (const [to, frame, words] of [
    [LEADER, demand({ role: "bob" }), "role bob"],
    [LEADER, demand({ user: "bob" }), "name of ann"],
    [LEADER, demand({ interactive: true }), "preempt"],
    [LEADER, accept({ user: "root" }), "as root"],
    [LEADER, accept({ attach: { as: "framework", framework: "ann/mine" } }), "attach"],
    [LEADER, accept({ attach: { as: "worker", framework: "bob/mine" } }), "attach"],
    [LEADER, propose({ role: "bob" }, {}), "role bob"],
    [LEADER, propose({}, { user: "root" }), "as root"],
    [LEADER, propose({}, {}, { checkpoint: "x" }), "checkpoint"],
    [address("framework", "bob/mine"), demand({}), "may not reach"],
    [address("logs", "a"), demand({}), "may not reach"],
    [TOKEN_NEWS, demand({}), "may not reach"],
    [LEADER, accept({}, { checkpoint: "x" }), "checkpoint"],
    [LEADER, { type: "request", id: "1", request: { type: "status" } }, "type request"],
    [LEADER, { type: "announce", epoch: 99 }, "type announce"],
    [address("agent", "a"), demand({}), "may not reach"],
    [workerAddress("a", "bob/mine", "e"), demand({}), "may not reach"],
    ["master.*.>", demand({}), "no address"],
  ]) {
    const { socket, send, notices } = await attach();
    send(to, frame);
    await once(socket, "close");
    const message = expect.stringContaining(words);
    expect(notices[1]).toEqual({ type: "expelled", message });
    expect(sent("recordAudit").at(-1).record).toMatchObject({ user: "ann", message });
  }
  expect(published).toEqual([]);
});

test("it hears only masters and its own executors", async () => {
  const { attach, bus } = await stage();
  const { frames } = await attach();
  const heard = [address("master", "m", "1"), workerAddress("a", "ann/mine", "e")];
  const unheard = [workerAddress("a", "ann/mine2", "e"), address("framework", "batch", "1")];
  for (const from of unheard) bus.publish(OWN, from, new Uint8Array(1));
  bus.publish(EVERYONE, heard[0], new Uint8Array(1));
  bus.publish(OWN, heard[1], new Uint8Array(1));
  await until(() => frames.length >= 2, "two frames");
  expect(frames).toEqual(heard);
});

test("a frame over the limit ends the connection, and no other", async () => {
  const { attach } = await stage();
  const [large, other] = [await attach(), await attach()];
  large.socket.send(Buffer.alloc(MAX_FRAME_BYTES + 1));
  await until(() => large.socket.readyState === WebSocket.CLOSED, "the end");
  expect(other.socket.readyState).toBe(WebSocket.OPEN);
});

test("a user's frameworks past the limit get 429, and another user's attach", async () => {
  const { attach, dial } = await stage({ limits: { frameworks: 1 } });
  await attach();
  const [, response] = await once(dial().socket, "unexpected-response");
  expect([response.resume().statusCode, response.headers["retry-after"]]).toEqual([429, "1"]);
  await once(dial({}, "bob").socket, "open");
});

test("a request that offers another upgrade is served as plain HTTP, with its body", async () => {
  const { gateway } = await stage();
  const headers = { authorization: "Bearer ann-token", connection: "Upgrade", upgrade: "h2c" };
  const body = `{"command": "true",${" ".repeat(200_000)}"cpu": 1}`;
  for (const _ of ["a new connection", "the same one"]) {
    const call = request(`${gateway.url}/v1/jobs`, { method: "POST", headers }).end(body);
    const [response] = await once(call, "response");
    expect(JSON.parse(await text(response)).error.message).toContain('"cpus"');
  }
});

test("an executor reaches and hears only its own framework", () => {
  const { pass, hears } = workerAccess("a", "ann/mine", "e");
  const payload = new Uint8Array(1);
  expect([pass(OWN, payload), hears(OWN)]).toEqual([payload, true]);
  for (const other of [LEADER, address("framework", "ann/mine2"), workersOf("ann/mine")]) {
    expect([pass(other, payload), hears(other)]).toEqual([`it may not reach ${other}`, false]);
  }
});
