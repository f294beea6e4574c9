import { createSocket } from "node:dgram";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { joinPeers } from "../../src/host/peers/peer-bus.ts";
import { address, instanceOf, LEADER } from "../../src/protocol/address.ts";
import { pack } from "../../src/protocol/codec.ts";
import { memoryBus } from "../../src/runtime/embedded/memory-bus.ts";
import { silentLogger } from "../../src/runtime/log.ts";
import { until } from "../support/wait.ts";

async function peer(inner = memoryBus()) {
  const bus = await joinPeers(inner, "127.0.0.1:4222", silentLogger);
  onTestFinished(bus.close);
  const heard = [];
  bus.subscribe(bus.self, (from, payload) => heard.push([from, ...payload]));
  return { ...bus, heard, port: Number.parseInt(instanceOf(bus.self), 10) };
}

test("peers hear each other, and all else goes by the bus beneath", async () => {
  const inner = memoryBus();
  const [one, other] = [await peer(inner), await peer()];
  const beneath = [];
  inner.subscribe(LEADER, (from) => beneath.push(from));
  one.publish(other.self, one.self, Uint8Array.of(7));
  one.publish(LEADER, "executor.a.1", Uint8Array.of(8));
  await until(() => other.heard.length + beneath.length === 2, "both frames");
  expect([other.heard, beneath]).toEqual([[[one.self, 7]], ["executor.a.1"]]);
});

test("a datagram that is malformed, unsigned or for an earlier executor is dropped", async () => {
  const [one, other] = [await peer(), await peer()];
  const socket = createSocket("udp4");
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, "127.0.0.1"), "listening");
  const key = instanceOf(one.self).split("-")[1];
  const unsigned = (from) =>
    Buffer.concat([Buffer.alloc(64), pack([from, other.self, Uint8Array.of(1)])]);
  const own = address("peer", "127.0.0.1", `${socket.address().port}-${key}`);
  for (const datagram of ["", "x".repeat(100), unsigned(own), unsigned(one.self)])
    await new Promise((sent) => socket.send(datagram, other.port, "127.0.0.1", sent));
  one.publish(address("peer", "127.0.0.1", `${other.port}-${key}`), one.self, Uint8Array.of(2));
  one.publish(other.self, one.self, Uint8Array.of(3));
  await until(() => other.heard.length > 0, "the sound one");
  expect(other.heard).toEqual([[one.self, 3]]);
});
