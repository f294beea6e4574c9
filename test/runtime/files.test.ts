import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { replaceFile, replaceFileSync } from "../../src/runtime/files.ts";

function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "allot-files-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return { dir, path: join(dir, "file") };
}

test.for([replaceFile, replaceFileSync])(
  "%o leaves a private file, and no draft",
  async (replace) => {
    const { dir, path } = scratch();
    await replace(path, "old");
    await replace(path, "new");
    expect([readFileSync(path, "utf8"), statSync(path).mode & 0o777]).toEqual(["new", 0o600]);
    mkdirSync(join(dir, "folder"));
    await expect(async () => replace(join(dir, "folder"), "x")).rejects.toThrow("EISDIR");
    expect(readdirSync(dir)).toEqual(["file", "folder"]);
  },
);

test("a source that fails half way leaves the old bytes", async () => {
  const { dir, path } = scratch();
  await replaceFile(path, "old");
  async function* failing() {
    yield Buffer.from("ne");
    throw new Error("cut short");
  }
  await expect(replaceFile(path, failing())).rejects.toThrow("cut short");
  expect([readFileSync(path, "utf8"), readdirSync(dir)]).toEqual(["old", ["file"]]);
});
