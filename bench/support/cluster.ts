import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Api } from "../../src/client/api.ts";
import { requireCluster } from "../../src/client/locate.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

// An interrupted benchmark still runs its exit handlers, which stop its cluster.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(130));

let binary: string | undefined;

/** A private build, so that a benchmark measures today's source whatever `dist` holds. */
function allotBin(): string {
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

/** Runs `use` on a fresh cluster over NATS, started by `allot up FLAGS`. */
export async function withCluster<Result>(
  flags: readonly string[],
  use: (api: Api) => Promise<Result>,
): Promise<Result> {
  const bin = allotBin();
  const dir = mkdtempSync(join(tmpdir(), "allot-bench-"));
  const env = { PATH: process.env.PATH, ALLOT_DIR: dir };
  const remove = (): void => {
    spawnSync(process.execPath, [bin, "down"], { env });
    rmSync(dir, { recursive: true, force: true });
  };
  process.prependOnceListener("exit", remove);
  let api: Api | undefined;
  try {
    execFileSync(process.execPath, [bin, "up", ...flags], { env, stdio: "pipe" });
    api = new Api(await requireCluster({ env }));
    if ((await api.status()).bus !== "nats")
      throw new Error("Benchmarks need nats-server on PATH.");
    return await use(api);
  } finally {
    api?.close();
    process.off("exit", remove);
    remove();
  }
}
