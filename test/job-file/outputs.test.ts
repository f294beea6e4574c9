import { expect, test } from "vitest";
import { parseJob } from "../../src/job-file/job.ts";

const parse = (a, b = a, top = {}) => {
  const components = { a: { command: "true", ...a }, b: { command: "true", ...b } };
  return () => parseJob({ ...top, components }, { cwd: "/work" });
};

test.each([
  ["one name", { stdout: "out-{job}" }],
  ["one name with an index", { stdout: "out-{index}", array: "1-3" }],
  ["two spellings", { stdout: "out" }, { stdout: "/work/./out" }],
  ["two streams", { stdout: "out" }, { stderr: "out" }],
  ["a lone task beside an array", { stdout: "out", array: "1-3" }, { stdout: "out" }],
  [
    "steps that meet",
    { stdout: "{index}", array: "0-99:4" },
    { stdout: "{index}", array: "2-99:3" },
  ],
])("components that would overwrite a file are refused: %s", (_, ...components) => {
  expect(parse(...components)).toThrow(/would overwrite each other: put \{component\}/);
});

test.each([
  ["{component}", { stdout: "{component}", stderr: "{component}" }],
  ["their own sandboxes", { stdout: "out", cwd: "sandbox" }],
  ["their own directories", { stdout: "out", cwd: "/a" }, { stdout: "out", cwd: "/b" }],
  ["/dev/null", { stdout: "/dev/null" }],
  ["arrays that add to one file", { stdout: "out", array: "1-3" }],
  ["other indices", { stdout: "{index}", array: "0-99:2" }, { stdout: "{index}", array: "1-99:2" }],
  ["Slurm scripts", { stdout: "out", slurm: true }],
])("components that lose nothing are taken: %s", (_, ...components) => {
  expect(parse(...components)).not.toThrow();
});
