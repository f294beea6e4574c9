import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { allotBin, folderForTest, ROOT, type TestCluster } from "../support/cluster.ts";

const CONSUMER = `
import { connect, type JobState, startCluster } from "allot";

for (const cluster of [await connect(), await startCluster({ cpus: 1 })]) {
  const job = await cluster.submit({ command: ["true"], array: "1-3" });
  const state: JobState = (await job.wait()).state;
  console.log(state, (await cluster.status()).bus);
  await cluster.close();
}
// @ts-expect-error A job has no such key.
export const misspelt = async () => (await connect()).submit({ commnad: ["true"] });
`;

async function run(cwd: string, env: object, program: string, ...args: string[]) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env: { ...env } }).catch(
    (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)),
  );
  return stdout.trim();
}

/** The user's own registry and cache, without what `npm test` adds for this package. */
const npmEnv = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(package|lifecycle|command|config_local_prefix)/.test(name),
  ),
);

/** A copy, as packing builds into the folder that it packs. */
function copyOfProject(folder: TestCluster): string {
  const copy = join(folder.root, "source");
  const files =
    "package.json package-lock.json .npmrc .gitignore LICENSE README.md src web scripts";
  for (const name of [...files.split(" "), "tsconfig.json", "tsconfig.types.json"]) {
    if (existsSync(join(ROOT, name)))
      cpSync(join(ROOT, name), join(copy, name), { recursive: true });
  }
  return copy;
}

const SOURCES = {
  async "a packed tarball"(copy: string) {
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    const output = await run(copy, npmEnv, "npm", "pack", "--silent");
    return join(copy, output.split("\n").at(-1));
  },
  async "a git URL"(copy: string) {
    const git = (...args: string[]) => run(copy, process.env, "git", ...args);
    await git("init", "--quiet");
    await git("add", ".");
    const identity = ["user.name=Test", "user.email=test@example.org", "commit.gpgsign=false"];
    await git(...identity.flatMap((setting) => ["-c", setting]), "commit", "-m", "Import");
    return `git+file://${copy}`;
  },
};

describe("outside the checkout", { timeout: 300_000 }, () => {
  test.each(Object.keys(SOURCES))("installed from %s, all of it works", async (source) => {
    const folder = folderForTest();
    const spec = await SOURCES[source](copyOfProject(folder));
    const app = join(folder.root, "app");
    mkdirSync(app);
    writeFileSync(join(app, "package.json"), '{ "private": true, "type": "module" }');
    // With the last flag, what would be a warning about the version of Node is an error.
    const flags = ["--prefer-offline", "--no-audit", "--no-fund", "--engine-strict"];
    await run(app, npmEnv, "npm", "install", ...flags, spec);

    const allot = (...args: string[]) =>
      run(app, folder.env, join(app, "node_modules/.bin/allot"), ...args);
    expect(await allot("run", "--", "echo", "alone")).toBe("alone");
    await allot("up");
    expect(await allot("run", "--", "echo", "together")).toBe("together");

    writeFileSync(join(app, "main.ts"), CONSUMER);
    const tsc = join(ROOT, "node_modules/.bin/tsc");
    await run(app, process.env, tsc, "--strict", "--module", "nodenext", "main.ts");
    expect(await run(app, folder.env, process.execPath, "main.js")).toBe(
      "succeeded nats\nsucceeded embedded",
    );
    await allot("down");
    expect(folder.survivors()).toEqual([]);
  });
});

test("the example of `npm start` shows the shares, does its work and cleans up", async () => {
  const folder = folderForTest();
  const example = join(ROOT, "examples/fair-share/main.mjs");
  const output = await run(folder.cwd, folder.env, process.execPath, example, allotBin());
  expect(output).toMatch(/ 3 of 4 CPUs.* 1 of 4 CPUs/);
  // The published value of the prime-counting function at 20 million.
  expect(output).toContain("1270607 primes");
  expect(output).toContain("20 keys");
  expect(folder.survivors()).toEqual([]);
});
