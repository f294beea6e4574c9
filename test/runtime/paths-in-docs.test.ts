import { existsSync, readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";

const root = new URL("../../", import.meta.url);
const read = (path: string) => readFileSync(new URL(path, root), "utf8");

const docs = readdirSync(new URL("docs", root), { recursive: true }).map((name) => `docs/${name}`);
const pages = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "deploy/README.md", ...docs].filter(
  (name) => name.endsWith(".md"),
);
const proseOf = (page: string) => read(page).replace(/^```.*?^```/gms, "");

test("every link within the docs leads to a file, and to a heading of that name", () => {
  const anchorsOf = (page: string) =>
    [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(
      ([, title]) =>
        `#${title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-")}`,
    );
  const links = pages.flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)\s]+)\)/g)].map(([, to]) => ({ page, to })),
  );
  expect(links.length).toBeGreaterThan(100);
  const broken = links.filter(({ page, to }) => {
    const target = new URL(to, new URL(page, root));
    return !existsSync(target) || (target.hash && !anchorsOf(target.href).includes(target.hash));
  });
  expect(broken).toEqual([]);
});

test("every file and folder of the project that the docs name exists", () => {
  const named = pages.flatMap(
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
