/** Packs a user's module, with all that it imports, into one script that needs only an agent's Node. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import type { BuildFailure, BuildOptions } from "esbuild";
import { AllotError } from "../../client/errors.ts";
import { ensure } from "../../protocol/collections.ts";
import { PROTOCOL_VERSION } from "../../protocol/frame.ts";
import { readInstalled } from "../../runtime/installation.ts";

/** After compression and base64. */
const MAX_SCRIPT_BYTES = 8 << 20;

/** Bundled CommonJS packages call `require` for Node's own modules. */
const BANNER =
  'import { createRequire as shippedCreateRequire } from "node:module";' +
  "var require = shippedCreateRequire(import.meta.url);";

/**
 * A shell script and a JavaScript program at once. The file has no extension, so the program must
 * hold whether Node takes it for CommonJS or for an ES module.
 */
const BOOTSTRAP = `#!/bin/sh
":" //; exec "$ALLOT_NODE" "$0"
Promise.all(["fs", "zlib", "url"].map((name) => import("node:" + name))).then(([fs, zlib, url]) => {
  const folder = fs.mkdtempSync(process.env.ALLOT_SANDBOX + "/shipped-");
  const files = JSON.parse(zlib.gunzipSync(Buffer.from(archive(), "base64")));
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(folder + "/" + name, text);
  process.setSourceMapsEnabled(true);
  return import(url.pathToFileURL(folder + "/main.mjs"));
});
`;

/** The programs of src/library/attached. Each finds the user's module beside itself. */
type Runtime = "worker-main" | "functions-main" | "scheduler-main";

const runtimes = new Map<Runtime, string | Promise<string>>();

async function bundle(path: string, options: BuildOptions): Promise<string> {
  const { build } = await import("esbuild");
  const { outputFiles } = await build({
    ...options,
    entryPoints: [path],
    // Nothing is written. This makes the source map's paths start from the root.
    outfile: "/module.mjs",
    write: false,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20",
    banner: { js: BANNER },
    logLevel: "silent",
  });
  return outputFiles[0]?.text ?? "";
}

/** Run from source, as in tests, it is not built yet. */
function runtimeOf(name: Runtime): string | Promise<string> {
  const source = fileURLToPath(new URL(`../attached/${name}.ts`, import.meta.url));
  const find = () => readInstalled(`${name}.js`)?.toString() ?? bundle(source, { minify: true });
  return ensure(runtimes, name, find);
}

export function pathOf(module: string | URL): string {
  try {
    const isUrl = module instanceof URL || /^[a-z]+:\/\//.test(module);
    return isUrl ? fileURLToPath(module) : resolve(module);
  } catch {
    throw new AllotError("invalid", `${module} is neither a path nor a file URL`);
  }
}

async function bundleModule(module: string | URL): Promise<string> {
  const path = pathOf(module);
  if (!existsSync(path)) throw new AllotError("invalid", `there is no module ${path}`);
  try {
    return await bundle(path, {
      sourcemap: "inline",
      sourcesContent: false,
      sourceRoot: "file:///",
    });
  } catch (error) {
    const [first] = (error as Partial<BuildFailure>).errors ?? [];
    if (first === undefined) throw error;
    const place = first.location ? `${resolve(first.location.file)}:${first.location.line}` : path;
    throw new AllotError("invalid", `${place}: ${first.text}`);
  }
}

/** `settings` reaches the runtime as the file settings.json. */
export async function ship(
  runtime: Runtime,
  module: string | URL,
  settings: object = {},
): Promise<Uint8Array<ArrayBuffer>> {
  const [main, bundled] = await Promise.all([runtimeOf(runtime), bundleModule(module)]);
  const files = {
    "main.mjs": main,
    "module.mjs": bundled,
    "settings.json": JSON.stringify({ ...settings, version: PROTOCOL_VERSION }),
  };
  const archive = gzipSync(JSON.stringify(files)).toString("base64");
  if (archive.length > MAX_SCRIPT_BYTES) {
    const limit = `${MAX_SCRIPT_BYTES >> 20} MiB`;
    throw new AllotError("invalid", `${pathOf(module)} and its imports pack to more than ${limit}`);
  }
  return Buffer.from(`${BOOTSTRAP}function archive() { return "${archive}"; }\n`);
}

export async function shipExecutors(
  modules: Readonly<Record<string, string | URL>>,
): Promise<Map<string, Uint8Array<ArrayBuffer>>> {
  const scripts = new Map<string, Uint8Array<ArrayBuffer>>();
  for (const [key, module] of Object.entries(modules)) {
    scripts.set(key, await ship("worker-main", module));
  }
  return scripts;
}
