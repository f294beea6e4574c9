// Refuses an import that runs against the order of the folders in `src`. Biome cannot: it matches
// the text of an import, and some folders share their names with subfolders of others.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** A folder may import from those before it. docs/architecture.md says what each holds. */
const ORDER = [
  "protocol",
  "statecharts",
  "allocator",
  "actors",
  "frameworks",
  "job-file",
  "runtime",
  "images",
  "files",
  "host",
  "simulator",
  "api",
  "client",
  "gateway",
  "mesos",
  "services",
  "library",
  "cli",
  "slurm",
  "index.ts",
  "testing.ts",
];

/** Slurm's commands are clients of the public API, with no other way into the cluster. */
const ONLY = { slurm: ["protocol", "job-file", "api", "client", "cli", "slurm"] };

const RELATIVE_IMPORT = /\b(?:from|import)\s*\(?\s*"(\.[^"]*\.ts)"/g;

const folderOf = (path) => path.split("/")[0];

function* problemsOf(file) {
  const folder = folderOf(file);
  if (!ORDER.includes(folder)) return yield `${folder} has no place in lint/import-order.mjs`;
  const allowed = ORDER.slice(0, ORDER.indexOf(folder) + 1);
  for (const [, path] of readFileSync(join("src", file), "utf8").matchAll(RELATIVE_IMPORT)) {
    const other = folderOf(join(dirname(file), path));
    if (!allowed.includes(other)) yield `${folder} may not import ${path}, as ${other} comes later`;
    else if (ONLY[folder]?.includes(other) === false) yield `${folder} may not import ${path}`;
  }
}

for (const file of readdirSync("src", { recursive: true })) {
  for (const problem of file.endsWith(".ts") ? problemsOf(file) : []) {
    console.error(`src/${file}: ${problem}`);
    process.exitCode = 1;
  }
}
