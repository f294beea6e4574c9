/** Mesos's own client opens two connections at once, and may say nothing on the second for days. */
import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { startMesos } from "../../src/mesos/server.ts";
import { stage } from "../gateway/stage.ts";
import { until } from "../support/wait.ts";

const PATIENCE_MS = 1000;
const LEADER = { status: () => ({ leader: "master-1" }), listAgents: () => [] };
const LOGIN = `Authorization: Basic ${Buffer.from("any:ann-token").toString("base64")}\r\n`;

async function dial(url: string, localAddress = "127.0.0.1") {
  const socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), localAddress });
  const peer = { socket, text: "" };
  socket.on("data", (data) => (peer.text += data)).on("error", () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  return peer;
}

function call(body: object, login: string): string {
  const text = JSON.stringify(body);
  const headers = `Host: m\r\nContent-Type: application/json\r\nContent-Length: ${text.length}\r\n`;
  return `POST /api/v1/scheduler HTTP/1.1\r\n${headers}${login}\r\n${text}`;
}

test.each([
  ["with a token", undefined, LOGIN],
  ["with --mesos-no-auth", { user: "ann", admin: false }, ""],
])("%s, a subscriber keeps two idle connections while it stays", async (_, everyoneAs, login) => {
  const anonymousBounds = { connections: 100, patienceMs: PATIENCE_MS };
  const { url } = await (await stage(LEADER, { anonymousBounds, everyoneAs })).start(0, startMesos);
  const subscriber = await dial(url);
  const framework_info = { user: "ann", name: "idle" };
  subscriber.socket.write(call({ type: "SUBSCRIBE", subscribe: { framework_info } }, login));
  const [second, third, surplus] = [await dial(url), await dial(url), await dial(url)];
  const stranger = await dial(url, "127.0.0.2");
  await until(() => surplus.socket.destroyed && stranger.socket.destroyed, "their time to be up");

  second.socket.write(call({ type: "REVIVE", framework_id: { value: "none" } }, login));
  await until(() => second.text.includes("Framework cannot be found"), "an answer on the second");
  expect(third.socket.destroyed).toBe(false);
  subscriber.socket.destroy();
  await until(() => third.socket.destroyed, "the idle one to follow its subscriber");
  expect(second.socket.destroyed).toBe(false);
});
