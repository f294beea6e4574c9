/** Which machines a master's folder takes for the masters', and folders for new ones. */
import { chmodSync, mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseDocument } from "yaml";
import { isLoopback } from "../../host/images/network.ts";
import { DRAFT, replaceFileSync } from "../../runtime/files.ts";
import { readIfPresent } from "../../runtime/stored.ts";
import { SETTINGS_FILE, ServiceError } from "../settings/options.ts";
import { privateFolder, requireCluster, updateCluster, writeBusAccess } from "../state/folder.ts";
import { gatewaysOf, listenAddress, natsServersOf } from "../state/masters.ts";
import { newTlsKey } from "../trust/agent-keys.ts";
import { signMachine } from "../trust/certificates.ts";
import { authorityOf, SHARED_KEY_FILES } from "../trust/key-files.ts";
import { forMachine } from "./configuration.ts";
import { type Known, knownIn } from "./known.ts";
import { type Plan, writePlan } from "./plan.ts";

export interface Machine {
  readonly host: string;
  /** To be moved there. */
  readonly dir: string;
}

/** Refuses a folder from which no masters can be added now. */
export function requireHead(dir: string): Known {
  const known = requireCluster(dir).host === undefined ? undefined : knownIn(dir);
  if (!known) {
    throw new ServiceError(
      "usage",
      `The cluster in ${dir} was not made by "allot init", so no other machine can be its master. ` +
        'Make one that was, and move there with "allot backup" and "allot restore".',
    );
  }
  if (statSync(join(dir, "cluster.json")).uid !== process.geteuid?.()) {
    throw new ServiceError(
      "usage",
      `Run this as the owner of ${dir}, or its services could not read what it writes.`,
    );
  }
  return known;
}

export function checkNewHosts(hosts: readonly string[]): void {
  if (new Set(hosts).size < hosts.length) {
    throw new ServiceError("usage", "--host: each master needs a machine of its own.");
  }
  if (new Set(hosts.map(isLoopback)).size > 1) {
    const local = hosts.filter(isLoopback).join(", ");
    throw new ServiceError("usage", `--host: other machines cannot reach a master at ${local}.`);
  }
}

interface Order {
  readonly host: string;
  readonly hosts: readonly string[];
  /** This machine's nats.conf, as one of three. */
  readonly configuration: string;
  /** With one, its services wait until the cluster's state has come. */
  readonly plan?: Plan;
}

/** Like this machine's, with a certificate of its own and an empty store. It appears whole. */
export async function writeMachine(dir: string, order: Order): Promise<Machine> {
  const { host, hosts, plan } = order;
  const machine = { host, dir: join(privateFolder(dir, "grow"), host) };
  const draft = machine.dir + DRAFT;
  const key = newTlsKey();
  const shared = [...SHARED_KEY_FILES, "token"].map((name) => [
    name,
    readIfPresent(join(dir, name)),
  ]);
  const files: Record<string, string | undefined> = {
    ...Object.fromEntries(shared),
    "cert.pem": await signMachine(authorityOf(dir), host, key),
    "cert.key": key,
    "nats.conf": forMachine(order.configuration, host, hosts),
    [SETTINGS_FILE]: settingsFor(dir, order),
  };
  rmSync(draft, { recursive: true, force: true });
  mkdirSync(draft);
  chmodSync(draft, 0o711);
  // nats-server would open it to its group.
  privateFolder(draft, "nats");
  for (const [name, text] of Object.entries(files)) {
    if (text !== undefined) replaceFileSync(join(draft, name), text);
  }
  const { access, port, natsPort } = knownIn(dir);
  writeBusAccess(draft, { ...access, servers: natsServersOf(hosts, natsPort) });
  const cluster = requireCluster(dir);
  const { host: _host, listen: _listen, name: _name, ...settings } = cluster.settings;
  await updateCluster(draft, () => ({
    ...cluster,
    host,
    gateways: gatewaysOf(hosts, port),
    settings: { ...settings, masters: 1 },
  }));
  if (plan) writePlan(draft, plan);
  rmSync(machine.dir, { recursive: true, force: true });
  renameSync(draft, machine.dir);
  return machine;
}

/** Whichever master leads should go by the same policy. */
function settingsFor(dir: string, { host, hosts }: Order): string {
  const settings = parseDocument(readIfPresent(join(dir, SETTINGS_FILE)) ?? "");
  const own = {
    masterName: `master-${hosts.indexOf(host) + 1}`,
    host,
    listen: listenAddress(host),
    port: knownIn(dir).port,
  };
  for (const [key, value] of Object.entries(own)) settings.set(key, value);
  settings.delete("agentName");
  return settings.toString();
}
