/** Edits to a nats.conf from `init`. All its other lines stay, as an admin may have added some. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hostAndPort } from "../../protocol/slot.ts";
import { jetstreamBlock } from "../local/nats-store.ts";
import { ServiceError } from "../settings/options.ts";
import { clusterBlock, listenAddress, type Routes, routesList } from "../state/masters.ts";

/** Apart from the single server's store: a server that joins a cluster deletes the streams it had. */
export const CLUSTER_STORE = "nats/cluster";

const ROUTES = /^(?<indent> *)routes: \[[^@]*?"nats:\/\/route:(\w+)@[^"]*:(\d+)".*?^ *\]/ms;

export function readConfiguration(dir: string): string {
  return readFileSync(join(dir, "nats.conf"), "utf8");
}

export function isClustered(text: string): boolean {
  return /^\s*cluster\b/m.test(text);
}

function unlikeInit(what: string): ServiceError {
  return new ServiceError(
    "failed",
    `nats.conf has no ${what} as "allot init" wrote it. Put that back, and try again.`,
  );
}

function change(text: string, what: string, pattern: RegExp, to: (start: string) => string) {
  if (!pattern.test(text)) throw unlikeInit(what);
  return text.replace(pattern, (_, start: string) => to(start));
}

/** The single server's, for the first of three. */
export function clustered(text: string, routes: Routes): string {
  const blocks = `${jetstreamBlock(CLUSTER_STORE, true)}\n${clusterBlock(routes.hosts[0] ?? "", routes)}`;
  const store =
    /^jetstream \{ store_dir: "nats"(, max_file_store: 1000TB|, sync_interval: always)* \}$/m;
  return change(text, "jetstream line", store, () => blocks);
}

function routesIn(text: string): Omit<Routes, "hosts"> {
  const [, , password, port] = ROUTES.exec(text) ?? [];
  if (password === undefined) throw unlikeInit("list of routes");
  return { password, routePort: Number(port) };
}

export function withRoutes(text: string, hosts: readonly string[]): string {
  const list = routesList({ ...routesIn(text), hosts });
  return change(text, "list of routes", ROUTES, (indent) => indent + list);
}

/** One machine's, for another. */
export function forMachine(text: string, host: string, hosts: readonly string[]): string {
  const advertised = hostAndPort(host, routesIn(text).routePort);
  const number = hosts.indexOf(host) + 1;
  const named = change(
    text,
    "server_name",
    /^server_name: .*/m,
    () => `server_name: nats-${number}`,
  );
  const known = change(named, "advertise", /^( *advertise: ).*/m, (key) => `${key}"${advertised}"`);
  return withRoutes(known, hosts).replace(
    /^( *listen: )"[^"]*:(\d+)"/gm,
    (_, key: string, port: string) => `${key}"${hostAndPort(listenAddress(host), Number(port))}"`,
  );
}
