/** A real cluster with two masters, a token for each kind of caller, and their ways to call it. */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { headerOf, unseal } from "../../src/frameworks/library/envelope.ts";
import { openUpload } from "../../src/images/upload.ts";
import { LEADER } from "../../src/protocol/address.ts";
import { decodeFrame, encodeFrame } from "../../src/protocol/codec.ts";
import { parseInvitation } from "../../src/services/trust/invitation.ts";
import { Scheduler } from "../mesos/client.ts";
import { startTestCluster, type TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

export const WAITS = { command: ["echo", "hush"], cpus: 999 };
export const APP = { type: "big-data", components: { main: { ...WAITS, service: true } } };

export let cluster: TestCluster;
export let archive: Buffer;
export const tokens = { nobody: null };

export function http(token, method, path, body, url = cluster.url) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const isRaw = body === undefined || Buffer.isBuffer(body);
  return fetch(url + path, { method, headers, body: isRaw ? body : JSON.stringify(body) });
}

export async function ok(token, ...request) {
  const response = await http(token, ...request);
  const answer = await response.json();
  expect(response.status, JSON.stringify(answer)).toBe(200);
  return answer;
}

export const statusOf = async (...request) => {
  const { status, body } = await http(...request);
  await body?.cancel();
  return status;
};
export const create = (wish) => ok(cluster.token, "POST", "/v1/tokens", wish);
export const revoke = ({ id }) => ok(cluster.token, "DELETE", `/v1/tokens/${id}`);
export const submit = async (token, job = WAITS) => (await ok(token, "POST", "/v1/jobs", job)).id;
export const codeOf = async (token) => ({
  code: (await ok(token, "POST", "/v1/sign-in-codes")).code,
});
export const sessionOf = async (token) =>
  (await ok(null, "POST", "/v1/sessions", await codeOf(token))).token;
export const audit = async (query = "", url = cluster.url) =>
  (await ok(cluster.token, "GET", `/v1/audit${query}`, undefined, url)).entries;

/** A scheduler that speaks frames itself, so that no library stops it from saying what it should not. */
export async function relayed(token, framework, url = cluster.url) {
  const query = new URLSearchParams({ version: "1", framework, instance: "i" });
  const headers = { authorization: `Bearer ${token}` };
  const socket = new WebSocket(`${url}/v1/attach?${query}`, { headers }).on("error", () => {});
  const [heard, notices] = [[], []];
  const send = (frame) => socket.send(Buffer.concat([headerOf(LEADER), encodeFrame(frame)]));
  let [link, seq] = [undefined, 0];
  const say = (...messages) => {
    send({ type: "data", ...link, seq, ack: heard.length, messages });
    seq += messages.length;
  };
  socket.on("message", (data, isBinary) => {
    if (!isBinary) return notices.push(JSON.parse(data));
    const { frame } = decodeFrame(unseal(data).payload);
    if (frame.type === "welcome") link = { epoch: frame.epoch, session: frame.session };
    if (frame.type === "data") heard.push(...frame.messages.slice(heard.length - frame.seq));
  });
  await once(socket, "open");
  send({ type: "hello", nonce: "1", epoch: 0 });
  await until(() => link, "a welcome");
  const beat = setInterval(say, 100);
  socket.once("close", () => clearInterval(beat));
  onTestFinished(() => {
    say({ type: "teardown" });
    socket.close();
  });
  say({ type: "register", name: framework });
  const next = (type, test = () => true) =>
    until(() => heard.find((one) => one.type === type && test(one)), `a message ${type}`);
  await next("active");
  return { socket, heard, notices, say, next };
}

export async function mesosAs(token, info = {}, id = undefined) {
  const scheduler = new Scheduler((await ok(token, "GET", "/v1/status")).mesosUrl, token);
  scheduler.id = id;
  return { scheduler, first: await scheduler.subscribe(info) };
}

export async function startCluster() {
  cluster = await startTestCluster({
    masters: 2,
    flags: ["--mesos-port", "0", "--offer-timeout", "5m"],
  });
  tokens.ann = await cluster.ok(["token", "create", "--user", "ann", "--role", "lab"]);
  tokens.bob = (await create({ user: "bob" })).token;
  tokens.admin = (await create({ user: "cy", admin: true })).token;
  tokens.agent = parseInvitation(await cluster.ok(["token", "create", "--agent"]), "").secret;
  const revoked = await create({ user: "ann", admin: true });
  tokens.revoked = revoked.token;
  await ok(tokens.revoked, "GET", "/v1/status");
  await cluster.ok(["token", "revoke", revoked.id]);
  writeFileSync(join(cluster.cwd, "hello"), "hello");
  archive = await buffer(await openUpload(cluster.cwd));
}
