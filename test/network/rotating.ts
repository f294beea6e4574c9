/** For tests of rotations: machines, and what a copy of a master's old keys can still do. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { silentLogger } from "../../src/runtime/log.ts";
import { connectNats } from "../../src/runtime/nats/connection.ts";
import { readBusAccess, readCa } from "../../src/services/state/folder.ts";
import { loginFor, systemLogin } from "../../src/services/trust/accounts.ts";
import { busKeysOf } from "../../src/services/trust/key-files.ts";
import type { TestCluster } from "../support/cluster.ts";
import { until } from "../support/wait.ts";

/** What a thief who reads the folder now would have. */
export function copyKeys(dir: string) {
  const read = (name: string) => readFileSync(join(dir, name), "utf8");
  return { bus: busKeysOf(dir), ca: read("ca.pem"), cert: read("cert.pem"), key: read("cert.key") };
}
export type CopiedKeys = ReturnType<typeof copyKeys>;

export function connectWith(dir: string, login, servers = readBusAccess(dir).servers) {
  return connectNats({ servers, ca: readCa(dir), name: "test", log: silentLogger, ...login });
}

/** Throws on any failure but a refusal. */
export async function isLetIn(dir: string, login, server?: string): Promise<boolean> {
  try {
    await (await connectWith(dir, login, server && [server])).close();
    return true;
  } catch (error) {
    if (/Authorization Violation/.test(error.message)) return false;
    throw error;
  }
}

/** How many of the three accounts, on all servers together, take the secret. */
export async function countLogins(dir: string, { bus }: CopiedKeys): Promise<number> {
  const owner = { kind: "owner" } as const;
  const logins = [loginFor(bus, "bus", owner), loginFor(bus, "blobs", owner), systemLogin(bus)];
  const tries = readBusAccess(dir).servers.flatMap((server) =>
    logins.map((login) => isLetIn(dir, login, server)),
  );
  return (await Promise.all(tries)).filter(Boolean).length;
}

/** Whether a NATS server greets the holder of this certificate as another server. */
export function opensRoute(dir: string, host: string, port: number, { cert, key }: CopiedKeys) {
  return new Promise<boolean>((resolve, reject) => {
    const socket = connect({ host, port, cert, key, ca: readCa(dir) });
    socket.once("data", (data) => {
      resolve(String(data).startsWith("INFO"));
      socket.destroy();
    });
    socket.on("error", (error) => (/alert/.test(error.message) ? resolve(false) : reject(error)));
  });
}

/** Gives the machine a join file of its own, and returns the id of its token. */
export async function invite(head: TestCluster, machine: TestCluster, ...flags: string[]) {
  const { id, token } = await head.json(["token", "create", "--agent", ...flags]);
  writeFileSync(join(machine.cwd, "join"), token);
  return id as string;
}

export async function startAgent(machine: TestCluster, name: string) {
  const agent = machine.start(["agent", "start", "--name", name, "--join-file", "join"]);
  await until(() => agent.stderr().includes('"started"'), `the agent ${name} to start`);
  return agent;
}
