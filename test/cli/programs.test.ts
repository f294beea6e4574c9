import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { bundleProgram } from "../../scripts/build/commands.mjs";
import { compileProgram, loadProgram } from "../../src/cli/start/program-file.ts";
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
  const script = compileProgram(join(dirname(allotBin()), `${name}.program`));
  expect(script.cachedDataRejected).toBe(false);
});

test("another Node compiles a program for itself", () => {
  const path = join(folderForTest().cwd, "other.program");
  const source = "(function (module) { module.exports = 'é'; })";
  const header = JSON.stringify({ engine: "1.0 vax", sourceBytes: Buffer.byteLength(source) });
  writeFileSync(path, `${header}\n${source}no code of ours`);
  expect(compileProgram(path).cachedDataRejected).toBeUndefined();
  expect(loadProgram(path)).toBe("é");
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
