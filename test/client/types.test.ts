/**
 * The exported types are a promise. If a change to them is meant, update the snapshot with
 * `npx vitest run test/client/types.test.ts --update`, and commit it with the change.
 */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { tempDir } from "../support/wait.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const DECLARATION = /^(?:export )?(?:declare )?(?:type|interface|class|function|const) (\w+)/;

/** A declaration file's top-level statements, less comments. Nested lines are indented. */
function statementsOf(path: string): string[] {
  const text = readFileSync(path, "utf8").replace(/^ *\/\*.*?\*\/\n/gms, "");
  return text.trim().split(/\n(?=[a-z])/);
}

/** Every declaration that the entry's exports reach, whether or not it is exported itself. */
function surfaceOf(entry: string): string {
  const found = new Set<string>();
  const visit = (path: string, name: string): void => {
    for (const statement of statementsOf(path)) {
      if (DECLARATION.exec(statement)?.[1] === name && !found.has(statement)) {
        found.add(statement);
        for (const word of new Set(statement.match(/\w+/g))) visit(path, word);
      }
      const [, names = "", from = ""] =
        /^(?:im|ex)port (.*) from "(\..*)\.[jt]s";$/.exec(statement) ?? [];
      if (names.endsWith(`* as ${name}`)) throw new Error(`${path}: name the types of ${from}`);
      for (const [, original, local = original] of names.matchAll(/(\w+)(?: as (\w+))?(?=,| })/g)) {
        if (local === name) visit(join(dirname(path), `${from}.d.ts`), original);
      }
    }
  };
  const exported = statementsOf(entry).flatMap(
    (each) => /\{(.*)\}/.exec(each)?.[1].split(",") ?? [],
  );
  const names = exported.map((each) => each.trim()).filter(Boolean);
  for (const name of names) visit(entry, name.replace(/^type /, ""));
  const bare = names.map((name) => name.replace(/^type /, "")).sort();
  return [`exports: ${bare.join(", ")}`, ...[...found].sort()].join("\n");
}

test("the exported types are those on record", async () => {
  const out = tempDir();
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "-p", "tsconfig.types.json", "--outDir", out], {
    cwd: ROOT,
  });
  const surfaces = ["index", "testing"].map(
    (entry) => `== ${entry}\n${surfaceOf(join(out, `${entry}.d.ts`))}\n`,
  );
  expect(surfaces.join("")).not.toContain("import(");
  expect(surfaces.join("")).toContain("interface Cluster extends Operating {");
  await expect(surfaces.join("\n")).toMatchFileSnapshot("./types.snapshot.txt");
});
