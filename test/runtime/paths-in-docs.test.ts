import { existsSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const root = new URL("../../", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, root), "utf8");

test("every file and folder of the project that the docs name exists", () => {
  const docs = readdirSync(new URL("docs", root)).filter((name) => name.endsWith(".md"));
  const named = ["README.md", "CONTRIBUTING.md", ...docs.map((name) => `docs/${name}`)].flatMap(
    (page) => read(page).match(/(?<=`)(src|test|bench|scripts)\/[\w./-]+(?=`)/g) ?? [],
  );
  expect(named.length).toBeGreaterThan(50);
  expect(named.filter((path) => !existsSync(new URL(path, root)))).toEqual([]);
});

test("the architecture lists the folders in the order that the linter keeps", () => {
  const listed = read("docs/architecture.md").match(/(?<=^\| `src\/)[\w-]+(?=`)/gm);
  expect(listed).toEqual(read("lint/import-order.mjs").match(/(?<=^ {2}")[\w-]+(?=",)/gm));
  expect(listed).toContain("protocol");
});
