import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { tempDir } from "../support/wait.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));

const MAY_IMPORT = {
  protocol: [],
  statecharts: ["protocol"],
  allocator: ["protocol", "statecharts"],
  actors: ["protocol", "statecharts", "allocator"],
  frameworks: ["protocol", "statecharts", "allocator", "actors"],
};

const IMPURE = {
  node: 'export { readFile } from "node:fs";',
  "bare-node": 'export { readFile } from "fs/promises";',
  nats: 'export { connect } from "@nats-io/transport-node";',
  pino: 'export { pino } from "pino";',
  date: "export const now = Date.now();",
  "new-date": "export const now = new Date();",
  performance: "export const now = performance.now();",
  timer: "export const timer = setTimeout(() => 1, 1);",
  process: "export const now = process.hrtime();",
  random: "export const value = Math.random();",
  uuid: "export const value = crypto.randomUUID();",
};

/** Lints these files under the project's rules, and returns those that have an error. */
function refused(files: Record<string, string>): string[] {
  const dir = tempDir();
  for (const name of ["biome.json", "lint"]) {
    cpSync(join(root, name), join(dir, name), { recursive: true });
  }
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), `${text}\n`);
  }
  const args = [
    "lint",
    "--vcs-enabled=false",
    "--reporter=github",
    "--max-diagnostics=none",
    "src",
  ];
  const { stdout, stderr } = spawnSync(join(root, "node_modules/.bin/biome"), args, {
    cwd: dir,
    encoding: "utf8",
  });
  const errors = (stdout + stderr).split("\n").filter((line) => line.startsWith("::error"));
  return Object.keys(files).filter((path) => errors.some((line) => line.includes(path)));
}

test("each pure layer may import only the layers beneath it", () => {
  // Read from the tree, so that a new folder cannot be left out of the rules.
  const folders = readdirSync(join(root, "src")).filter((name) => !name.includes("."));
  const files: Record<string, string> = {};
  const forbidden: string[] = [];
  for (const [layer, allowed] of Object.entries<string[]>(MAY_IMPORT)) {
    for (const target of new Set([...folders, ...Object.keys(MAY_IMPORT), "index"])) {
      const module = target === "index" ? "index.ts" : `${target}/a.ts`;
      const paths = [`src/${layer}/to-${target}.ts`, `src/${layer}/deep/to-${target}.ts`] as const;
      files[paths[0]] = `export { a } from "../${module}";`;
      files[paths[1]] = `import type { A } from "../../${module}";\nexport type B = A[];`;
      if (target !== layer && !allowed.includes(target)) forbidden.push(...paths);
    }
  }
  expect(refused(files)).toEqual(forbidden);
});

test("I/O, clocks and chance are refused in the pure layers, and only there", () => {
  const files: Record<string, string> = {};
  for (const layer of [...Object.keys(MAY_IMPORT), "runtime"]) {
    for (const [name, text] of Object.entries(IMPURE)) files[`src/${layer}/${name}.ts`] = text;
  }
  const forbidden = Object.keys(files).filter((path) => !path.startsWith("src/runtime/"));
  files["src/actors/pure.ts"] = 'export { z } from "zod";\nexport const one = Math.max(0, 1);';
  expect(refused(files)).toEqual(forbidden);
});
