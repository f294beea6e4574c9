import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { extractTo } from "../../src/files/extract.ts";
import { bytesOf } from "../../src/images/store.ts";
import { globToRegex } from "../../src/protocol/glob.ts";
import { hardLink, symlink, tarOf } from "../images/support.ts";
import { tempDir } from "../support/wait.ts";

function place() {
  const root = tempDir();
  for (const name of ["in", "outside"]) mkdirSync(`${root}/${name}`);
  writeFileSync(`${root}/outside/file`, "intact");
  const extract = async (...entries) => extractTo(`${root}/in`, bytesOf(await tarOf(...entries)));
  const outside = () => [
    readdirSync(`${root}/outside`),
    readFileSync(`${root}/outside/file`, "utf8"),
  ];
  return { root, extract, outside };
}

test("links that lead out are left out, however they are chained", async () => {
  const { root, extract } = place();
  const { leftOut } = await extract(
    ["a/up", symlink("..")],
    ["a/near", symlink("../b")],
    ["far", symlink("../outside")],
    ["absolute", symlink("/etc")],
    ["chained", symlink("a/up/..")],
    ["hard", hardLink("../outside/file")],
  );
  expect(leftOut).toEqual(
    ["far", "absolute", "chained", "hard"].map((name) => `${root}/in/${name}`),
  );
  expect(readdirSync(`${root}/in/a`)).toEqual(["near", "up"]);
});

test("nothing is written outside the folder, even through links that were there", async () => {
  const { root, extract, outside } = place();
  symlinkSync("../outside", `${root}/in/folder`);
  symlinkSync("../outside/file", `${root}/in/file`);
  await expect(extract(["../outside/file", "x"])).rejects.toThrow(/would land outside/);
  await expect(extract(["folder/new", "x"])).rejects.toThrow(/is in the way/);
  await extract(["file", "new"]);
  expect(readFileSync(`${root}/in/file`, "utf8")).toBe("new");
  expect(outside()).toEqual([["file"], "intact"]);
});

test("a file that does not all come leaves the old one", async () => {
  const { root } = place();
  const cut = (await tarOf(["file", "x".repeat(5000)])).subarray(0, 2000);
  await expect(extractTo(`${root}/outside`, bytesOf(cut))).rejects.toThrow();
  expect(readdirSync(`${root}/outside`)).toEqual(["file"]);
  expect(readFileSync(`${root}/outside/file`, "utf8")).toBe("intact");
});

const FILES = ["a.csv", ".b.csv", "acsv", "d/c.csv", "d/e/f.log", "x(1)+$.txt", "é.txt", "[z]"];

test.each([
  ["*.csv", ".b.csv a.csv"],
  ["**/*.csv", ".b.csv a.csv d/c.csv"],
  ["d/**", "d/c.csv d/e"],
  ["d/**/f.log", "d/e/f.log"],
  ["?.{csv,log}", "a.csv"],
  ["[!a.]*.txt", "x(1)+$.txt é.txt"],
  ["x(1)+$.txt", "x(1)+$.txt"],
  ["\\[z\\]", "[z]"],
  ["{d/e,[a-b]csv}", "acsv d/e"],
])("find takes the pattern %s to mean %s", (pattern, matches) => {
  const cwd = tempDir();
  for (const name of FILES) {
    mkdirSync(dirname(`${cwd}/${name}`), { recursive: true });
    writeFileSync(`${cwd}/${name}`, "");
  }
  const regex = ["-regextype", "posix-extended", "-regex", `\\./(${globToRegex(pattern)})`];
  const found = execFileSync("find", [".", ...regex, "-prune", "-printf", "%P\n"], {
    cwd,
    env: {},
  });
  expect(`${found}`.trim().split("\n").sort().join(" ")).toBe(matches);
});
