import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { generatedJobs } from "../simulator/plain-policies.ts";
import { folderForTest, saveOpenb, saveSwf } from "./support.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));

/** What makes each command in the docs quick. */
const SMALL = {
  "mesos-model": ["--trials", "2"],
  locality: ["--jobs", "1", "--tasks", "5"],
  sharing: ["--hours", "1"],
  lanes: ["--jobs", "5"],
  lottery: ["--rounds", "1"],
  interactive: ["--jobs", "10", "--part", "10"],
  packing: ["--seeds", "1"],
  traces: ["--parts", "policy"],
};

function experiment(...args: string[]) {
  const argv = ["--import", "tsx", "experiments/main.ts", ...args];
  return spawnSync(process.execPath, argv, { cwd: ROOT, encoding: "utf8" });
}

const squeezed = (text: string): string => text.replace(/ +/g, " ");
const manual = readFileSync(join(ROOT, "docs/experiments.md"), "utf8");
const commands = [...manual.matchAll(/^npm run experiment -- ([a-z].*)$/gm)].map(
  ([, line]) => line,
);

test("the docs give a command for each experiment", () => {
  expect(new Set(commands.map((line) => line.split(" ")[0]))).toEqual(new Set(Object.keys(SMALL)));
});

test.each(commands)("%s prints tables with the docs' headings, and draws a plot", (line) => {
  const folder = folderForTest();
  saveOpenb(folder);
  saveSwf(folder, generatedJobs(1, 10, 4), 4);
  const [name, ...flags] = line.split(" ").map((word) => word.replace(/^DIR/, folder));
  const plot = join(folder, "plot.svg");
  const { status, stdout, stderr } = experiment(name, ...flags, ...SMALL[name], "--plot", plot);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  for (const table of stdout.trim().split("\n\n")) {
    expect(squeezed(manual)).toContain(squeezed(table.split("\n")[0]));
  }
  for (const path of [plot, join(ROOT, `docs/plots/${name}.svg`)]) {
    expect(readFileSync(path, "utf8")).toMatch(/^<svg .*<rect x=.*<\/svg>\n$/s);
  }
});

test("--json prints only the result, and the seed decides it", () => {
  const [first, again, other] = ["1", "1", "2"].map((seed) =>
    JSON.parse(experiment("lottery", "--rounds", "2", "--json", "--seed", seed).stdout),
  );
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});

test.each([
  [["lanes", "--jobs", "0"], /whole number from 1/],
  [["traces", "--traces", "docs/plots"], /has no \.swf or \.swf\.gz file/],
])("%j is refused", (args, message) => {
  const { status, stderr } = experiment(...args);
  expect(stderr).toMatch(message);
  expect(status).toBe(2);
});
