import { join } from "node:path";
import { initCluster } from "../../src/services/trust/init.ts";
import { freePorts } from "../support/nats-server.ts";

/** The folder of a cluster's first machine, on loopback. */
export async function initIn(folder: string, hosts = ["127.0.0.1"]) {
  const [port, natsPort, routePort] = await freePorts(3);
  await initCluster(folder, { hosts, port, natsPort, routePort });
  return { dir: join(folder, hosts[0]), port, natsPort, routePort };
}
