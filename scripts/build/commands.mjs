// Builds `allot` and Slurm's commands, which people call in loops, so that they start quickly.
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { build, transform } from "esbuild";
import { FOR_NODE, LAZY_IMPORT, root } from "./common.mjs";

/**
 * What a command imports only to run or mend a cluster. These are modules apart, with their own
 * copies of what they share with the command, so they take and give plain data.
 */
const APART = [
  ...["backup", "doctor", "grow", "init", "local", "replay", "services", "spawn"].map(
    (name) => `src/cli/commands/${name}.ts`,
  ),
  "src/host/isolation/obtain-cgroup.ts",
  "src/job-file/schema.ts",
  "src/services/local/embedded.ts",
  "src/services/local/local.ts",
];

/** Packages that few commands need. Each is a part of its own, which is read only when required. */
const PARTS = ["yaml", "tar-stream", "pino"];

const nameApart = (path) => `${basename(dirname(path))}-${basename(path, ".ts")}`;
export const MODULES_APART = Object.fromEntries(APART.map((path) => [nameApart(path), path]));

function importApart(source, path) {
  return source.replace(LAZY_IMPORT, (call, specifier) => {
    const target = relative(root, resolve(dirname(path), specifier));
    return APART.includes(target) ? `importApart("${nameApart(target)}.mjs")` : call;
  });
}

/** A constant at the top level, as esbuild prints it: later lines are indented, or close a bracket. */
const CONSTANT = /^((?:export )?const \w+ = )(.*?);\n(?![\s})\]])/gms;

/** Lets the bundler drop the schemas that a command does not use, and zod with the last of them. */
async function markPure(source) {
  const { code } = await transform(source, { loader: "ts" });
  return code.replace(CONSTANT, "$1/* @__PURE__ */ (() => ($2))();\n");
}

async function load({ path }) {
  const source = readFileSync(path, "utf8");
  const isProtocol = path.startsWith(join(root, "src/protocol/"));
  return {
    contents: isProtocol ? await markPure(source) : importApart(source, path),
    loader: "ts",
  };
}

/** Resolves with the source of a function, and the bytes that each file adds to it. */
export async function bundleProgram(entry) {
  const { outputFiles, metafile } = await build({
    ...FOR_NODE,
    entryPoints: [entry],
    external: [...FOR_NODE.external, ...PARTS.filter((name) => name !== entry)],
    format: "cjs",
    minifyIdentifiers: true,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "programUrl" },
    banner: { js: '(function (module, require, programUrl, importApart, exports) { "use strict";' },
    footer: { js: "})" },
    plugins: [{ name: "commands", setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, load) }],
    metafile: true,
    write: false,
  });
  return { source: outputFiles[0].text, inputs: Object.values(metafile.outputs)[0].inputs };
}

async function buildProgram(name, entry, packages, outdir, scratch) {
  const sources = join(scratch, `${name}.json`);
  writeFileSync(
    sources,
    JSON.stringify({ main: (await bundleProgram(entry)).source, ...packages }),
  );
  const args = [join(scratch, "warm.js"), name, sources, join(outdir, `${name}.program`)];
  // With no setting of the builder's: V8 takes code only under the flags that it was made with.
  await promisify(execFile)(process.execPath, args, { cwd: scratch, env: {} });
}

export async function buildCommands(outdir, scratch) {
  const commonJs = { ...FOR_NODE, format: "cjs" };
  const entryPoints = { allot: "src/cli/start/allot.ts", slurm: "src/slurm/start.ts" };
  await build({ ...commonJs, entryPoints, outdir });
  await build({ ...commonJs, entryPoints: ["scripts/build/warm.mjs"], outdir: scratch });
  for (const dir of [outdir, scratch]) {
    writeFileSync(join(dir, "package.json"), '{ "type": "commonjs" }\n');
  }
  const packages = {};
  for (const name of PARTS) packages[name] = (await bundleProgram(name)).source;
  await Promise.all([
    buildProgram("allot", "src/cli/main.ts", packages, outdir, scratch),
    buildProgram("slurm", "src/slurm/main.ts", packages, outdir, scratch),
  ]);
}
