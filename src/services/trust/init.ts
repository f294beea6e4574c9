/** Makes a cluster of one master or three, as a state folder for each of their machines. */
import { X509Certificate } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { replaceFileSync } from "../../runtime/files.ts";
import { canSync, findNatsServer } from "../local/nats-server.ts";
import { jetstreamBlock } from "../local/nats-store.ts";
import {
  type InitOptions,
  type InitResult,
  SETTINGS_FILE,
  ServiceError,
} from "../settings/options.ts";
import {
  DEFAULT_SETTINGS,
  newSecret,
  privateFolder,
  readCa,
  readPem,
  updateCluster,
  writeBusAccess,
} from "../state/folder.ts";
import {
  clusterBlock,
  gatewaysOf,
  listenAddress,
  listenLine,
  natsServersOf,
  OWN_CERTIFICATE,
  routePassword,
} from "../state/masters.ts";
import { accountsConfiguration } from "./accounts.ts";
import { newTlsKey } from "./agent-keys.ts";
import { type KeyPair, newAuthority, signMachine } from "./certificates.ts";
import { authorityOf } from "./key-files.ts";

interface Plan extends InitOptions {
  readonly authority: KeyPair;
  readonly secret: string;
  readonly token: string;
  readonly syncs: boolean;
}

function check(out: string, { hosts, port, natsPort, routePort }: InitOptions): void {
  const refuse = (problem: string): ServiceError => new ServiceError("usage", problem);
  if (hosts.length !== 1 && hosts.length !== 3) {
    throw refuse(`--host: name one machine or three, not ${hosts.length}. Agents join later.`);
  }
  if (new Set(hosts).size < hosts.length) throw refuse("--host: a machine is named twice.");
  if (new Set([port, natsPort, routePort]).size < 3) {
    throw refuse("--port, --nats-port and --route-port must differ.");
  }
  if (existsSync(out) && readdirSync(out).length > 0) {
    throw refuse(`${out} is not empty, and init overwrites nothing. Name a new folder.`);
  }
}

export async function initCluster(folder: string, options: InitOptions): Promise<InitResult> {
  const out = resolve(folder);
  check(out, options);
  const { hosts } = options;
  const binary = findNatsServer();
  const syncs = hosts.length > 1 || binary === undefined || canSync(binary);
  const authority = await newAuthority();
  const plan = { ...options, authority, secret: newSecret(), token: newSecret(), syncs };
  const machines = hosts.map((host) => ({ host, dir: join(out, host) }));
  const ca = join(out, "ca.pem");
  mkdirSync(out, { recursive: true });
  try {
    for (const { host, dir } of machines) await writeMachine(dir, host, plan);
    replaceFileSync(ca, authority.cert);
    chmodSync(ca, 0o644);
  } catch (error) {
    for (const { dir } of machines) rmSync(dir, { recursive: true, force: true });
    throw error;
  }
  const natsVersion = syncs ? "2.10.27" : "2.9.10";
  return { machines, urls: Object.values(gatewaysOf(hosts, plan.port)), ca, natsVersion };
}

async function writeMachine(dir: string, host: string, plan: Plan): Promise<void> {
  const { authority, hosts, secret } = plan;
  const number = hosts.indexOf(host) + 1;
  const key = newTlsKey();
  const files = {
    "ca.pem": authority.cert,
    "ca.key": authority.key,
    "cert.pem": await signMachine(authority, host, key),
    "cert.key": key,
    token: `${plan.token}\n`,
    "nats.conf": natsConfiguration(host, number, plan),
    [SETTINGS_FILE]: [
      "# This machine's settings. `allot master start --help` lists the others.",
      `masterName: master-${number}`,
      `host: "${host}"`,
      `listen: "${listenAddress(host)}"`,
      `port: ${plan.port}`,
      "",
    ].join("\n"),
  };
  mkdirSync(dir);
  chmodSync(dir, 0o711);
  // nats-server would open it to its group.
  privateFolder(dir, "nats");
  for (const [name, text] of Object.entries(files)) replaceFileSync(join(dir, name), text);
  writeBusAccess(dir, { servers: natsServersOf(hosts, plan.natsPort), secret });
  await updateCluster(dir, () => ({
    bus: "nats",
    ownsNats: true,
    host,
    gateways: gatewaysOf(hosts, plan.port),
    settings: DEFAULT_SETTINGS,
  }));
}

function natsConfiguration(host: string, number: number, plan: Plan): string {
  const { hosts, routePort, secret } = plan;
  const routes = { hosts, routePort, password: routePassword(secret) };
  return [
    "# Paths are relative: start nats-server in this folder, with -c nats.conf.",
    `server_name: nats-${number}`,
    listenLine(host, plan.natsPort),
    `tls { ${OWN_CERTIFICATE}, timeout: 5 }`,
    jetstreamBlock("nats", plan.syncs),
    ...(hosts.length > 1 ? [clusterBlock(host, routes)] : []),
    ...accountsConfiguration(secret),
    "",
  ].join("\n");
}

/** Signs the machine's key anew, and returns when the new certificate ends. */
export async function renewCertificate(dir: string, host: string | undefined): Promise<Date> {
  if (readCa(dir) === undefined || host === undefined) {
    throw new ServiceError("usage", `${dir} has no certificate: it was not made by "allot init".`);
  }
  const renewed = await signMachine(authorityOf(dir), host, readPem(dir, "cert.key"));
  replaceFileSync(join(dir, "cert.pem"), renewed);
  return new Date(new X509Certificate(renewed).validTo);
}
