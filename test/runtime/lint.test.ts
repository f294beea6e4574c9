import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { tempDir } from "../support/wait.ts";

const root = fileURLToPath(new URL("../..", import.meta.url));

const PURE = ["protocol", "statecharts", "allocator", "actors", "frameworks"];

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
  const run = (program: string, ...args: string[]): string[] => {
    const { stdout, stderr } = spawnSync(program, args, { cwd: dir, encoding: "utf8" });
    return (stdout + stderr).split("\n");
  };
  const flags = ["--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const errors = [
    ...run(join(root, "node_modules/.bin/biome"), "lint", ...flags, "src").filter((line) =>
      line.startsWith("::error"),
    ),
    ...run(process.execPath, "lint/import-order.mjs"),
  ];
  return Object.keys(files).filter((path) => errors.some((line) => line.includes(path)));
}

test("of any two folders, only one may import the other, and the pure ones come first", () => {
  // Read from the tree, so that a new folder cannot be left out of the rules.
  const folders = readdirSync(join(root, "src")).filter((name) => !name.includes("."));
  const files: Record<string, string> = {};
  for (const from of folders) {
    for (const to of folders) files[`src/${from}/to-${to}.ts`] = `export * from "../${to}/a.ts";`;
  }
  const errors = refused(files);
  const mayImport = (from: string, to: string) => !errors.includes(`src/${from}/to-${to}.ts`);
  // Slurm's commands are held to less than the order allows: they are only clients of the API.
  const ofSlurm = folders.filter((to) => mayImport("slurm", to));
  expect(ofSlurm).toEqual(["api", "cli", "client", "job-file", "protocol", "slurm"]);
  expect(folders.filter((from) => mayImport(from, "slurm"))).toEqual(["slurm"]);
  const ordered = folders.filter((name) => name !== "slurm");
  for (const from of ordered) {
    for (const to of ordered) {
      expect(mayImport(from, to), `${from}, ${to}`).toBe(from === to || !mayImport(to, from));
    }
  }
  expect(ordered.toSorted((a, b) => (mayImport(a, b) ? 1 : -1)).slice(0, 5)).toEqual(PURE);
});

test("the order holds for types, lazy imports, subfolders and the entry points", () => {
  const forbidden = {
    "src/client/type.ts": 'import type { A } from "../gateway/a.ts";\nexport type B = A[];',
    "src/client/lazy.ts": 'export const a = () => import("../services/a.ts");',
    "src/images/deep/up.ts": 'export { a } from "../../host/a.ts";',
    "src/cli/entry.ts": 'export { a } from "../index.ts";',
    "src/unlisted/a.ts": "export const a = 1;",
  };
  const namesake = { "src/frameworks/batch/a.ts": 'export { a } from "../library/a.ts";' };
  expect(refused({ ...forbidden, ...namesake })).toEqual(Object.keys(forbidden));
});

test("a cycle is refused, even one of types alone", () => {
  const cycles = {
    "src/host/a.ts": 'import { b } from "./b.ts";\nexport const a = () => b;',
    "src/host/b.ts": 'import { a } from "./a.ts";\nexport const b = () => a;',
    "src/host/c.ts": 'import type { D } from "./d.ts";\nexport type C = D[];',
    "src/host/d.ts": 'import type { C } from "./c.ts";\nexport type D = C[];',
  };
  const user = { "src/host/e.ts": 'export { a } from "./a.ts";' };
  expect(refused({ ...cycles, ...user })).toEqual(Object.keys(cycles));
});

test("I/O, clocks and chance are refused in the pure layers, and only there", () => {
  const files: Record<string, string> = {};
  for (const layer of [...PURE, "runtime"]) {
    for (const [name, text] of Object.entries(IMPURE)) files[`src/${layer}/${name}.ts`] = text;
  }
  const forbidden = Object.keys(files).filter((path) => !path.startsWith("src/runtime/"));
  files["src/actors/pure.ts"] = 'export { z } from "zod";\nexport const one = Math.max(0, 1);';
  expect(refused(files)).toEqual(forbidden);
});
