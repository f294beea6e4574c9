import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { bundleProgram } from "../../scripts/build/commands.mjs";
import { encodeProgram, loadProgram, openProgram } from "../../src/cli/start/program-file.ts";
import { allotBin, folderForTest } from "../support/cluster.ts";

const SLOW_TO_LOAD =
  /node_modules\/(zod|xstate|@nats-io|hono)\/|src\/(actors|allocator|host)\/(?!settings)/;

test.each(["src/cli/main.ts", "src/slurm/main.ts"])(
  "%s holds no schema and no service: those belong in the build's list of modules apart",
  async (entry) => {
    const { source, inputs } = await bundleProgram(entry);
    // One other character, as in a regular expression, makes all of it slow to decode.
    expect(source.match(/.*\P{ASCII}.*/u)?.[0]).toBeUndefined();
    const held = Object.keys(inputs).filter((path) => inputs[path].bytesInOutput > 0);
    expect(held).toContain("src/client/transport.ts");
    expect(held.filter((path) => SLOW_TO_LOAD.test(path))).toEqual([]);
  },
);

test.each(["allot", "slurm"])("V8 takes the code that the build made for %s", (name) => {
  const scriptOf = openProgram(join(dirname(allotBin()), `${name}.program`));
  for (const part of ["main", "yaml"]) expect(scriptOf(part).cachedDataRejected).toBe(false);
});

function programOf(sources: Record<string, string>, engine = process.versions.v8): string {
  const path = join(folderForTest().cwd, "own.program");
  const parts = Object.entries(sources).map(([name, body]) => ({
    name,
    source: Buffer.from(`(function (module, require) { module.exports = ${body}; })`),
    code: Buffer.from("no code of ours"),
  }));
  const bytes = encodeProgram(parts);
  bytes.write(engine, bytes.indexOf(process.versions.v8));
  writeFileSync(path, bytes);
  return path;
}

test("another Node compiles a program for itself", () => {
  const path = programOf({ main: "'é'" }, "0.0");
  expect(openProgram(path)("main").cachedDataRejected).toBeUndefined();
  expect(loadProgram(path)).toBe("é");
});

test("a part is run once, when it is required, even if an upgrade has taken its file", () => {
  const path = programOf({ main: "() => require('late')", late: "{ is: 'here' }" });
  const later = loadProgram(path);
  rmSync(path);
  expect(later()).toEqual({ is: "here" });
  expect(later()).toBe(later());
});

test.each(["module", "commonjs"])("Slurm's commands start in a package of the type %s", (type) => {
  const { cwd, env } = folderForTest();
  mkdirSync(join(cwd, "bin"));
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ type }));
  execFileSync(process.execPath, [allotBin(), "slurm", "install", "bin"], {
    cwd,
    env,
    stdio: "pipe",
  });
  expect(String(execFileSync(join(cwd, "bin/sbatch"), ["--version"], { env }))).toMatch(/^slurm /);
});
