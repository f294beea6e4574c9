import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { JOB_FILE } from "../../src/job-file/schema.ts";
import { EXAMPLE } from "./job-files.ts";
import { drawPage, PAGES, pathOf } from "./pages.ts";

test.for(Object.keys(PAGES))(
  "docs/reference/%s is what `npm run reference` writes",
  async (name) => {
    expect(readFileSync(pathOf(name), "utf8")).toBe(await drawPage(name));
  },
);

test("the example of a job file fits the schema", () => {
  expect(JOB_FILE.safeParse(parse(EXAMPLE)).error).toBeUndefined();
});
