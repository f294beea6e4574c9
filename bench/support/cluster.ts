import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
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

/** The folder of a local cluster, and the command line pointed at it. */
export interface Local {
  readonly dir: string;
  allot(...args: string[]): string;
}

/** Runs `use` on a fresh cluster over NATS, started by `allot up FLAGS`. */
export async function withCluster<Result>(
  flags: readonly string[],
  use: (api: Api, endpoint: Endpoint, local: Local) => Promise<Result>,
): Promise<Result> {
  const bin = allotBin();
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  const env = { PATH: process.env.PATH, ALLOT_DIR: dir };
  const remove = (): void => {
    spawnSync(process.execPath, [bin, "down"], { env });
    rmSync(dir, { recursive: true, force: true });
  };
  process.prependOnceListener("exit", remove);
  const allot = (...args: string[]): string =>
    execFileSync(process.execPath, [bin, ...args], { env, stdio: "pipe", encoding: "utf8" });
  let api: Api | undefined;
  try {
    allot("up", ...flags);
    const endpoint = await requireCluster({ env });
    api = new Api(endpoint);
    if ((await api.status()).bus !== "nats")
      throw new Error("Benchmarks need nats-server on PATH.");
    return await use(api, endpoint, { dir, allot });
  } finally {
    api?.close();
    process.off("exit", remove);
    remove();
  }
}
