import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";
import { silentLogger } from "../../src/runtime/log.ts";
import { connectNats, type NatsOptions } from "../../src/runtime/nats/connection.ts";
import { type NatsServerOptions, startNatsServer } from "../support/nats-server.ts";

export async function ownServer(options?: NatsServerOptions) {
  const server = await startNatsServer(options);
  onTestFinished(server.stop);
  return server;
}

export async function client(servers: string | string[], options: Partial<NatsOptions> = {}) {
  const connection = await connectNats({ servers, name: "test", log: silentLogger, ...options });
  onTestFinished(() => connection.close());
  return connection;
}

/** A link to a server. `deafen` drops the server's side of the present connections, silently. */
export async function faultyLink(port: number) {
  const pairs: [Socket, Socket][] = [];
  const relay = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    near.on("error", () => {}).pipe(far);
    far.on("error", () => {}).pipe(near);
    pairs.push([near, far]);
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  const cut = () => {
    for (const socket of pairs.splice(0).flat()) socket.destroy();
  };
  onTestFinished(() => {
    relay.close();
    cut();
  });
  return {
    url: `nats://127.0.0.1:${(relay.address() as AddressInfo).port}`,
    cut,
    deafen() {
      for (const [near, far] of pairs) far.unpipe(near).resume();
    },
  };
}
