/** The masters' machines of a cluster from `init`, as a folder names them: in order, from master-1. */
import { isIPv6 } from "node:net";
import { isLoopback } from "../../host/images/network.ts";
import { hostAndPort } from "../../protocol/slot.ts";
import { derive } from "../trust/accounts.ts";

/** A machine's name may stand for an address that is not its own, as behind NAT. */
export function listenAddress(host: string): string {
  if (isLoopback(host)) return host === "localhost" ? "127.0.0.1" : host;
  return isIPv6(host) ? "::" : "0.0.0.0";
}

export function gatewaysOf(hosts: readonly string[], port: number): Record<string, string> {
  return Object.fromEntries(
    hosts.map((host, at) => [`master-${at + 1}`, `https://${hostAndPort(host, port)}`]),
  );
}

export function natsServersOf(hosts: readonly string[], natsPort: number): string[] {
  return hosts.map((host) => `tls://${hostAndPort(host, natsPort)}`);
}

export function listenLine(host: string, port: number): string {
  return `listen: "${hostAndPort(listenAddress(host), port)}"`;
}

export const OWN_CERTIFICATE = 'cert_file: "cert.pem", key_file: "cert.key"';

/** No rotation changes it, as it is the certificates that guard routes. */
export function routePassword(firstSecret: string): string {
  return derive(firstSecret, "routes").toString("hex");
}

export interface Routes {
  readonly hosts: readonly string[];
  readonly routePort: number;
  readonly password: string;
}

export function routesList({ hosts, routePort, password }: Routes): string {
  const lines = hosts.map(
    (host) => `    "nats://route:${password}@${hostAndPort(host, routePort)}"`,
  );
  return ["routes: [", ...lines, "  ]"].join("\n");
}

/** For the nats.conf of `host`. */
export function clusterBlock(host: string, routes: Routes): string {
  return [
    "cluster {",
    "  name: allot",
    `  ${listenLine(host, routes.routePort)}`,
    `  advertise: "${hostAndPort(host, routes.routePort)}"`,
    `  tls { ${OWN_CERTIFICATE}, ca_file: "ca.pem", timeout: 5 }`,
    `  authorization { user: route, password: "${routes.password}", timeout: 5 }`,
    `  ${routesList(routes)}`,
    "}",
  ].join("\n");
}
