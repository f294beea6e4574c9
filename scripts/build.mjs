// Usage: node scripts/build.mjs [OUT] [--no-types]
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { buildCommands, MODULES_APART } from "./build/commands.mjs";
import { FOR_NODE, LAZY_IMPORT, root } from "./build/common.mjs";

const MAX_SWAPS = 20;

// Bundled CommonJS packages call `require` for Node's own modules.
const BANNER =
  'import { createRequire as allotCreateRequire } from "node:module";' +
  "const require = allotCreateRequire(import.meta.url);";

// Their licences ask that their notices travel with them.
const DASHBOARD_BANNER = ["preact", "uplot"]
  .map((name) => {
    const licence = readFileSync(new URL("LICENSE", import.meta.resolve(`${name}/package.json`)));
    return `/*! ${name}\n${licence}*/`;
  })
  .join("\n");

/**
 * Programs that never share a process are bundled apart. Together they would cut each other into
 * many small chunks, and loading a chunk costs about a millisecond.
 */
const PROGRAMS = [
  MODULES_APART,
  { service: "src/services/process/service-main.ts" },
  { index: "src/index.ts", testing: "src/testing.ts" },
];

/** Sent to agents with a user's module, so each is one file. */
const SHIPPED = ["worker-main", "functions-main", "scheduler-main"].map(
  (name) => `src/library/attached/${name}.ts`,
);

/** Output is flat, so that every chunk finds `service.js` and the packed files beside itself. */
const IN_CHUNKS = {
  splitting: true,
  outExtension: { ".js": ".mjs" },
  chunkNames: "[name]-[hash]",
  plugins: [
    { name: "before-import", setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, guardImports) },
  ],
};

/** An upgrade may have replaced a chunk by the time that it is wanted. */
function guardImports({ path }) {
  const source = readFileSync(path, "utf8");
  const guarded = source.replace(LAZY_IMPORT, "(beforeImport(), $&)");
  if (guarded === source) return undefined;
  const from = JSON.stringify(join(root, "src/runtime/installation.ts"));
  return { contents: `${guarded}\nimport { beforeImport } from ${from};`, loader: "ts" };
}

/** The same for the same sources on any machine. See src/runtime/version.ts. */
function digestSources() {
  const hash = createHash("sha256");
  const sources = readdirSync(join(root, "src"), { recursive: true }).map((name) => `src/${name}`);
  for (const path of ["package.json", ...sources.filter((one) => one.endsWith(".ts")).sort()])
    hash.update(`${path}\0`).update(readFileSync(join(root, path)));
  return hash.digest("hex").slice(0, 8);
}

const define = { ALLOT_BUILD: JSON.stringify(digestSources()) };

function bundle(entryPoints, outdir, options) {
  const banner = { js: BANNER };
  return build({ ...FOR_NODE, ...options, entryPoints, outdir, format: "esm", banner, define });
}

/** Each file is kept compressed too, so that no gateway has to do that. */
async function bundleDashboard(outdir) {
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: ["web/index.html", "web/icon.svg", "web/main.tsx", "web/style.css"],
    loader: { ".html": "copy", ".svg": "copy" },
    outdir,
    bundle: true,
    format: "esm",
    target: "es2023",
    minify: true,
    banner: { js: DASHBOARD_BANNER },
    write: false,
    logLevel: "warning",
  });
  mkdirSync(outdir, { recursive: true });
  for (const { path, contents } of outputFiles) {
    writeFileSync(path, contents);
    writeFileSync(`${path}.gz`, gzipSync(contents));
  }
}

/** See src/runtime/installation.ts. */
function packFiles(outdir) {
  const files = {};
  for (const file of readdirSync(outdir, { recursive: true, withFileTypes: true })) {
    const path = join(file.parentPath, file.name);
    if (file.isFile()) files[relative(outdir, path)] = readFileSync(path, "latin1");
  }
  writeFileSync(join(outdir, "files.pack"), gzipSync(JSON.stringify(files), { level: 1 }));
}

function emitTypes(outdir) {
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const args = [tsc, "-p", "tsconfig.types.json", "--outDir", join(outdir, "types")];
  // To stderr: `npm pack --json` and `npm run bench -- --json` own stdout.
  execFileSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] });
  writeFileSync(join(outdir, "types/package.json"), '{ "type": "module" }\n');
}

/** Whole folders change places, so builds that run at once never mix their files. */
function swapIn(fresh, out, scratch) {
  for (let swap = 0; ; swap++) {
    try {
      return renameSync(fresh, out);
    } catch (error) {
      if (!["ENOTEMPTY", "EEXIST"].includes(error.code) || swap === MAX_SWAPS) throw error;
    }
    try {
      renameSync(out, join(scratch, `old-${swap}`));
    } catch (error) {
      // An overlay file system cannot rename a folder of a lower layer.
      if (error.code === "EXDEV") rmSync(out, { recursive: true, force: true });
      else if (error.code !== "ENOENT") throw error;
    }
  }
}

const { values, positionals } = parseArgs({
  options: { "no-types": { type: "boolean" } },
  allowPositionals: true,
});
const out = resolve(positionals[0] ?? join(root, "dist"));
mkdirSync(dirname(out), { recursive: true });
const scratch = mkdtempSync(join(dirname(out), `.${basename(out)}-`));
try {
  const fresh = join(scratch, "fresh");
  const programs = PROGRAMS.map((entryPoints) => bundle(entryPoints, fresh, IN_CHUNKS));
  await Promise.all([
    ...programs,
    bundle(SHIPPED, fresh, { minifyIdentifiers: true }),
    bundleDashboard(join(fresh, "web")),
  ]);
  packFiles(fresh);
  await buildCommands(fresh, scratch);
  // Services of every release start each other by this name.
  writeFileSync(join(fresh, "service.js"), 'import("./service.mjs");\n');
  chmodSync(join(fresh, "allot.js"), 0o755);
  if (!values["no-types"]) emitTypes(fresh);
  swapIn(fresh, out, scratch);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
