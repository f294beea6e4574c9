import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Api } from "../../src/client/api.ts";
import { type Endpoint, requireCluster } from "../../src/client/locate.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

// An interrupted benchmark still runs its exit handlers, which stop its cluster.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(130));

let binary: string | undefined;

/** A private build, so that a benchmark measures today's source whatever `dist` holds. */
export function allotBin(): string {
  if (binary) return binary;
  const cache = join(ROOT, "node_modules/.cache");
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, "allot-bench-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }\n');
  const dist = join(folder, "dist");
  execFileSync(process.execPath, [join(ROOT, "scripts/build.mjs"), dist, "--no-types"]);
  binary = join(dist, "allot.js");
  return binary;
}

/** Set by `--secure`: TLS everywhere, and an ordinary user's token. */
export const isSecure = (): boolean => process.env.ALLOT_BENCH_SECURE === "1";

/** The folder of a local cluster, and the command line pointed at it as its admin. */
export interface Local {
  readonly dir: string;
  /** Whose token `use` is given. */
  readonly user: string;
  /** For roles, agents and other users' tokens. */
  readonly admin: Api;
  allot(...args: string[]): string;
}

async function freePorts(count: number): Promise<string[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => String((server.address() as AddressInfo).port));
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** A new state folder, with no cluster running in it yet. `remove` stops any, and deletes it. */
export async function newFolder(secure = isSecure()) {
  const bin = allotBin();
  const root = mkdtempSync(join(tmpdir(), "allot-bench-"));
  chmodSync(root, 0o711);
  const dir = join(root, "127.0.0.1");
  const env = { PATH: process.env.PATH, NODE_OPTIONS: process.env.NODE_OPTIONS, ALLOT_DIR: dir };
  const remove = (): void => {
    process.off("exit", remove);
    spawnSync(process.execPath, [bin, "down"], { env });
    rmSync(root, { recursive: true, force: true });
  };
  process.prependOnceListener("exit", remove);
  const allot = (...args: string[]): string =>
    execFileSync(process.execPath, [bin, ...args], { env, stdio: "pipe", encoding: "utf8" });
  if (secure) {
    const [port = "", natsPort = ""] = await freePorts(2);
    allot("init", root, "--host", "127.0.0.1", "--port", port, "--nats-port", natsPort);
  }
  return { dir, env, allot, remove };
}

/** Runs `use` on a fresh cluster over NATS, started by `allot up FLAGS`. */
export async function withCluster<Result>(
  flags: readonly string[],
  use: (api: Api, endpoint: Endpoint, local: Local) => Promise<Result>,
): Promise<Result> {
  const { dir, env, allot, remove } = await newFolder();
  const clients: Api[] = [];
  try {
    allot("up", ...flags);
    const own = await requireCluster({ env });
    const admin = new Api(own);
    clients.push(admin);
    if ((await admin.status()).bus !== "nats")
      throw new Error("Benchmarks need nats-server on PATH.");
    const self = userInfo().username;
    if (!isSecure()) return await use(admin, own, { dir, user: self, admin, allot });
    // Root's tasks are for admins only, and only root can run another user's.
    const user = self === "root" ? "nobody" : self;
    const endpoint = { ...own, token: allot("token", "create", "--user", user).trim() };
    const api = new Api(endpoint);
    clients.push(api);
    return await use(api, endpoint, { dir, user, admin, allot });
  } finally {
    for (const client of clients) client.close();
    remove();
  }
}
