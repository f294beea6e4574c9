/** The nats-server of a local cluster, and the addresses of one that someone else runs. */
import { execFileSync } from "node:child_process";
import { accessSync, constants, readFileSync, statSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { LOOPBACK } from "../../host/images/network.ts";
import { replaceFileSync } from "../../runtime/files.ts";
import { ONE_THREAD } from "../../runtime/nats/server-command.ts";
import { ServiceError } from "../settings/options.ts";
import {
  type BusAccess,
  logFile,
  newSecret,
  privateFolder,
  readBusAccess,
  requireCluster,
  writeBusAccess,
} from "../state/folder.ts";
import { isAlive, runningServices, signal } from "../state/processes.ts";
import { accountsConfiguration } from "../trust/accounts.ts";
import { busKeysOf, readAgentTokens } from "../trust/key-files.ts";
import { type Launched, launch } from "./launch.ts";
import { jetstreamBlock, liftStoreLimit } from "./nats-store.ts";
import { START_TIMEOUT_MS } from "./readiness.ts";

const POLL_MS = 5;

/** Debian's package installs to /usr/sbin, which is not on an ordinary user's PATH. */
export function findNatsServer(): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"].filter(Boolean);
  return folders
    .map((folder) => resolve(folder, "nats-server"))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return statSync(path).isFile();
      } catch {
        return false;
      }
    });
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new ServiceError("usage", "--nats: write a % in a user or password as %25.");
  }
}

/** Credentials come from the URL, else ALLOT_NATS_USER and ALLOT_NATS_PASSWORD, else `stored`. */
export function parseNatsUrls(text: string, stored: BusAccess | undefined): BusAccess {
  let user = process.env.ALLOT_NATS_USER ?? stored?.user;
  let password = process.env.ALLOT_NATS_PASSWORD ?? stored?.password;
  const servers = text.split(",").map((part) => {
    const url = URL.parse(part.includes("://") ? part.trim() : `nats://${part.trim()}`);
    if (!url?.hostname || !["nats:", "tls:"].includes(url.protocol)) {
      throw new ServiceError("usage", "--nats takes URLs like nats://host:4222, between commas.");
    }
    if (url.username) user = unescaped(url.username);
    if (url.password) password = unescaped(url.password);
    return `${url.protocol}//${url.host}`;
  });
  return { servers, user, password };
}

/** Resolves to the port, or to undefined if it is taken. Port 0 finds a free one. */
export function probePort(port: number): Promise<number | undefined> {
  return new Promise((done) => {
    const server = createServer().on("error", () => done(undefined));
    server.listen(port, LOOPBACK, () => {
      const bound = (server.address() as AddressInfo).port;
      server.close(() => done(bound));
    });
  });
}

/** Running services reconnect to the port that they know, so it changes only when none runs. */
async function choosePort(dir: string, stored: BusAccess | undefined): Promise<number> {
  const last = stored?.servers[0] ? Number(new URL(stored.servers[0]).port) : 0;
  const mayMove = runningServices(dir).length === 0;
  const port = (await probePort(last)) ?? (mayMove ? await probePort(0) : undefined);
  if (port !== undefined) return port;
  throw new ServiceError(
    "failed",
    `Another program has taken nats-server's port ${last}. Free it, or run "allot down" first.`,
  );
}

export function isAtLeast(binary: string, version: string): boolean {
  const [own = "0"] = /\d+\.[\d.]+/.exec(execFileSync(binary, ["-v"], { encoding: "utf8" })) ?? [];
  return own.localeCompare(version, "en", { numeric: true }) >= 0;
}

/** Whether this server can be told to sync every write. */
export function canSync(binary: string): boolean {
  return isAtLeast(binary, "2.10");
}

/** The variables that this server needs as one of a cluster. */
export function memberEnvironment(binary: string): NodeJS.ProcessEnv {
  return isAtLeast(binary, "2.11") ? {} : ONE_THREAD;
}

/** Returns where it will listen. */
async function configure(dir: string, binary: string): Promise<URL> {
  const stored = readBusAccess(dir);
  const server = new URL(`nats://${LOOPBACK}:${await choosePort(dir, stored)}`);
  writeBusAccess(dir, { servers: [server.href], secret: stored?.secret ?? newSecret() });
  const lines = [
    "# Written by allot each time that it starts the server.",
    `listen: "${server.host}"`,
    jetstreamBlock(privateFolder(dir, "nats"), canSync(binary)),
    ...accountsConfiguration(busKeysOf(dir), readAgentTokens(dir)),
  ];
  replaceFileSync(join(dir, "nats.conf"), `${lines.join("\n")}\n`);
  return server;
}

function isListening({ hostname, port }: URL): Promise<boolean> {
  return new Promise((done) => {
    const socket = connect(Number(port), hostname.replace(/^\[|\]$/g, ""));
    const answer = (listening: boolean) => (): void => {
      socket.destroy();
      done(listening);
    };
    socket.once("connect", answer(true)).once("error", answer(false));
  });
}

/** Undefined if someone else has started the server that `init` configured. */
export async function startNatsServer(dir: string): Promise<Launched | undefined> {
  const isFixed = requireCluster(dir).host !== undefined;
  const fixed = isFixed ? new URL(readBusAccess(dir)?.servers[0] ?? "") : undefined;
  if (fixed) liftStoreLimit(dir);
  if (fixed && (await isListening(fixed))) return undefined;
  const binary = findNatsServer();
  if (!binary) {
    throw new ServiceError(
      "failed",
      `The cluster in ${dir} runs over NATS, but there is no nats-server on PATH. Install it.`,
    );
  }
  if (fixed) await (await import("../rotation/files.ts")).writeCertificates(dir);
  const server = fixed ?? (await configure(dir, binary));
  const config = join(dir, "nats.conf");
  const env = (readBusAccess(dir)?.servers.length ?? 1) > 1 ? memberEnvironment(binary) : {};
  const launched = launch(dir, { kind: "nats", name: "nats" }, env, [binary, "-c", config]);
  const deadline = performance.now() + START_TIMEOUT_MS;
  while (!(await isListening(server))) {
    if (!isAlive(launched.service) || performance.now() > deadline) {
      signal(launched.service, "SIGKILL");
      const log = logFile(dir, "nats", "nats");
      const lastLine = readFileSync(log, "utf8").trimEnd().split("\n").at(-1);
      throw new ServiceError("failed", `nats-server could not start: ${lastLine}\nSee ${log}`);
    }
    await sleep(POLL_MS);
  }
  return { ...launched, ready: Promise.resolve() };
}
