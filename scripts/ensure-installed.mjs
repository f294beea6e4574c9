// Installs the locked dependencies, unless they are all there already. Uses Node's modules only.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

function readJson(...path) {
  return JSON.parse(readFileSync(join(root, ...path), "utf8"));
}

function installedVersion(path) {
  try {
    return readJson(path, "package.json").version;
  } catch {
    return undefined;
  }
}

// Optional packages are mostly binaries for other platforms.
const isStale = Object.entries(readJson("package-lock.json").packages).some(
  ([path, { version, optional, devOptional }]) =>
    path !== "" && !optional && !devOptional && installedVersion(path) !== version,
);

if (isStale) {
  console.error("Installing dependencies…");
  const args = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status, error } = spawnSync("npm", args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (error) console.error(`Could not run npm: ${error.message}`);
  process.exitCode = status ?? 1;
}
